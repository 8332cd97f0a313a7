"""A model with its inputs and its options: all that decides a measurement on one machine."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from onnx_eta.collection.timing.feeds import Arrays, Feed, read_arrays
from onnx_eta.collection.timing.options import MeasureOptions
from onnx_eta.collection.timing.valid_inputs import feed_for
from onnx_eta.errors import InputError
from onnx_eta.features.bindings import Bindings
from onnx_eta.features.inspection import analyse


@dataclass(frozen=True)
class Subject:
    """A model that is ready to be timed, or the reason why it is not."""

    name: str
    path: Path
    digest: str = ""
    feeds: Mapping[str, Feed] = field(default_factory=dict)
    real_inputs: Path | None = None
    features: Mapping[str, float] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    error: str | None = None


@dataclass(frozen=True)
class Case:
    subject: Subject
    options: MeasureOptions
    """Settled: nothing is left to a preset."""

    def key(self, machine_kind: str, runtime_version: str) -> str:
        """Equal for measurements that repeat each other, however many rounds they had."""
        session = replace(self.options, rounds=1, seconds=0, timeout_seconds=None, memory_limit_mb=0)
        parts = [self.subject.digest, self.subject.feeds, session, machine_kind, runtime_version]
        if self.subject.real_inputs:
            parts.append(file_digest(self.subject.real_inputs))
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def prepare(name: str, path: Path, bindings: Bindings, real_inputs: Path | None = None) -> Subject:
    try:
        given = read_arrays(real_inputs) if real_inputs else {}
        analysis = analyse(path, _with_arrays(bindings, given))
        feeds, warnings = {}, list(analysis.assumed_sizes)
        for tensor in analysis.inputs:
            feeds[tensor.name], guess = feed_for(tensor, analysis.inputs)
            if tensor.name in given:
                _require_convertible(tensor.name, given, feeds[tensor.name].dtype)
            elif guess or given:
                warnings.append(guess or f"{real_inputs} has no {tensor.name!r}, so that was generated.")
        features = analysis.inspection.features
        return Subject(name, path, file_digest(path), feeds, real_inputs, features, warnings)
    except (InputError, OSError) as error:
        return Subject(name, path, error=str(error))


def _with_arrays(bindings: Bindings, given: Arrays) -> Bindings:
    scalars = {
        name: each.item() for name, each in given.items() if each.size == 1 and each.dtype.kind in "biu"
    }
    for name in given.keys() & (bindings.shapes.keys() | bindings.values.keys()):
        raise InputError(f"Input {name!r} is set both by --inputs and by a flag. Leave one out.")
    shapes = {name: array.shape for name, array in given.items()}
    return replace(bindings, shapes={**bindings.shapes, **shapes}, values={**bindings.values, **scalars})


def _require_convertible(name: str, given: Arrays, dtype: str) -> None:
    """NumPy's default types are wider than most models', which does no harm while the values fit."""
    array = given[name]
    if np.dtype(dtype).kind in "fO" and np.can_cast(array.dtype, dtype, "same_kind"):
        return
    if array.dtype.kind not in "biuf" or not np.array_equal(array.astype(dtype), array):
        raise InputError(
            f"Input {name!r} is {dtype}, which can't hold the {array.dtype} values given for it."
        )
