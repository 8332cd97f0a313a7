"""The times of the real-model set. They are for judging predictors, and none is trained on these times."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import platformdirs

from onnx_eta.collection.timing.cases import Case, prepare
from onnx_eta.collection.timing.options import MeasureOptions
from onnx_eta.collection.timing.timed_case import TimedCase
from onnx_eta.collection.timing.workers.providers import settled
from onnx_eta.columns import TARGETS
from onnx_eta.features.graph.shapes.bindings import Bindings

_FIGURES = [*TARGETS, "p50_ms", "load_ms", "peak_memory_mb", "digest", "onnxruntime"]
_IDENTITY = ["model", "shapes", "values", "threads"]


def listed(name: str) -> list[dict[str, Any]]:
    """Give the cases that a script of `benchmarks/` has made on this host, if it has run."""
    file = platformdirs.user_cache_path("onnx-eta") / "real-models" / f"{name}.json"
    return list(json.loads(file.read_text())) if file.exists() else []


def listed_cases(threads: Sequence[int]) -> list[dict[str, Any]]:
    return [case | {"threads": count} for case in listed("cases") for count in threads]


def identity(case: dict[str, Any]) -> str:
    return json.dumps([case[key] for key in _IDENTITY], sort_keys=True)


class RealModel(TimedCase):
    def __init__(self, listed: dict[str, Any]) -> None:
        bindings = Bindings(listed["shapes"], values=listed["values"])
        options, _ = settled(MeasureOptions(rounds=4, intra_op_threads=listed["threads"]))
        super().__init__(Case(prepare(listed["model"], Path(listed["path"]), bindings), options))
        self._described = {key: listed[key] for key in ("family", "sealed", *_IDENTITY)}

    def finish(self) -> None:
        super().finish()
        found = self.measurement()
        self.row = self._described | {name: getattr(found, name) for name in _FIGURES}
