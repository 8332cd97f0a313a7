"""The load time and the peak memory of generated networks, each in a fresh process without the profiler."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import onnxruntime

from onnx_eta.collection.calibration import workloads
from onnx_eta.collection.networks import sampling
from onnx_eta.collection.networks.sampling import Sample, large
from onnx_eta.collection.networks.sampling.conversions import ConversionError
from onnx_eta.collection.timing.cases import Subject, prepare
from onnx_eta.collection.timing.options import MeasureOptions
from onnx_eta.collection.timing.workers.providers import settled
from onnx_eta.collection.timing.workers.worker import Worker, WorkerError
from onnx_eta.columns import Variant
from onnx_eta.hardware.quotas import free_memory_mb, usable_cores

_FIRST = 2 * 10**6  # beyond those whose kernels are timed
INDICES = range(_FIRST, _FIRST + 400)
_FIRST_LARGE = _FIRST + 260
_RUNS = 3  # the second allocates the memory that the first planned
_TIMEOUT_SECONDS = 120


def network_to_load(index: int) -> Sample:
    """Memory is a matter of whole models, so every third is one, and later every second is a large one."""
    if index >= _FIRST_LARGE and index % 4 < 2:
        return large.design(index)
    return sampling.sample(index, {}, sampling.FIXED_FAMILIES) if index % 3 else sampling.design("zoo", index)


def is_affordable(sample: Sample) -> bool:
    return sample.family == large.FAMILY or workloads.is_affordable(sample)


def time_loading(samples: Sequence[Sample], folder: Path) -> Iterator[dict[str, Any]]:
    for sample in samples:
        with Worker(0.9 * free_memory_mb()) as worker, suppress(ConversionError, WorkerError):
            sample.network.save(path := folder / "network.onnx")  # while the worker starts
            subject = prepare(sample.network.name, path, sample.bindings)
            worker.await_start()
            identity = {"name": subject.name, "family": sample.family, "index": sample.index}
            identity |= {"variant": sample.variant, "onnxruntime": onnxruntime.__version__}
            yield identity | _figures(
                subject, worker, sample.variant, usable_cores() if sample.index % 2 else 1
            )


def _figures(subject: Subject, worker: Worker, variant: str, threads: int) -> dict[str, Any]:
    def call(method: str, *arguments: object) -> Any:
        return worker.call(method, *arguments, timeout=_TIMEOUT_SECONDS)

    options, _ = settled(
        MeasureOptions(intra_op_threads=threads, variant=cast(Variant, variant), log_level="fatal")
    )
    idle_mb = call("peak_memory_mb")
    load_ms, _ = call("load", subject.path, options, subject.feeds, None)
    loaded_mb = call("peak_memory_mb")
    runs = [(call("run"), call("peak_memory_mb")) for _ in range(_RUNS)]
    return {
        "threads": threads,
        "file_bytes": subject.path.stat().st_size,
        "load_ms": round(load_ms, 3),
        "idle_memory_mb": round(idle_mb, 1),
        "loaded_memory_mb": round(loaded_mb, 1),
        "run_ms": [ms for ms, _ in runs],
        "run_memory_mb": [round(peak, 1) for _, peak in runs],
        "peak_memory_mb": round(runs[-1][1], 1),
    }
