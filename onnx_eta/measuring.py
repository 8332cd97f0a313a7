"""Time models on this machine. Only saving the results needs the pipeline extra."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from onnx_eta.arguments import several
from onnx_eta.collection.timing.cases import Case, prepare
from onnx_eta.collection.timing.feeds import read_arrays
from onnx_eta.collection.timing.measurement import Measurement
from onnx_eta.collection.timing.options import MeasureOptions
from onnx_eta.collection.timing.rounds import time_cases
from onnx_eta.collection.timing.sweeps import sweep, with_best_marked
from onnx_eta.errors import require_pipeline_extra
from onnx_eta.features.bindings import Bindings
from onnx_eta.home import Home

log = logging.getLogger(__name__)


def measure(
    models: str | Path | Sequence[str | Path],
    *,
    threads: int | Sequence[int] = (),
    variant: str | Sequence[str] = (),
    shapes: Mapping[str, Sequence[int]] | None = None,
    dims: Mapping[str, int] | None = None,
    values: Mapping[str, float] | None = None,
    inputs: str | Path | None = None,
    options: MeasureOptions | None = None,
    save: bool = False,
) -> list[Measurement]:
    """A measurement for each model, thread count and variant. One that failed has its `error`.

    `threads` and `variant` sweep the two options of those meanings. `inputs` is an .npz file of real inputs.
    """
    settings, warnings = sweep(options or MeasureOptions(), several(threads), several(variant))
    bindings, real_inputs = Bindings(shapes or {}, dims or {}, values or {}), Path(inputs) if inputs else None
    if real_inputs:
        read_arrays(real_inputs)  # a bad file is one error, not one for each model
    store = None
    if save:
        require_pipeline_extra()
        from onnx_eta.collection.measured_runs import MeasuredRuns

        store = MeasuredRuns(Home.current())
        store.require_reachable()  # before minutes are spent on timing

    subjects = [prepare(str(model), Path(model), bindings, real_inputs) for model in several(models)]
    subjects = [replace(subject, warnings=[*warnings, *subject.warnings]) for subject in subjects]
    cases = [Case(subject, setting) for subject in subjects for setting in settings]
    measurements: list[Measurement] = []
    for timed in time_cases(cases):
        if store:
            store.add(timed)
        measurements += [measurement for _, measurement in timed]
        log.info("Measured%s %d of %d", " and saved" * save, len(measurements), len(cases))
    return with_best_marked(measurements)
