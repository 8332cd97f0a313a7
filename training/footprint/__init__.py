"""The predictor of a process's peak memory and load time, and of how workers slow each other."""
