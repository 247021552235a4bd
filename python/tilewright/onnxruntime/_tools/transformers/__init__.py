"""What Optimum needs of `onnxruntime.transformers`."""
