"""The load time and the peak memory of generated networks, each in a fresh process without the profiler."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from onnx_eta.collection.calibration import workloads
from onnx_eta.collection.networks import sampling
from onnx_eta.collection.networks.sampling import Sample
from onnx_eta.collection.timing.tracing import Workload
from onnx_eta.collection.timing.workers.worker import Worker, WorkerError
from onnx_eta.hardware.quotas import free_memory_mb, usable_cores

INDICES = range(2 * 10**6, 2 * 10**6 + 260)  # beyond those whose kernels are timed
_RUNS = 3  # the second allocates the memory that the first planned


def network_to_load(index: int) -> Sample:
    """Memory is a matter of whole models, so every third is one."""
    return sampling.sample(index, {}, sampling.FIXED_FAMILIES) if index % 3 else sampling.design("zoo", index)


def time_loading(samples: Sequence[Sample], folder: Path) -> Iterator[dict[str, Any]]:
    for sample in samples:
        with Worker(0.9 * free_memory_mb()) as worker, suppress(WorkerError):
            for workload in workloads.generated(folder, [sample]):  # made while the worker starts
                worker.await_start()
                yield workload.identity | _figures(
                    workload, worker, usable_cores() if sample.index % 2 else 1
                )


def _figures(workload: Workload, worker: Worker, threads: int) -> dict[str, Any]:
    def call(method: str, *arguments: object) -> Any:
        return worker.call(method, *arguments, timeout=workload.TIMEOUT_SECONDS)

    idle_mb = call("peak_memory_mb")
    load_ms, _ = call("load", workload.path, workload.options(threads), workload.feeds, None)
    loaded_mb = call("peak_memory_mb")
    runs = [(call("run"), call("peak_memory_mb")) for _ in range(_RUNS)]
    return {
        "threads": threads,
        "file_bytes": workload.path.stat().st_size,
        "load_ms": round(load_ms, 3),
        "idle_memory_mb": round(idle_mb, 1),
        "loaded_memory_mb": round(loaded_mb, 1),
        "run_ms": [ms for ms, _ in runs],
        "run_memory_mb": [round(peak, 1) for _, peak in runs],
        "peak_memory_mb": round(runs[-1][1], 1),
    }
