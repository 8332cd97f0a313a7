"""Inspect a file, and predict its latency. Both work in the base install."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from onnx_eta.arguments import several
from onnx_eta.features.bindings import Bindings
from onnx_eta.features.blind_spots import blind_spots
from onnx_eta.features.columns import TARGETS, expand_variants
from onnx_eta.features.hardware import SpecSheet
from onnx_eta.features.inspection import Inspection, analyse
from onnx_eta.features.machines import find_machine
from onnx_eta.features.profile_store import LOCAL
from onnx_eta.home import Home
from onnx_eta.registry.exported import ExportedPredictor
from onnx_eta.registry.remote import RemotePredictor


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
) -> list[Prediction]:
    """A prediction for each model, machine, thread count and variant. The models are never run.

    A machine is "local", the name of a profile or a published CPU, or a `SpecSheet`. Without `threads`, it
    has its own count.
    """
    variants = expand_variants(several(variant))
    machines = [
        found.with_threads(count)
        for found in map(find_machine, several(machine))
        for count in several(threads) or [found.spec.num_cores]
    ]
    inspections = [inspect(model, shapes=shapes, dims=dims, values=values) for model in several(models)]
    predictor = RemotePredictor(server) if server else ExportedPredictor.champion(Home.current())

    cases = list(product(inspections, machines, variants))
    rows = [{**model.features, **host.row(), "variant": level} for model, host, level in cases]
    predictions = []
    for (model, host, level), answer in zip(cases, predictor.answer(rows) if rows else [], strict=True):
        interval = {target: (answer[f"low_{target}"], answer[f"high_{target}"]) for target in TARGETS}
        spots = blind_spots(model)
        for spot in spots:
            interval = {target: spot.stretch(ends) for target, ends in interval.items()}
        predictions.append(
            Prediction(
                model=model.model,
                variant=level,
                machine=host.name,
                threads=host.spec.num_cores,
                method="catalog",
                **{target: answer[target] for target in TARGETS},
                interval=interval,
                warnings=[
                    *model.warnings,
                    *(spot.warning for spot in spots),
                    *host.warnings,
                    *answer["warnings"],
                ],
            )
        )
    return predictions
