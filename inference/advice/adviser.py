"""Predict each change to one case, at each of its settings."""

import math
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from onnx_eta.columns import OPTIMISATION_LEVELS
from onnx_eta.errors import InputError
from onnx_eta.hardware.machines import thread_counts_up_to
from onnx_eta.inference.advice import reasons, recipes
from onnx_eta.inference.advice.rewritten import analyses_of, rewritten
from onnx_eta.inference.cases import Case
from onnx_eta.inference.comparing.comparator import Limits
from onnx_eta.inference.grid import Grid
from onnx_eta.inference.per_operator.optimised_model import CANNOT_LOAD
from onnx_eta.inference.predictor import Setting
from onnx_eta.inference.results.advice import Advice
from onnx_eta.inference.results.predictions import Prediction

_LARGER_BATCH = 8
_LEAST_DOUBT = 0.3  # the share of a time's error that remains in a ratio of two like ones


class _Change(NamedTuple):
    name: str
    after: Prediction
    how: str


def advise_on(case: Case, grid: Grid, limits: Limits) -> Iterator[Advice]:
    """For each setting in turn, the largest gain first."""
    of_graphs = list(_of_graphs(case, grid))
    for row, before in enumerate(case.predictions):
        changes = [_Change(name, changed.predictions[row], how) for name, changed, how in of_graphs]
        changes += _of_settings(case, grid, row)
        yield from sorted((_advice(before, each, limits) for each in changes), key=lambda each: -each.speedup)


def _of_graphs(case: Case, grid: Grid) -> Iterator[tuple[str, Case, str]]:
    with tempfile.TemporaryDirectory(prefix="onnx-eta-") as folder:
        for change, export in rewritten(case, Path(folder)):
            with suppress(InputError):
                changed = grid.case(export, case.given, case.request, breakdown=True)
                if _loads(changed) or not _loads(case):
                    yield change, changed, recipes.for_a_graph(change, case, list(analyses_of(case)))


def _loads(case: Case) -> bool:
    return not any(
        each.warning.startswith(CANNOT_LOAD) for part in case.parts for each in part.answers[0].spots
    )


def _of_settings(case: Case, grid: Grid, row: int) -> Iterator[_Change]:
    (host, variant), before = grid.settings[row], case.predictions[row]

    def fastest(settings: list[Setting]) -> Prediction:
        found = grid.like(row, settings).case(case.export, case.given, case.request, breakdown=True)
        return min(found.predictions, key=lambda each: each.average_ms)

    cores = host.cores or max(2, 2 * before.threads)
    if counts := [each for each in thread_counts_up_to(cores) if each != before.threads]:
        after = fastest([Setting(host.with_threads(each), variant) for each in counts])
        yield _Change("threads", after, recipes.for_threads(case, after.threads))
    after = fastest([Setting(host, each) for each in OPTIMISATION_LEVELS if each != variant])
    yield _Change("variant", after, recipes.for_variant(case, after.variant))

    batch = max(_LARGER_BATCH, 2 * before.batch)
    with suppress(InputError):
        batched = grid.like(row, [grid.settings[row]]).batched(case, batch)
        yield _Change("batch", batched.predictions[0], recipes.for_batch(batched, batch, before.threads))


def _advice(before: Prediction, change: _Change, limits: Limits) -> Advice:
    after = change.after
    speedup, reach = after.inferences_per_second / before.inferences_per_second, _reach(before, change)
    budgets = {"average_ms": limits.budget_ms, "peak_memory_mb": limits.memory_budget_mb}
    kept = [
        (after.interval[target][1] if limits.upper_end else getattr(after, target)) <= most
        for target, most in budgets.items()
        if most
    ]
    return Advice(
        change.name,
        speedup,
        (speedup / reach, speedup * reach),
        after.peak_memory_mb,
        reasons.why(change.name, before, after),
        change.how,
        average_ms=after.average_ms,
        before_ms=before.average_ms,
        before_memory_mb=before.peak_memory_mb,
        within_budget=all(kept) if kept else None,
        cost_per_million=after.cost_per_million,
        model=before.model,
        machine=before.machine,
        threads=before.threads,
        variant=before.variant,
        sizes=before.sizes,
        warnings=list(
            dict.fromkeys(
                before.warnings
                + [f"With {change.name}: {each}" for each in after.warnings if each not in before.warnings]
            )
        ),
    )


def _reach(before: Prediction, change: _Change) -> float:
    """The errors of the two predictions cancel as far as they have the same kernels."""
    rows = before, change.after
    widths = (math.log(high / low) / 2 for low, high in (each.interval["min_ms"] for each in rows))
    moved = sum(map(abs, reasons.kernel_changes(*rows).values())) / sum(each.average_ms for each in rows)
    doubt = 1 if change.name in ("threads", "batch") else min(_LEAST_DOUBT + moved, 1)
    return math.exp(doubt * math.hypot(*widths))
