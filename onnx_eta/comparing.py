"""Hold predictions against a budget and an older model, and find the cheapest. The base install has it."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

from onnx_eta.arguments import several
from onnx_eta.errors import InputError, ServerError
from onnx_eta.features.layer_times import grown_layers, layer_times
from onnx_eta.features.predictions import Baseline, Comparison, Prediction
from onnx_eta.predictors import MOST_ROWS, Case, Predictors, Settings


def compare(
    models: str | Path | Sequence[str | Path],
    *,
    budget_ms: float | None = None,
    upper_end: bool = False,
    baseline: str | Path | None = None,
    max_slowdown: float | None = None,
    **settings: Unpack[Settings],
) -> Comparison:
    """What `predict` gives for the same `settings`, with a verdict. A bad file costs only its own rows.

    The budget holds for `average_ms`, or for the `upper_end` of its interval. A `max_slowdown` of 0.05 allows
    each model to take 5% longer than the `baseline`.
    """
    judge = Judge(several(models), Limits(budget_ms, upper_end, baseline, max_slowdown), settings)
    return judge.verdict(each for case in judge.cases() for each in case.predictions)


@dataclass(frozen=True)
class Limits:
    budget_ms: float | None
    upper_end: bool
    baseline: str | Path | None
    max_slowdown: float | None

    def __post_init__(self) -> None:
        if self.budget_ms is not None and not 0 < self.budget_ms < math.inf:
            raise InputError(f"The budget can't be {self.budget_ms:g} ms. Give --budget-ms above zero.")
        if self.upper_end and self.budget_ms is None:
            raise InputError("--upper-end says how a budget is judged. Give --budget-ms too.")
        if self.max_slowdown is not None and self.baseline is None:
            raise InputError("--max-slowdown needs a model to compare with. Give --baseline OLD.onnx too.")
        if self.max_slowdown is not None and not -1 < self.max_slowdown < math.inf:
            raise InputError(f"The slowdown can't be {self.max_slowdown:.0%}. Give one such as 5%.")

    def is_within_budget(self, prediction: Prediction) -> bool | None:
        taken = prediction.interval["average_ms"][1] if self.upper_end else prediction.average_ms
        return None if self.budget_ms is None else taken <= self.budget_ms


class Judge:
    def __init__(
        self,
        models: Sequence[str | Path],
        limits: Limits,
        settings: Settings,
        *,
        most_rows: int = MOST_ROWS,
        breakdown: bool = False,
    ) -> None:
        """With `breakdown`, a machine that can give one does; in the `settings`, each must."""
        self._models, self._limits, self._errors = list(map(Path, models)), limits, list[str]()
        older = [Path(limits.baseline)] if limits.baseline else []
        self.predictors = Predictors(self._models + older, settings, most_rows)
        self._keeps_breakdown = breakdown or settings.get("breakdown", False)
        self._older = [case for path in older for case in self.predictors.cases(path, breakdown=True)]

    def cases(self) -> Iterator[Case]:
        for path in self._models:
            try:
                for case in self.predictors.cases(path, breakdown=self._keeps_breakdown or bool(self._older)):
                    yield replace(case, predictions=list(self._judged(case)))
            except ServerError:
                raise
            except InputError as error:
                self._errors.append(str(error))

    def verdict(self, predictions: Iterable[Prediction]) -> Comparison:
        rows, limits = list(predictions), self._limits
        allowed = [each for each in rows if each.cost_per_million and each.within_budget is not False]
        cheapest = min(allowed, key=lambda each: each.cost_per_million or 0, default=None)
        rows = [replace(each, cheapest=True) if each is cheapest else each for each in rows]
        return Comparison(rows, self._errors, limits.budget_ms, limits.upper_end, limits.max_slowdown)

    def _judged(self, case: Case) -> Iterator[Prediction]:
        older = max(self._older, key=lambda each: _likeness(each, case), default=None)
        for index, each in enumerate(case.predictions):
            if older:
                each = self._against(each, case, older.predictions[index], older)
            breakdown = each.breakdown if self._keeps_breakdown else None
            yield replace(each, within_budget=self._limits.is_within_budget(each), breakdown=breakdown)

    def _against(self, new: Prediction, new_case: Case, old: Prediction, old_case: Case) -> Prediction:
        slowdown, limit = new.average_ms / old.average_ms - 1, self._limits.max_slowdown
        layers = grown_layers(
            layer_times(old_case.analysis, old.average_ms, old.breakdown),
            layer_times(new_case.analysis, new.average_ms, new.breakdown),
            by_roofline=not new.breakdown,
        )
        warnings = [f"The baseline: {each}" for each in old.warnings if each not in new.warnings]
        if old.batch != new.batch:
            warnings.append(f"The baseline has a batch of {old.batch}, and this model one of {new.batch}.")
        baseline = Baseline(
            old.model, old.average_ms, slowdown, None if limit is None else slowdown <= limit, layers
        )
        return replace(new, baseline=baseline, warnings=[*new.warnings, *warnings])


def _likeness(one: Case, other: Case) -> tuple[int, ...]:
    """Two exports may call a dimension differently, so their inputs' shapes count too."""
    sizes = one.predictions[0].sizes.items() & other.predictions[0].sizes.items()
    shapes = set(one.analysis.inspection.inputs.values()) & set(other.analysis.inspection.inputs.values())
    return len(sizes), len(shapes)
