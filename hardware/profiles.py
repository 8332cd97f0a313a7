"""A machine's profile: what its system reports, and what the probes measured on it."""

import math
from dataclasses import dataclass, field
from typing import Literal

from onnx_eta.errors import InputError
from onnx_eta.hardware.fingerprints import Fingerprint
from onnx_eta.hardware.observations import ModelTiming
from onnx_eta.hardware.spec_sheets import SpecSheet
from onnx_eta.records import Moment, Positive, PositiveInt


@dataclass(frozen=True)
class Rates:
    """The probes' totals over `threads`. The last three are of main memory."""

    threads: PositiveInt
    float32_gmacs: Positive
    """Peak multiply-adds, in billions a second. One is two FLOPs."""
    int8_gmacs: Positive
    read_gbs: Positive
    triad_gbs: Positive
    latency_ns: Positive


@dataclass(frozen=True)
class WorkingSet:
    """The rates that one thread gets from so much data."""

    size_kb: Positive
    read_gbs: Positive
    triad_gbs: Positive
    latency_ns: Positive


@dataclass(frozen=True)
class Probes:
    one_thread: Rates
    all_threads: Rates
    working_sets: list[WorkingSet]

    def per_thread(self, rate: str, threads: int) -> float:
        """Return a thread's rate. The total follows a power law between the measured counts, then stays."""
        one, most = self.one_thread, self.all_threads
        position = math.log(min(threads, most.threads)) / math.log(max(most.threads, 2))
        return float(getattr(one, rate) * (getattr(most, rate) / getattr(one, rate)) ** position / threads)


@dataclass(frozen=True)
class Gpu:
    name: str
    memory_mb: Positive
    read_gbs: Positive | None


@dataclass(frozen=True, kw_only=True)
class MachineProfile:
    """A description of one machine, with what has been measured on it."""

    name: str
    kind: str
    """A digest of the CPU's model, caches, cores and instruction sets. Measured runs refer to it."""
    created: Moment
    cpu: str
    microarchitecture: str | None = None
    """A design such as zen4. None if the CPU is not known, or an older release made the profile."""
    spec: SpecSheet
    """The eight published columns; `num_cores` is what a process may use."""
    default_threads: PositiveInt | None = None
    """ONNX Runtime's threads, where they are fewer than the cores, as on Apple silicon."""
    logical_cpus: PositiveInt | None = None
    """All the CPUs that the host has, whatever a process may use."""
    large_cores: PositiveInt | None = None
    """The cores of a hybrid CPU that are not small."""
    tenancy: Literal["shared", "dedicated"] = "shared"
    """Dedicated if it is known to be no virtual machine, which others may share a host with."""
    l3_cache_kb: Positive | None
    instruction_sets: list[str]
    onnxruntime: str
    probes: Probes | None = None
    gpus: list[Gpu]
    lacks: list[str]
    """Notes on what could not be found or measured, and what stands in its place."""
    price_per_hour: Positive | None = None
    """The price of the whole machine, in any one currency."""
    fingerprint: Fingerprint | None = None
    """The latest sound one that `calibrate --quick` took."""
    other_fingerprints: list[Fingerprint] = field(default_factory=list)
    timings: list[ModelTiming] = field(default_factory=list)
    """The times of whole models that `machine add` was given."""
    described_as: str | None = None
    """The name that `machine add --cpu` was given, if the machine was described and not profiled."""

    @property
    def fingerprints(self) -> list[Fingerprint]:
        return [self.fingerprint, *self.other_fingerprints] if self.fingerprint else []


def checked_price(price: float) -> float:
    if not 0 < price < math.inf:
        raise InputError(f"A price per hour can't be {price:g}. Give a number above zero.")
    return price
