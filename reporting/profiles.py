"""Machine profiles as text."""

from collections.abc import Sequence

from onnx_eta.features.profiles import MachineProfile
from onnx_eta.reporting.terminal import table

_RATES = {
    "float32_gmacs": "float32 multiply-adds, G/s",
    "int8_gmacs": "int8 multiply-adds, G/s",
    "read_gbs": "memory read, GB/s",
    "triad_gbs": "memory triad, GB/s",
    "latency_ns": "memory latency, ns",
}


def describe_profile(profile: MachineProfile) -> str:
    figures = profile.spec.row() | {"l3_cache_kb": profile.l3_cache_kb or "unknown"}
    facts = [
        ["cpu", profile.cpu],
        *([name, value if isinstance(value, str) else f"{value:,.10g}"] for name, value in figures.items()),
        ["instruction sets", " ".join(profile.instruction_sets) or "unknown"],
    ]
    for gpu in profile.gpus:
        bandwidth = f", {gpu.read_gbs:,.0f} GB/s" if gpu.read_gbs else ""
        facts.append(["gpu", f"{gpu.name}, {gpu.memory_mb:,.0f} MB{bandwidth}"])
    tables = [table(["name", profile.name], facts, text_columns=2)]
    if probes := profile.probes:
        both = (probes.one_thread, probes.all_threads)
        rows = [[label, *(f"{getattr(each, rate):,.1f}" for each in both)] for rate, label in _RATES.items()]
        tables.append(table(["probe", "1 thread", f"all {probes.all_threads.threads}"], rows))
    return "\n\n".join(tables)


def list_profiles(profiles: Sequence[MachineProfile]) -> str:
    rows = [
        [
            each.name,
            each.cpu,
            f"{each.created:%Y-%m-%d}",
            each.spec.num_cores,
            f"{each.probes.all_threads.float32_gmacs:,.0f}" if each.probes else "not probed",
            f"{each.probes.all_threads.read_gbs:,.0f}" if each.probes else "",
            f"{each.price_per_hour:g}" if each.price_per_hour else "",
        ]
        for each in profiles
    ]
    header = ["name", "cpu", "profiled", "cores", "G multiply-adds/s", "GB/s", "price per hour"]
    return table(header, rows, text_columns=3)
