"""Feature tables, candidates, intervals and the export to ONNX."""
