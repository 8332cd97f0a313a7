"""Hold predictions against a budget and an older model, and find the cheapest."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from onnx_eta.arguments import shown_name
from onnx_eta.errors import InputError, ServerError
from onnx_eta.features.sources.folders import Export, exports_in
from onnx_eta.inference.cases import Case
from onnx_eta.inference.comparing.layer_times import changed_layers, layer_times
from onnx_eta.inference.comparing.missing_work import MissingWork, memory_range
from onnx_eta.inference.comparing.workloads import workloads
from onnx_eta.inference.grid import MOST_ROWS, Grid, Settings
from onnx_eta.inference.ranking import for_each_file
from onnx_eta.inference.results.predictions import Baseline, Comparison, Prediction
from onnx_eta.inference.results.verdicts import Estimate, against_baseline, against_budget, unanimous, worst


@dataclass(frozen=True)
class Limits:
    budget_ms: float | None
    upper_end: bool
    baseline: Path | None
    max_slowdown: float | None
    memory_budget_mb: float | None = None

    def __post_init__(self) -> None:
        if self.budget_ms is not None and not 0 < self.budget_ms < math.inf:
            raise InputError(f"The budget can't be {self.budget_ms:g} ms. Give --budget-ms above zero.")
        if self.memory_budget_mb is not None and not 0 < self.memory_budget_mb < math.inf:
            raise InputError(
                f"The budget can't be {self.memory_budget_mb:g} MB. Give --memory-budget-mb above zero."
            )
        if self.upper_end and self.budget_ms is None and self.memory_budget_mb is None:
            raise InputError("--upper-end says how a budget is judged. Give --budget-ms too.")
        if self.max_slowdown is not None and self.baseline is None:
            raise InputError("--max-slowdown needs a model to compare with. Give --baseline OLD.onnx too.")
        if self.max_slowdown is not None and not -1 < self.max_slowdown < math.inf:
            raise InputError(f"The slowdown can't be {self.max_slowdown:.0%}. Give one such as 5%.")

    @property
    def are_set(self) -> bool:
        return self.budget_ms is not None or self.max_slowdown is not None


class _Row(NamedTuple):
    case: Case
    setting: int
    prediction: Prediction
    estimate: Estimate


class Comparator:
    def __init__(
        self,
        models: Sequence[Path],
        limits: Limits,
        settings: Settings,
        *,
        most_rows: int = MOST_ROWS,
        breakdown: bool = False,
    ) -> None:
        """With `breakdown`, a machine that can give one does; in the `settings`, each must."""
        self._models, self._limits, self._errors = list(models), limits, list[str]()
        self._again = partial(Comparator, models, limits, settings, most_rows=most_rows, breakdown=breakdown)
        older = [limits.baseline] if limits.baseline else []
        self.grid = Grid(self._models + older, settings, most_rows, anchored=not older)
        self._missing_work = MissingWork(self.grid.settings)
        self._keeps_breakdown = breakdown or settings.get("breakdown", False)
        cases = [case for path in older for case in self.grid.cases(_only_export(path), breakdown=True)]
        self._older = list(map(self._rows, cases))

    def cases(self) -> Iterator[Case]:
        for path in self._models:
            yield from self._cases_of(path, self._errors)

    def predictions(self) -> Iterator[Prediction]:
        """Those of the `cases`, on all cores."""
        load = self._again
        for rows, errors in for_each_file(self._models, self._judged, lambda: load()._judged):
            self._errors += errors
            yield from rows

    def _judged(self, path: Path) -> tuple[list[Prediction], list[str]]:
        errors: list[str] = []
        return [each for case in self._cases_of(path, errors) for each in case.predictions], errors

    def _cases_of(self, path: Path, errors: list[str]) -> Iterator[Case]:
        breakdown = self._keeps_breakdown or bool(self._older) or self._limits.are_set
        with _noting(errors):
            for export in exports_in(path):
                with _noting(errors):
                    for case in self.grid.cases(export, breakdown=breakdown):
                        yield replace(case, predictions=list(self._with_verdicts(case)))

    def comparison(self, predictions: Iterable[Prediction]) -> Comparison:
        rows, limits = _with_cheapest(list(predictions)), self._limits
        return Comparison(
            rows,
            self._errors,
            limits.budget_ms,
            limits.upper_end,
            limits.max_slowdown,
            limits.memory_budget_mb,
        )

    def _rows(self, case: Case) -> list[_Row]:
        as_they_are = (Estimate.whole(each.average_ms) for each in case.predictions)
        estimates = self._missing_work.estimates(case) if self._limits.are_set else as_they_are
        return [
            _Row(case, index, *each)
            for index, each in enumerate(zip(case.predictions, estimates, strict=True))
        ]

    def _with_verdicts(self, case: Case) -> Iterator[Prediction]:
        older = max(self._older, key=lambda rows: _likeness(rows[0].case, case), default=None)
        for index, row in enumerate(self._rows(case)):
            checked = self._against_budget(row)
            if older:
                checked = self._against_baseline(row._replace(prediction=checked), older[index])
            checked = self._against_memory_budget(row._replace(prediction=checked))
            yield checked if self._keeps_breakdown else replace(checked, breakdown=None, memory=None)

    def _against_budget(self, row: _Row) -> Prediction:
        if self._limits.budget_ms is None:
            return row.prediction
        limited_ms = row.prediction.average_ms
        if self._limits.upper_end:
            _, limited_ms = row.prediction.interval["average_ms"]
        verdict = against_budget(row.estimate, limited_ms, self._limits.budget_ms)
        return replace(
            row.prediction,
            within_budget=verdict == "kept",
            verdict=verdict,
            budget_verdict=verdict,
            missing=list(row.estimate.missing) if verdict == "unknown" else [],
        )

    def _against_memory_budget(self, row: _Row) -> Prediction:
        prediction, budget_mb = row.prediction, self._limits.memory_budget_mb
        if budget_mb is None:
            return prediction
        judged_mb = (
            prediction.interval["peak_memory_mb"][1] if self._limits.upper_end else prediction.peak_memory_mb
        )
        least_mb, most_mb, missing = memory_range(row.case, row.setting, judged_mb)
        verdict = unanimous({least_mb <= budget_mb, most_mb <= budget_mb})
        return replace(
            prediction,
            memory_verdict=verdict,
            verdict=worst([prediction.verdict, verdict]),
            missing=list(dict.fromkeys(prediction.missing + missing * (verdict == "unknown"))),
        )

    def _against_baseline(self, newer: _Row, older: _Row) -> Prediction:
        new, old, limit = newer.prediction, older.prediction, self._limits.max_slowdown
        layers = changed_layers(
            layer_times(older.case, older.setting),
            layer_times(newer.case, newer.setting),
            by_roofline=not new.breakdown,
        )
        warnings = _with_baselines(new.warnings, old.warnings)
        if bool(old.generation) != bool(new.generation):
            raise InputError(
                f"Of {new.model} and its baseline, one is a whole generation and the other a single run. "
                "Pass --prompt-tokens for both to be generations."
            )
        if old.batch != new.batch:
            warnings.append(f"The baseline has a batch of {old.batch}, and this model one of {new.batch}.")
        verdict = None if limit is None else against_baseline(newer.estimate, older.estimate, limit)
        slowdown, is_within = new.average_ms / old.average_ms - 1, verdict == "kept" if verdict else None
        missing = _with_baselines(newer.estimate.missing, older.estimate.missing)
        return replace(
            new,
            baseline=Baseline(old.model, old.average_ms, slowdown, is_within, layers, verdict),
            verdict=worst([new.verdict, verdict]),
            missing=missing if verdict == "unknown" else new.missing,
            warnings=warnings,
        )


@contextmanager
def _noting(errors: list[str]) -> Iterator[None]:
    try:
        yield
    except ServerError:
        raise
    except InputError as error:
        errors.append(shown_name(str(error)))


def _only_export(baseline: Path) -> Export:
    first, *others = exports_in(baseline)
    if others:
        raise InputError(
            f"{baseline} has {len(others) + 1} models. Give --baseline one, such as {first.name}."
        )
    return first


def _with_baselines(own: Sequence[str], baselines: Sequence[str]) -> list[str]:
    return [*own, *(f"The baseline: {each}" for each in baselines if each not in own)]


def _with_cheapest(rows: list[Prediction]) -> list[Prediction]:
    """A shorter sequence always costs less, so each workload has its own cheapest row."""
    costs = [
        (row.cost_per_million, index, workload)
        for index, (row, workload) in enumerate(zip(rows, workloads(rows), strict=True))
        if row.cost_per_million
        and row.within_budget is not False
        and row.memory_verdict != "missed"
        and row.verdict != "unknown"
    ]
    cheapest = set({workload: index for _, index, workload in sorted(costs, reverse=True)}.values())
    return [replace(row, cheapest=True) if index in cheapest else row for index, row in enumerate(rows)]


def _likeness(one: Case, other: Case) -> tuple[int, ...]:
    """Two exports may call a dimension differently, so their inputs' shapes count too."""
    sizes = one.predictions[0].sizes.items() & other.predictions[0].sizes.items()
    shapes = set(one.model.analysis.inspection.inputs.values())
    shapes &= set(other.model.analysis.inspection.inputs.values())
    return len(sizes), len(shapes)
