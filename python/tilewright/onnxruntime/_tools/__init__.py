"""Stand-ins for the parts of ONNX Runtime's tools that packages import in order to run models."""
