"""Predictions with a verdict on them. This works in the base install."""

from collections.abc import Sequence
from typing import Unpack

from onnx_eta.arguments import Model
from onnx_eta.features.sources.locating import located
from onnx_eta.inference.comparing.comparator import Comparator, Limits
from onnx_eta.inference.grid import Settings
from onnx_eta.inference.results.predictions import Comparison


def compare(
    models: Model | Sequence[Model],
    *,
    budget_ms: float | None = None,
    upper_end: bool = False,
    baseline: Model | None = None,
    max_slowdown: float | None = None,
    memory_budget_mb: float | None = None,
    **settings: Unpack[Settings],
) -> Comparison:
    """What `predict` gives for the same `settings`, with a verdict. A bad file costs only its own rows.

    The budgets hold for `average_ms` and `peak_memory_mb`, or for the `upper_end` of their intervals. A
    `max_slowdown` of 0.05 allows each model to take 5% longer than the `baseline`. A verdict is "unknown" if
    work that an estimate leaves out, or only assumes, could change it.
    """
    with located(models) as paths, located([baseline] if baseline else []) as older:
        limits = Limits(budget_ms, upper_end, next(iter(older), None), max_slowdown, memory_budget_mb)
        comparator = Comparator(paths, limits, settings)
        return comparator.comparison(comparator.predictions())
