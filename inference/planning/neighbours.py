"""How much the workers on one machine slow each other."""

from collections.abc import Mapping

from onnx_eta.features.memory.footprints import Footprint
from onnx_eta.hardware.spec_sheets import SpecSheet

MEASURED_CORES = 2
_LAST_LEVEL_MB_PER_CORE = 4


def slowdowns(
    rates: Mapping[str, float], spec: SpecSheet, footprint: Footprint, run_ms: float, workers: int, room: int
) -> list[float]:
    """With one of the workers busy, with two, and so on. The machine has `room` for so many.

    The `rates` are the bank's, for a full machine of two cores. A wider one has more cache and bandwidth too,
    so it is taken to slow as much when it is as full. But the workers can't exceed its memory's bandwidth.
    """
    threads = spec.num_cores
    traffic_gbs = footprint.traffic_mb(threads * spec.l2_cache_kb / 1024) / run_ms
    when_full = rates["always"] + rates["per_gbs"] * traffic_gbs / threads
    from_memory_gbs = footprint.traffic_mb(threads * _LAST_LEVEL_MB_PER_CORE) / run_ms
    share = min(from_memory_gbs / spec.memory_bandwidth_gbs, 1)
    return [max(1 + when_full * others / max(room - 1, 1), share * (1 + others)) for others in range(workers)]
