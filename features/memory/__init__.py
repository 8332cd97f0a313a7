"""What a model holds in memory while ONNX Runtime loads and runs it, from shapes alone."""
