"""Real models as ONNX files, and their comparison with ONNX Runtime. See docs/real-models.md."""

from .files import path

__all__ = ["path"]
