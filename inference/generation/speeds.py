"""Tokens a second against the length of the context."""

from dataclasses import replace
from typing import NamedTuple

from onnx_eta.features.generation.plans import Plan
from onnx_eta.inference.generation.totals import Totals
from onnx_eta.inference.grid import Grid
from onnx_eta.inference.results.predictions import Prediction

_SHORTEST, _USUAL_LONGEST, _POINTS = 16, 4096, 6


class Speeds(NamedTuple):
    prediction: Prediction
    """A row of the same model and setting."""
    points: list[tuple[int, float]]
    """The tokens in the context, and the rate there."""


def speeds_of(grid: Grid, plan: Plan, rows: list[Prediction]) -> list[Speeds]:
    """Up to the usual long context, or the plan's own, or the model's limit."""
    longest = min(max(_USUAL_LONGEST, plan.start + plan.new_tokens), plan.generator.limit or _USUAL_LONGEST)
    shortest = max(min(_SHORTEST, longest // 4), 2)
    contexts = sorted({round(shortest * (longest / shortest) ** (n / (_POINTS - 1))) for n in range(_POINTS)})
    from_nothing = replace(plan, prompt_tokens=1, new_tokens=longest - 1)
    steps = grid.parts([from_nothing.decoding(context - 1) for context in contexts], breakdown=False)
    speeds = []
    for index, (row, (host, _)) in enumerate(zip(rows, grid.settings, strict=True)):
        rates = (1e3 / Totals(plan, [step], index, host).step_ms for step in steps)
        speeds.append(Speeds(row, list(zip(contexts, rates, strict=True))))
    return speeds
