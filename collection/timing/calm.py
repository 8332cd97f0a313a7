"""Find the moments when a core is ours alone.

On a shared host, a neighbour on a core's other hardware thread slows a model by 10 to 90%, in spells of a
second or so. No counter shows that, but a short loop that keeps the core's units busy takes twice as long.
"""

import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

_CALM_WITHIN = 1.25  # of the best pace
_MOST_CORES = 16


def pace() -> float:
    """Seconds for the loop, about 50 microseconds, on the core that this thread is on."""
    best = math.inf
    for _ in range(3):
        start = time.perf_counter()
        sum(range(4000))
        best = min(best, time.perf_counter() - start)
    return best


@contextmanager
def on_core(core: int | None) -> Iterator[None]:
    """Keep this thread on one core. None is any."""
    if core is None:
        yield
        return
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {core})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


class Lookout:
    def __init__(self) -> None:
        self._cores: list[int | None] = [None]
        if hasattr(os, "sched_getaffinity"):
            self._cores = [*sorted(os.sched_getaffinity(0))[:_MOST_CORES]]
        self._best = math.inf

    def look(self, threads: int, core: int | None = None) -> tuple[float, int | None]:
        """The pace that `threads` can keep now, and for one thread the best core, unless it has a `core`."""
        paces = {}
        for each in self._cores if core is None else [core]:
            with on_core(each):
                paces[each] = pace()
        self._best = min(self._best, *paces.values())
        if threads == 1:
            return min(paces.values()), min(paces, key=paces.__getitem__)
        return sorted(paces.values())[:threads][-1], None

    def is_calm(self, found: float) -> bool:
        return found <= _CALM_WITHIN * self._best
