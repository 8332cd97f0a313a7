"""One model at one size, and the runs that its answers were made of."""

from dataclasses import dataclass
from typing import NamedTuple

from onnx_eta.features.generation.plans import Plan
from onnx_eta.features.generation.requests import Request
from onnx_eta.features.graph.shapes.bindings import Bindings
from onnx_eta.features.sources.folders import Export
from onnx_eta.inference.predictor import Answer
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

    @property
    def model(self) -> SizedModel:
        """Of a generation, its last step."""
        return self.parts[-1].model
