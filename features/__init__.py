"""ONNX files and machine descriptions, turned into feature rows."""
