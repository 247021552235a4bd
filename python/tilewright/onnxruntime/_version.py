"""The release of ONNX Runtime whose API this is. Packages test for features by it."""

__version__ = "1.32.0"
