"""The cores and memory that this process may really use, which in a container are not the host's."""

import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

from onnx_eta.features.columns import BYTES_PER_MB


def usable_cores(system: Path = Path("/")) -> int:
    """Physical cores, as ONNX Runtime counts them, within this process's affinity and CPU quota."""
    limits = [psutil.cpu_count(logical=False) or 1]
    if sys.platform == "linux":
        limits.append(len(os.sched_getaffinity(0)))
    quotas = [file.read_text().split() for file in _control_files(system, "cpu.max")]
    quotas += [
        [file.read_text().strip(), file.with_name("cpu.cfs_period_us").read_text()]
        for file in _control_files(system, "cpu.cfs_quota_us")
    ]
    return min(
        limits + [math.ceil(int(quota) / int(period)) for quota, period in quotas if quota.isdecimal()]
    )


def usable_memory_mb(system: Path = Path("/")) -> int:
    files = [*_control_files(system, "memory.max"), *_control_files(system, "memory.limit_in_bytes")]
    limits = [int(text) for file in files if (text := file.read_text().strip()).isdecimal()]
    return min([psutil.virtual_memory().total, *limits]) // BYTES_PER_MB


def free_memory_mb() -> int:
    return min(usable_memory_mb(), psutil.virtual_memory().available // BYTES_PER_MB)


def _control_files(system: Path, name: str) -> Iterator[Path]:
    """A limit may be set on this process's control group or any above it, in version 1 or 2."""
    for memberships in system.glob("proc/self/cgroup"):
        for line in memberships.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            for level in (Path(group), *Path(group).parents):
                file = system / "sys/fs/cgroup" / controllers / level.relative_to("/") / name
                if file.exists():
                    yield file
