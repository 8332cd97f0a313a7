"""One model at one size, and the runs that its answers were made of."""

from dataclasses import dataclass, field
from typing import NamedTuple

from onnx_eta.arguments import shown_name
from onnx_eta.columns import TARGETS
from onnx_eta.features.generation.plans import Plan
from onnx_eta.features.generation.requests import Request
from onnx_eta.features.graph.shapes.bindings import Bindings
from onnx_eta.features.inspection.batches import batch_size
from onnx_eta.features.sources.folders import Export
from onnx_eta.inference.footprint.predictor import FootprintAnswer
from onnx_eta.inference.predictor import Answer, Setting
from onnx_eta.inference.results.generations import Generation
from onnx_eta.inference.results.predictions import Prediction
from onnx_eta.inference.sized_model import SizedModel


class Part(NamedTuple):
    """A run of one graph. Most models are one such part, and a generation is several."""

    model: SizedModel
    answers: list[Answer]
    """In the order of the `Grid.settings`."""
    times: float = 1
    phase: str = ""


@dataclass(frozen=True)
class Case:
    export: Export
    given: Bindings
    request: Request
    parts: list[Part]
    predictions: list[Prediction]
    """In the order of the `Grid.settings`."""
    plan: Plan | None = None
    footprints: list[FootprintAnswer] = field(default_factory=list)
    """In the same order."""

    @property
    def model(self) -> SizedModel:
        """Of a generation, its last step."""
        return self.parts[-1].model

    def prediction(
        self,
        row: int,
        setting: Setting,
        answer: Answer,
        remarks: list[str],
        generation: Generation | None = None,
    ) -> Prediction:
        process = self.footprints[row]
        (host, variant), seconds = setting, self.request.audio_seconds
        batch = self.plan.batch if self.plan else batch_size(self.model.analysis)
        warnings, price = [*answer.warnings, *process.warnings, *remarks], host.price_per_hour
        if host.spec.num_cores > (cores := host.cores or host.spec.num_cores):
            warnings.append(f"The machine has only {cores} cores, so more threads than that will not gain.")
            price = None  # or it could be named the cheapest
        per_second = 1000 * batch / answer.estimates["average_ms"]
        priced_per_second = per_second * generation.new_tokens if generation else per_second
        return Prediction(
            model=shown_name(self.export.name),
            variant=variant,
            machine=host.name,
            threads=host.spec.num_cores,
            method=answer.method,
            **{target: answer.estimates[target] for target in TARGETS},
            interval={target: answer.interval(target) for target in TARGETS} | process.intervals,
            peak_memory_mb=process.estimates["peak_memory_mb"],
            load_ms=process.estimates["load_ms"],
            warnings=list(map(shown_name, warnings)),
            sizes=self.given.sizes | (self.plan.request if self.plan else self.request).sizes,
            batch=batch,
            inferences_per_second=per_second,
            cost_per_million=price and price * 1e6 / (3600 * priced_per_second),
            predictor=answer.origin,
            anchored_on=answer.anchored_on,
            breakdown=answer.breakdown,
            memory=process.memory if answer.breakdown else None,
            generation=generation,
            real_time_factor=seconds and 1 / (per_second * seconds),
        )
