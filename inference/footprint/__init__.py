"""A process's peak memory and load time, for any machine."""
