"""The `onnx-eta` command."""
