"""What scattered accesses cost, once they outgrow a cache."""

import sys
from typing import NamedTuple

from onnx_eta.kernels.building import cpu_operators


class ElementTime(NamedTuple):
    trial: int
    """The batch of `search_step` rows that this one was in."""
    row: int
    time: float
    """Seconds: an equal share of that batch's."""


def benchmark_cache(size: int, verbose: bool = False) -> float:
    """Seconds to copy a random one of `size` floats to a random place in a second array."""
    seconds = float(cpu_operators().benchmark_cache(size))
    if verbose:
        print(f"Two arrays of {size:,} floats: {seconds * 1e9:.2f} ns a move", file=sys.stderr)
    return seconds


def benchmark_cache_tree(
    n_rows: int = 100000,
    n_features: int = 50,
    n_trees: int = 200,
    tree_size: int = 4096,
    max_depth: int = 10,
    search_step: int = 64,
) -> list[ElementTime]:
    """Walk each row down every tree of a random forest; `search_step` rows take each tree in turn."""
    batches = cpu_operators().benchmark_cache_tree(
        n_rows, n_features, n_trees, tree_size, max_depth, search_step
    )
    times = []
    for trial, seconds in enumerate(batches):
        rows = range(n_rows)[trial * search_step :][:search_step]
        times += [ElementTime(trial, row, seconds / len(rows)) for row in rows]
    return times
