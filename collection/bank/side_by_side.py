"""One fixed set of small networks, each timed alone and as two processes at once."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from onnx_eta.collection.calibration import workloads
from onnx_eta.collection.networks import sampling
from onnx_eta.collection.networks.sampling import FAMILIES, Sample
from onnx_eta.collection.timing.measurement import summary
from onnx_eta.collection.timing.tracing import Workload
from onnx_eta.collection.timing.workers.worker import Worker, WorkerError
from onnx_eta.hardware.quotas import free_memory_mb

VISITS = 2  # a minute apart, so that one slowdown of the host does not spoil a network
_FIRST_INDEX = 10**6  # beyond those whose kernels are timed
_ROUNDS, _ROUND_SECONDS = 2, 0.06


def fixed_set() -> Iterator[Sample]:
    """The smallest of three from each family, and three of those from a common one."""
    for name in sampling.FIXED_FAMILIES:
        for first in range(_FIRST_INDEX, _FIRST_INDEX + (9 if FAMILIES[name].weight > 5 else 3), 3):
            three = (sampling.design(name, first + offset) for offset in range(3))
            yield min(three, key=lambda each: each.network.macs + each.network.weight_count)


def time_side_by_side(samples: Sequence[Sample], folder: Path) -> Iterator[dict[str, Any]]:
    """A row has the figures of each round `alone`, and of each process in each round `together`."""
    with ExitStack() as stack:
        workers = [stack.enter_context(Worker(free_memory_mb() / 2)) for _ in range(2)]
        threads = stack.enter_context(ThreadPoolExecutor(2))
        for worker in workers:
            worker.await_start()
        for workload in workloads.generated(folder, samples):
            with suppress(WorkerError):
                yield workload.identity | _rounds(workload, workers, threads)


def _rounds(workload: Workload, workers: list[Worker], threads: ThreadPoolExecutor) -> dict[str, Any]:
    def time_round(worker: Worker, core: int | None) -> dict[str, float]:
        return summary([worker.call("round", _ROUND_SECONDS, core, timeout=workload.TIMEOUT_SECONDS)])

    cores = _two_cores()
    for worker in workers:
        workload.load_into(worker, workload.options(threads=1))
    alone, together = [], list[dict[str, float]]()
    for turn in range(_ROUNDS):
        alone.append(time_round(workers[turn % 2], cores[turn % 2]))
        together += threads.map(time_round, workers, cores)
    return {"alone": alone, "together": together}


def _two_cores() -> Sequence[int | None]:
    """Not two hardware threads of one core, where the system tells."""
    if not hasattr(os, "sched_getaffinity"):
        return None, None
    first, *others = sorted(os.sched_getaffinity(0))

    def siblings(core: int) -> list[str]:
        return [
            file.read_text() for file in Path(f"/sys/devices/system/cpu/cpu{core}").glob("topology/core_cpus")
        ]

    return first, next((core for core in others if siblings(core) != siblings(first)), others[-1])
