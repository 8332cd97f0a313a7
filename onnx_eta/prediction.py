"""Inspect a file, and predict its latency. Both work in the base install."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from onnx_eta.arguments import several
from onnx_eta.calibrated import Executed
from onnx_eta.errors import InputError, NotCalibratedError
from onnx_eta.features.bindings import Bindings
from onnx_eta.features.blind_spots import BlindSpot, blind_spots, other_runtime
from onnx_eta.features.columns import TARGETS, expand_variants
from onnx_eta.features.execution.breakdown import Breakdown
from onnx_eta.features.hardware import SpecSheet
from onnx_eta.features.inspection import Inspection, analyse
from onnx_eta.features.machines import Machine, find_machine
from onnx_eta.features.profile_store import LOCAL
from onnx_eta.home import Home
from onnx_eta.registry.calibrated import CalibratedFile
from onnx_eta.registry.exported import ExportedPredictor, Row
from onnx_eta.registry.remote import RemotePredictor

_METHODS = ["auto", "calibrated", "catalog"]


@dataclass(frozen=True)
class Prediction:
    model: str
    variant: str
    machine: str
    threads: int
    method: str
    average_ms: float
    stddev_ms: float
    min_ms: float
    max_ms: float
    interval: dict[str, tuple[float, float]]
    """For each target, a range that is meant to hold 90% of measurements of unseen architectures."""
    warnings: list[str]
    breakdown: Breakdown | None = field(default=None, kw_only=True)
    """If it was asked for."""


def inspect(
    model: str | Path,
    *,
    shapes: Mapping[str, Sequence[int]] | None = None,
    dims: Mapping[str, int] | None = None,
    values: Mapping[str, float] | None = None,
) -> Inspection:
    """The shapes, costs and features of an ONNX file, for each layer and in total."""
    return analyse(Path(model), Bindings(shapes or {}, dims or {}, values or {}, resizable=True)).inspection


def predict(
    models: str | Path | Sequence[str | Path],
    *,
    machine: str | SpecSheet | Sequence[str | SpecSheet] = LOCAL,
    threads: int | Sequence[int] = (),
    variant: str | Sequence[str] = "enable_all",
    shapes: Mapping[str, Sequence[int]] | None = None,
    dims: Mapping[str, int] | None = None,
    values: Mapping[str, float] | None = None,
    server: str | None = None,
    method: str = "auto",
    breakdown: bool = False,
) -> list[Prediction]:
    """A prediction for each model, machine, thread count and variant. The models are never run.

    A machine is "local", the name of a profile or a published CPU, or a `SpecSheet`. Without `threads`, it
    has its own count. The `method` is "calibrated" where the machine has that predictor, and else "catalog".
    Only the first gives a `breakdown`.
    """
    variants = expand_variants(several(variant))
    machines = [
        found.with_threads(count)
        for found in map(find_machine, several(machine))
        for count in several(threads) or [found.spec.num_cores]
    ]
    calibrated = _calibrated_predictors(machines, method, breakdown, server)
    bindings = Bindings(shapes or {}, dims or {}, values or {}, resizable=True)
    analyses = [analyse(Path(model), bindings) for model in several(models)]
    cases = list(product(range(len(analyses)), machines, variants))
    rows = [
        {**analyses[model].inspection.features, **host.row(), "variant": level}
        for model, host, level in cases
        if host.kind not in calibrated
    ]
    answers, runtimes = _ask_the_catalog(rows, server) if rows else ([], [])
    catalog_answers = iter(answers)
    executed = cache(lambda model, level: Executed(analyses[model], bindings, level))

    predictions = []
    for model, host, level in cases:
        inspection, parts = analyses[model].inspection, None
        if host.kind in calibrated:
            answer, spots = executed(model, level).answer(calibrated[host.kind], host.spec.num_cores)
            estimates, warnings = answer.estimates, [*analyses[model].about_work, *(s.warning for s in spots)]
            parts = executed(model, level).breakdown(answer, host) if breakdown else None
        else:
            answered = next(catalog_answers)
            spots = [*blind_spots(inspection), *other_runtime(host.onnxruntime, runtimes)]
            warnings = [
                *inspection.warnings,
                *(s.warning for s in spots),
                *host.warnings,
                *answered["warnings"],
            ]
            estimates = answered
        predictions.append(
            Prediction(
                model=inspection.model,
                variant=level,
                machine=host.name,
                threads=host.spec.num_cores,
                method="calibrated" if host.kind in calibrated else "catalog",
                **{target: estimates[target] for target in TARGETS},
                interval={target: _interval(estimates, target, spots) for target in TARGETS},
                warnings=warnings,
                breakdown=parts,
            )
        )
    return predictions


def _ask_the_catalog(rows: Sequence[Row], server: str | None) -> tuple[list[dict[str, Any]], list[str]]:
    """The answers, and the versions of ONNX Runtime that training had, where those are known."""
    if server:
        return RemotePredictor(server).answer(rows), []
    champion = ExportedPredictor.champion(Home.current())
    return champion.answer(rows), champion.metadata.get("runtimes", [])


def _calibrated_predictors(
    machines: Sequence[Machine], method: str, breakdown: bool, server: str | None
) -> dict[str, CalibratedFile]:
    """By the kind of machine."""
    if method not in _METHODS:
        raise InputError(f"The method {method!r} does not exist. Choose from {', '.join(_METHODS)}.")
    is_needed = breakdown or method == "calibrated"
    if server or method == "catalog":
        if is_needed:
            raise InputError("That needs the calibrated predictor. Leave out --server and --method catalog.")
        return {}
    files = {host.kind: Home.current().calibrated(host.kind) for host in machines}
    for host in machines:
        if is_needed and not files[host.kind].exists():
            raise NotCalibratedError(host.name)
    return {kind: CalibratedFile(file) for kind, file in files.items() if file.exists()}


def _interval(estimates: Mapping[str, float], target: str, spots: Sequence[BlindSpot]) -> tuple[float, float]:
    ends = estimates[f"low_{target}"], estimates[f"high_{target}"]
    for spot in spots:
        ends = spot.stretch(ends)
    return ends
