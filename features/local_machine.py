"""This machine's spec sheet, as far as Linux reports it."""

import math
import os
import platform
import re
import sys
from dataclasses import replace
from pathlib import Path

import psutil

from onnx_eta.errors import InputError
from onnx_eta.features.columns import BYTES_PER_MB
from onnx_eta.features.hardware import PUBLISHED_CPUS, SpecSheet, provider_of, recognise_cpu


def local_spec(system: Path = Path("/")) -> tuple[SpecSheet, list[str]]:
    """The spec sheet, and a warning for what had to be assumed. `system` holds `proc` and `sys`."""
    caches = _caches_kb(system)
    if not caches.keys() >= {"1 Data", "1 Instruction", "2 Unified"}:
        raise InputError(
            "This system does not report its CPU's caches. Describe the machine with the spec-sheet flags "
            "(see `onnx-eta predict --help`), or pass --machine."
        )
    cpuinfo = dict(re.findall(r"^(.+?)\s*:\s*(.*)$", (system / "proc/cpuinfo").read_text(), re.MULTILINE))
    threads = usable_cores(system)
    memory_mb = psutil.virtual_memory().total // BYTES_PER_MB
    if known := recognise_cpu(cpuinfo.get("model name", "")):
        return replace(known.spec, num_cores=threads, memory_mb=memory_mb), []

    nearest = min(
        PUBLISHED_CPUS.values(), key=lambda cpu: abs(math.log(cpu.spec.l2_cache_kb / caches["2 Unified"]))
    )
    spec = SpecSheet(
        cpu_provider=provider_of(cpuinfo.get("vendor_id", platform.machine())),
        l1d_cache_kb=caches["1 Data"],
        l1i_cache_kb=caches["1 Instruction"],
        l2_cache_kb=caches["2 Unified"],
        # On x86 Linux sets BogoMIPS to twice the base clock, while `cpu MHz` is a momentary one.
        base_clock_mhz=round(float(cpuinfo.get("bogomips", 0)) / 2) or nearest.spec.base_clock_mhz,
        num_cores=threads,
        memory_bandwidth_gbs=nearest.spec.memory_bandwidth_gbs,
        memory_mb=memory_mb,
    )
    return spec, [
        f"This machine was not measured: it is described by what the system reports, and otherwise as the "
        f"{nearest.model}. Correct it with --machine local and the spec-sheet flags."
    ]


def _caches_kb(system: Path) -> dict[str, int]:
    caches = {}
    for size in system.glob("sys/devices/system/cpu/cpu0/cache/index*/size"):
        level, kind = (size.with_name(name).read_text().strip() for name in ("level", "type"))
        caches[f"{level} {kind}"] = int(size.read_text().strip().removesuffix("K"))
    return caches


def usable_cores(system: Path = Path("/")) -> int:
    """Physical cores, as ONNX Runtime counts them, within this process's affinity and CPU quota."""
    limits = [psutil.cpu_count(logical=False) or 1]
    if sys.platform == "linux":
        limits.append(len(os.sched_getaffinity(0)))
    for control in system.glob("sys/fs/cgroup/cpu.max"):
        quota, period = control.read_text().split()
        if quota != "max":
            limits.append(math.ceil(int(quota) / int(period)))
    return min(limits)
