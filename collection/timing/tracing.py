"""One network in a worker, timed operator by operator and then as a whole."""

import json
import math
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple, cast

import onnxruntime

from onnx_eta.collection.timing.calm import Lookout
from onnx_eta.collection.timing.feeds import Feed
from onnx_eta.collection.timing.measurement import summary
from onnx_eta.collection.timing.options import MeasureOptions
from onnx_eta.collection.timing.providers import settled
from onnx_eta.collection.timing.worker import Worker
from onnx_eta.features.columns import TARGETS, Variant
from onnx_eta.features.execution.kernels import Execution

_TIMEOUT_SECONDS = 60
_SUFFIX = "_kernel_time"
_MOST_TRACED_KERNELS = 1500  # in a round: reading the trace costs far more than running them


class _Stage(NamedTuple):
    seconds: float
    calm_rounds: int
    most_rounds: int


_TRACED, _WHOLE = _Stage(0.01, 2, 6), _Stage(0.02, 4, 10)
_LONG_RUN_MS = 40  # a run that spans the host's flickers needs half of the rounds


@dataclass(frozen=True)
class Specimen:
    name: str
    family: str
    index: int
    variant: str
    path: Path
    feeds: dict[str, Feed]
    execution: Execution
    timed_whole: bool


@dataclass(eq=False)
class Trace:
    specimen: Specimen
    threads: int
    worker: Worker
    _run_ms: float = math.inf
    _trace_file: Path | None = None
    _traced_pace: float = math.inf
    _rounds: list[list[float]] = field(default_factory=list)
    _paces: list[float] = field(default_factory=list)

    def load(self, folder: Path) -> None:
        variant = cast(Variant, self.specimen.variant)
        options = MeasureOptions(variant=variant, intra_op_threads=self.threads, log_level="fatal")
        prefix = folder / f"trace_{self.worker.process.pid}"
        traced = replace(settled(options)[0], profiling=True, profile_path=str(prefix))
        self._call("load", self.specimen.path, traced, self.specimen.feeds, None)
        # The first run plans the memory, and the second allocates it.
        self._run_ms = min(self._call("run") for _ in range(2))

    def play(self, lookout: Lookout) -> bool:
        """Play a round of the present stage, and say whether the last stage is over."""
        stage = _WHOLE if self._trace_file else _TRACED
        kernels = sum(call.runs for call in self.specimen.execution.calls)
        affordable = (
            math.inf if self._trace_file else _MOST_TRACED_KERNELS * self._run_ms / 1e3 / (kernels + 1)
        )
        samples, pace = lookout.watch(
            self.threads, lambda core: self._call("round", min(stage.seconds, affordable), core)
        )
        self._rounds.append(samples)
        self._paces.append(pace)
        share = 0.5 if min(samples) > _LONG_RUN_MS else 1
        calm = sum(map(lookout.is_calm, self._paces))
        if calm < share * stage.calm_rounds and len(self._rounds) < share * stage.most_rounds:
            return False
        if self._trace_file:
            return True
        self._trace_file, self._traced_pace = Path(self._call("finish")[1]), min(self._paces)
        self._rounds, self._paces = [], []
        return not self.specimen.timed_whole

    def row(self) -> dict[str, Any]:
        specimen, calls, fastest = self.specimen, self.specimen.execution.calls, self._fastest_microseconds()
        whole = summary(self._rounds) if self._rounds else {}
        return {
            **{name: getattr(specimen, name) for name in ("name", "family", "index", "variant")},
            "threads": self.threads,
            "measured_at": datetime.now(UTC),
            "onnxruntime": onnxruntime.__version__,
            "edges": specimen.execution.edges,
            "entries": specimen.execution.entries,
            "kernels": [call.kernel.to_json() for call in calls],
            "runs": [call.runs for call in calls],
            "traced_us": [_look_up(call.node.name, fastest) for call in calls],
            "traced_pace": self._traced_pace,
            "whole_pace": min(self._paces, default=math.inf),
            **{target: whole.get(target, math.nan) for target in TARGETS},
        }

    def _fastest_microseconds(self) -> dict[str, float]:
        assert self._trace_file
        fastest: dict[str, float] = {}
        for event in json.loads(self._trace_file.read_bytes()):
            if event["name"].endswith(_SUFFIX):
                name = event["name"].removesuffix(_SUFFIX)
                fastest[name] = min(fastest.get(name, math.inf), float(event["dur"]))
        self._trace_file.unlink()
        return fastest

    def _call(self, method: str, *arguments: object) -> Any:
        return self.worker.call(method, *arguments, timeout=_TIMEOUT_SECONDS)


def _look_up(name: str, times: dict[str, float]) -> float:
    """The profiler knows a node of a subgraph by its own name alone."""
    while name and name not in times:
        name = name.partition("/")[2]
    return times.get(name, math.nan)
