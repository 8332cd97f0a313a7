"""Time models under ONNX Runtime, each in a worker process, in interleaved rounds."""
