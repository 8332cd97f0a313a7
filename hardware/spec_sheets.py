"""A machine as the predictor sees it: the eight published hardware columns."""

import math
import unicodedata
from dataclasses import asdict, dataclass

from onnx_eta.columns import SPEC_COLUMNS
from onnx_eta.errors import InputError
from onnx_eta.records import Positive, PositiveInt


@dataclass(frozen=True, kw_only=True)
class SpecSheet:
    """A machine's figures. Caches are per core, bandwidth is per socket, and `num_cores` are the threads."""

    cpu_provider: str
    l1d_cache_kb: Positive
    l1i_cache_kb: Positive
    l2_cache_kb: Positive
    base_clock_mhz: Positive
    num_cores: PositiveInt
    memory_bandwidth_gbs: Positive
    memory_mb: Positive

    def __post_init__(self) -> None:
        for column in SPEC_COLUMNS:
            if not 0 < (value := getattr(self, column)) < math.inf:
                raise InputError(f"{column} is {value}. Give a number above zero.")

    def row(self) -> dict[str, float | str]:
        return asdict(self) | {"cpu_provider": provider_of(self.cpu_provider)}


def provider_of(vendor: str) -> str:
    """Spell a vendor in one way, whether it comes from a person (AMD) or a CPU (AuthenticAMD)."""
    vendor = unicodedata.normalize("NFKC", vendor).strip().lower()
    return next((provider for provider in ("intel", "amd") if provider in vendor), vendor)


@dataclass(frozen=True)
class PublishedCpu:
    name: str  # what `--machine` and the flat table's `machine_type` call it
    model: str
    spec: SpecSheet  # with the fewest threads that it was measured on


def _published(vendor: str, l1d: int, l2: int, mhz: int, gbs: int, threads: int = 1) -> SpecSheet:
    return SpecSheet(
        cpu_provider=vendor,
        l1d_cache_kb=l1d,
        l1i_cache_kb=32,
        l2_cache_kb=l2,
        base_clock_mhz=mhz,
        num_cores=threads,
        memory_bandwidth_gbs=gbs,
        memory_mb=16384,
    )


PUBLISHED_CREDIT = (
    "The published runs are ONNX-Predict's, measured by Sid Narsipur and Henry Liu, "
    "University of Rochester (MIT licence)."
)
PUBLISHED_RUNTIME = "1.20"
PUBLISHED_CPUS = {
    cpu.name: cpu
    for cpu in (
        PublishedCpu("xeon_plat", "Xeon Platinum 8568Y+", _published("intel", 48, 2048, mhz=2300, gbs=358)),
        PublishedCpu("epyc", "EPYC 7B13", _published("amd", 32, 512, mhz=2450, gbs=205)),
        PublishedCpu("xeon", "Xeon @ 2.80GHz", _published("intel", 32, 1024, mhz=2800, gbs=141, threads=6)),
    )
}


def _words(name: str) -> set[str]:
    words = name.lower().replace("(r)", "").replace("-", " ").split()
    return set(words) - {"amd", "intel", "cpu", "processor"}


def recognise_cpu(model_name: str) -> PublishedCpu | None:
    """Find the published CPU that a model name, as `lscpu` or a person writes it, stands for."""
    return next((cpu for cpu in PUBLISHED_CPUS.values() if _words(cpu.model) == _words(model_name)), None)


def published_cpu(name: str) -> PublishedCpu | None:
    return PUBLISHED_CPUS.get(name.lower().replace("-", "_")) or recognise_cpu(name)
