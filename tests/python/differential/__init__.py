"""Seeded random operators and small graphs, judged by NumPy or by ONNX Runtime's CPU provider."""
