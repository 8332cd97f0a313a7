"""Measure models over a sweep of settings, and keep the results in the run store."""

import logging
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from onnx_eta.collection import zoo
from onnx_eta.collection.measured_runs import MeasuredRuns
from onnx_eta.collection.timing.cases import Case, prepare
from onnx_eta.collection.timing.options import MeasureOptions
from onnx_eta.collection.timing.rounds import time_cases
from onnx_eta.errors import InputError
from onnx_eta.features.bindings import Bindings
from onnx_eta.home import Home

log = logging.getLogger(__name__)

_MODELS_AT_ONCE = 24  # about half a minute of work, which is the most that an interruption loses


@dataclass(frozen=True)
class Collected:
    measured: int = 0
    already_stored: int = 0
    errors: tuple[str, ...] = ()


def collect_zoo(home: Home, settings: Sequence[MeasureOptions], size: int, seed: int) -> Collected:
    """The files exist only while they are measured."""

    def batches() -> Iterator[dict[str, Path]]:
        for start in range(0, size, _MODELS_AT_ONCE):
            with tempfile.TemporaryDirectory(prefix="onnx-eta-zoo-") as folder:
                indices = range(start, min(start + _MODELS_AT_ONCE, size))
                yield {path.name: path for path in zoo.write_models(Path(folder), indices, seed)}

    return _collect(home, batches(), size, settings, Bindings())


def collect_folder(
    home: Home, settings: Sequence[MeasureOptions], folder: Path, bindings: Bindings
) -> Collected:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give one that holds .onnx files.")
    files = sorted(path for path in folder.rglob("*") if path.suffix.lower() == ".onnx" and path.is_file())
    batches = (
        {str(path): path for path in files[start : start + _MODELS_AT_ONCE]}
        for start in range(0, len(files), _MODELS_AT_ONCE)
    )
    return _collect(home, batches, len(files), settings, replace(bindings, shared=True))


def _collect(
    home: Home,
    batches: Iterator[dict[str, Path]],
    total: int,
    settings: Sequence[MeasureOptions],
    bindings: Bindings,
) -> Collected:
    """What is stored already is passed over, so a collection resumes. What failed is tried again."""
    store, done = MeasuredRuns(home), 0
    measured, passed_over = 0, 0
    errors: list[str] = []
    for batch in batches:
        log.info("Measuring models %d to %d of %d", done + 1, done := done + len(batch), total)
        subjects = [prepare(name, path, bindings) for name, path in batch.items()]
        cases = [Case(subject, options) for subject in subjects for options in settings]
        missing = store.missing(cases)
        passed_over += len(cases) - len(missing)
        for timed in time_cases(missing):
            store.add(timed)
            failures = [measurement.error for _, measurement in timed if measurement.error]
            measured, errors = measured + len(timed) - len(failures), errors + failures
            for failure in dict.fromkeys(failures):
                log.warning("Failed: %s", failure)
    log.info("Measured %d runs; %d were stored already, and %d failed", measured, passed_over, len(errors))
    return Collected(measured, passed_over, tuple(errors))
