"""The rates that bound a model's latency. Each probe loops in C++ for `seconds`, on `threads` at once.

`size` is each thread's working set, in bytes.
"""

from typing import Literal

from onnx_eta.kernels.building import cpu_operators

_SECONDS = 0.05


def load_latency(size: int, threads: int = 1, seconds: float = _SECONDS) -> float:
    """Seconds for a load that depends on the one before it."""
    return float(cpu_operators().load_latency(size, threads, seconds))


def read_bandwidth(size: int, threads: int = 1, seconds: float = _SECONDS) -> float:
    """Bytes a second, over all threads."""
    return float(cpu_operators().read_bandwidth(size, threads, seconds))


def triad_bandwidth(size: int, threads: int = 1, seconds: float = _SECONDS) -> float:
    """Bytes a second that `a = b + 3 * c` reads and writes, over all threads."""
    return float(cpu_operators().triad_bandwidth(size, threads, seconds))


def multiply_add_rate(
    dtype: Literal["float32", "int8"] = "float32", threads: int = 1, seconds: float = _SECONDS
) -> float:
    """Peak multiply-adds a second, over all threads. One is two FLOPs."""
    if dtype not in ("float32", "int8"):
        raise ValueError(f"There is no probe for {dtype!r}. Choose 'float32' or 'int8'.")
    return float(getattr(cpu_operators(), f"{dtype}_rate")(threads, seconds))
