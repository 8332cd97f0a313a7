"""Where a predicted time goes."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from onnx_eta.features.execution.kernels import Kernel
from onnx_eta.features.profiles import Probes

# Multiply-adds a nanosecond, and bytes, of a machine that was not probed.
_USUAL_GMACS, _USUAL_GBS = 50.0, 16.0
MACS_PER_OPERATION = 4  # other arithmetic is seldom all vectorised


@dataclass(frozen=True)
class TimeSpent:
    name: str
    op: str
    kernels: list[str]
    """What ONNX Runtime runs for it."""
    average_ms: float
    min_ms: float
    share: float
    bound: Literal["compute", "memory"]
    """Which of the two would take longer at the machine's peak rates, for most of its time."""


@dataclass(frozen=True)
class Breakdown:
    """Each list adds up to the prediction, and has the heaviest first."""

    layers: list[TimeSpent]
    """Under their names in the file. One that is fused into another, or optimised away, has no entry."""
    operators: list[TimeSpent]
    """By the operator of those layers."""
    kernels: list[TimeSpent]
    """By the operator that ONNX Runtime runs, as its profiler names them."""


class Peak(NamedTuple):
    """Billions of multiply-adds, and of bytes, a second on all the threads."""

    gmacs: float
    gbs: float
    probed: bool

    @classmethod
    def of(cls, probes: Probes | None, threads: int, rate: str = "float32_gmacs") -> "Peak":
        if not probes:
            return cls(threads * _USUAL_GMACS, threads * _USUAL_GBS, False)
        return cls(
            threads * probes.per_thread(rate, threads),
            threads * probes.per_thread("triad_gbs", threads),
            True,
        )


def is_compute_bound(kernel: Kernel, probes: Probes | None, threads: int) -> bool:
    is_integer = (
        kernel.op.endswith(("Integer", "IntegerToFloat")) or "Quantize" in kernel.op or "QLinear" in kernel.op
    )
    peak = Peak.of(probes, threads, "int8_gmacs" if is_integer else "float32_gmacs")
    return (kernel.macs + MACS_PER_OPERATION * kernel.operations) / peak.gmacs > kernel.bytes / peak.gbs


def break_down(
    owners: Sequence[tuple[str, str]],
    kernels: Sequence[Kernel],
    shares: Sequence[float],
    compute_bound: Sequence[bool],
    average_ms: float,
    min_ms: float,
) -> Breakdown:
    ran = [kernel.op.rpartition("::")[2] for kernel in kernels]

    def grouped(keys: Sequence[tuple[str, str]]) -> list[TimeSpent]:
        members = defaultdict(list)
        for index, key in enumerate(keys):
            members[key].append(index)
        spent = []
        for (name, op), indices in members.items():
            share = sum(shares[index] for index in indices)
            computing = sum(shares[index] for index in indices if compute_bound[index]) > share / 2
            run = list(Counter(ran[index] for index in indices))
            spent.append(
                TimeSpent(
                    name,
                    op,
                    run,
                    share * average_ms,
                    share * min_ms,
                    share,
                    "compute" if computing else "memory",
                )
            )
        return sorted(spent, key=lambda each: -each.share)

    return Breakdown(
        grouped(owners), grouped([(op, op) for _, op in owners]), grouped([(op, op) for op in ran])
    )
