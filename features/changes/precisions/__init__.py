"""The graphs that ONNX Runtime's tools write for a lower precision. Only their shapes and types are right.

Each function says whether the tool would change the model. The tests hold their kernels to the tools'.
"""
