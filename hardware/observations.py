"""What has been timed on a machine. A machine is its description and a list of these."""

import json
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from onnx_eta.columns import VARIANTS
from onnx_eta.hardware.quality import Quality
from onnx_eta.records import Count, Moment, Positive, PositiveInt

UNDATED = datetime.min.replace(tzinfo=UTC)


@dataclass(frozen=True)
class Observation:
    """A dated timing: a `Fingerprint`, a `Calibration`, a `ModelTiming` or an `Anchor`."""

    taken: Moment
    onnxruntime: str
    _: KW_ONLY
    microarchitecture: str | None = None
    quality: Quality = "ok"

    def is_of_cpu(self, microarchitecture: str | None) -> bool:
        """Tell whether it may be of that CPU. Two CPUs can report the same name, caches and cores."""
        both_are_known = self.microarchitecture and microarchitecture
        return not both_are_known or self.microarchitecture == microarchitecture


@dataclass(frozen=True)
class ModelTiming(Observation):
    """A whole model's time that a user has reported, with its kernels, so that its file is not needed."""

    model: str
    threads: PositiveInt
    variant: str
    average_ms: Positive
    kernels: list[str] = field(repr=False)  # `Kernel.to_json()` of each that runs on the machine, in order
    runs: list[PositiveInt] = field(repr=False)  # how often each of them runs
    edges: Count  # the model's inputs and outputs
    entries: Count  # how often a subgraph is entered
    min_ms: Positive | None = None

    def __post_init__(self) -> None:
        if self.variant not in VARIANTS or len(self.kernels) != len(self.runs):
            raise ValueError(f"the time of {self.model!r:.40} has a wrong variant or number of kernels")

    @property
    def report(self) -> tuple[str, int, float]:
        """The figures from its file, by which the same row is known again."""
        return self.model, self.threads, self.average_ms


@dataclass(frozen=True)
class Calibration(Observation):
    """A full calibration that has passed the release gate. `taken` is when it came into use."""

    file: Path

    @classmethod
    def read(cls, file: Path) -> "Calibration":
        with suppress(DecodeError, TypeError, ValueError):  # whoever runs the file says how to restore it
            entries = onnx.ModelProto.FromString(file.read_bytes()).metadata_props
            told = {entry.key: json.loads(entry.value) for entry in entries}
            taken = datetime.fromisoformat(told["in_use_since"]) if "in_use_since" in told else UNDATED
            cpu = told.get("microarchitecture")
            return cls(taken.astimezone(UTC), told.get("onnxruntime", ""), file, microarchitecture=cpu)
        return cls(UNDATED, "", file)
