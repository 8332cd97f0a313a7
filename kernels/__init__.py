"""C++ and CUDA probes of the hardware, as PyTorch custom operators. The catalog predictor needs none."""
