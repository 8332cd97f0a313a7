"""One network in a worker, timed operator by operator and then as a whole."""

import json
import math
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, cast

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
_TRACED_SECONDS, _WHOLE_SECONDS = 0.003, 0.008
_WHOLE_ROUNDS = 4  # at any moment, so that they show the host's noise too
_SUFFIX = "_kernel_time"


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


@dataclass
class Trace:
    specimen: Specimen
    threads: int
    worker: Worker
    attempts: int = 0
    _trace_file: Path | None = None
    _pace: float = math.inf
    _traced_pace: float = math.inf
    _rounds: list[list[float]] = field(default_factory=list)

    def load(self, folder: Path) -> None:
        variant = cast(Variant, self.specimen.variant)
        options = MeasureOptions(variant=variant, intra_op_threads=self.threads, log_level="fatal")
        prefix = folder / f"trace_{self.worker.process.pid}"
        traced = replace(settled(options)[0], profiling=True, profile_path=str(prefix))
        self._call("load", self.specimen.path, traced, self.specimen.feeds, None)
        self._call("run")  # the first run plans the memory, and the second allocates it

    def play(self, lookout: Lookout, *, whatever_the_pace: bool = False) -> bool:
        """Try for a calm round of the present stage, and say whether the last stage is over."""
        before, core = lookout.look(self.threads)
        if not (whatever_the_pace or lookout.is_calm(before)):
            return False
        self.attempts += 1
        samples = self._call("round", _WHOLE_SECONDS if self._trace_file else _TRACED_SECONDS, core)
        self._pace = min(self._pace, max(before, lookout.look(self.threads, core)[0]))
        if self._trace_file:
            self._rounds.append(samples)
        elif self.attempts == 1 and len(samples) == 1:
            self._pace = math.inf  # its one run may have been the one that allocates
            return False
        if not (whatever_the_pace or lookout.is_calm(self._pace)):
            return False
        if self._trace_file:
            return True
        self._trace_file, self._traced_pace, self._pace = Path(self._call("finish")[1]), self._pace, math.inf
        return not self.specimen.timed_whole

    def row(self) -> dict[str, Any]:
        while self._rounds and len(self._rounds) < _WHOLE_ROUNDS and min(self._rounds[0]) < 50:
            self._rounds.append(self._call("round", _WHOLE_SECONDS))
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
            "whole_pace": self._pace,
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
