"""The one pretrained predictor, fitted to a CPU of the bank or to a machine's fingerprint with NumPy."""
