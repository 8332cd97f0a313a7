"""ONNX Runtime's execution providers: which one runs, and with what settings."""

from dataclasses import dataclass, replace

import onnxruntime

from onnx_eta.collection.timing.options import MeasureOptions
from onnx_eta.errors import InputError
from onnx_eta.features.quotas import usable_cores


@dataclass(frozen=True)
class Preset:
    runtime_name: str
    package: str
    warmup: int
    memory_pattern: bool = True
    timeout_seconds: float = 120


PRESETS = {
    # The first run plans the memory, and the second allocates it.
    "cpu": Preset("CPUExecutionProvider", "onnxruntime", warmup=2),
    # A GPU searches for its convolution algorithms, and raises its clock.
    "cuda": Preset("CUDAExecutionProvider", "onnxruntime-gpu", warmup=10),
    # It builds an engine for the model first.
    "tensorrt": Preset("TensorrtExecutionProvider", "onnxruntime-gpu", warmup=10, timeout_seconds=1800),
    # It does not work with a memory pattern.
    "directml": Preset("DmlExecutionProvider", "onnxruntime-directml", warmup=10, memory_pattern=False),
}


def settled(options: MeasureOptions) -> tuple[MeasureOptions, list[str]]:
    """The options with nothing left open, and a warning if a provider was passed over."""
    available = onnxruntime.get_available_providers()
    present = [name for name, preset in PRESETS.items() if preset.runtime_name in available]
    wanted: list[str] = [*options.fallback] if options.provider == "auto" else [options.provider]
    chosen = next((name for name in wanted if name in present), None)
    if chosen is None:
        raise InputError(
            f"This ONNX Runtime has no {' or '.join(wanted)} provider. Present: {', '.join(present)}. "
            f"Choose one of those, or install {PRESETS[wanted[0]].package}."
        )
    passed_over = " or ".join(wanted[: wanted.index(chosen)])
    defaults = {
        name: getattr(PRESETS[chosen], name)
        for name in ("warmup", "memory_pattern", "timeout_seconds")
        if getattr(options, name) is None
    }
    # ONNX Runtime's own default ignores a container's quota.
    threads = options.intra_op_threads or usable_cores()
    options = replace(options, provider=chosen, intra_op_threads=threads, **defaults)  # type: ignore[arg-type]
    return options, [f"There is no {passed_over} provider, so {chosen} was used."] if passed_over else []


def provider_chain(options: MeasureOptions) -> list[tuple[str, dict[str, object]]]:
    """The provider with its settings, and then those that take the nodes which it can't."""
    cuda: dict[str, object] = {
        "device_id": options.device_id,
        "arena_extend_strategy": "k" + options.cuda_arena.title().replace("_", ""),
    }
    if options.cuda_memory_limit_mb:
        cuda["gpu_mem_limit"] = options.cuda_memory_limit_mb * 2**20
    chain = {"cpu": [], "tensorrt": ["tensorrt", "cuda"]}.get(options.provider, [options.provider])
    settings = {"cuda": cuda, "cpu": {}}
    return [
        (PRESETS[name].runtime_name, settings.get(name, {"device_id": options.device_id}))
        for name in [*chain, "cpu"]
    ]
