"""What follows from a comparison, in sentences."""

from collections.abc import Iterator, Sequence

from onnx_eta.features.inspection.open_questions import listed
from onnx_eta.inference.comparing.workloads import Workload, workloads
from onnx_eta.inference.results.predictions import Comparison, Prediction
from onnx_eta.reporting.comparisons import Names, most_slowed, setting_of, short_names
from onnx_eta.reporting.terminal import significant

Rows = Sequence[Prediction]


def conclusions(comparison: Comparison) -> list[str]:
    names = short_names(each.model for each in comparison.predictions)
    missing = (sentence for each in comparison.predictions for sentence in each.missing)
    return [
        *_about_budget(comparison, names, comparison.budget_ms, "budget of {:g} ms", "budget_verdict"),
        *_about_budget(
            comparison, names, comparison.memory_budget_mb, "memory budget of {:g} MB", "memory_verdict"
        ),
        *_about_cost(comparison, names),
        *_about_slowdown(comparison, names),
        *dict.fromkeys(missing),
    ]


def _about_budget(
    comparison: Comparison, names: Names, limit: float | None, told: str, verdict: str
) -> Iterator[str]:
    if limit is None:
        return
    rows, budget = comparison.predictions, told.format(limit)
    judged_by = "the interval's upper end" if comparison.upper_end else "the estimate"
    if all(getattr(each, verdict) == "kept" for each in rows):
        yield f"The {budget} is kept, by {judged_by}."
    if missed := [each for each in rows if getattr(each, verdict) == "missed"]:
        yield f"The {budget} is missed{_in_rows(missed, rows)}, by {judged_by}{_named(missed, rows, names)}."
    if unknown := [each for each in rows if getattr(each, verdict) == "unknown"]:
        yield _cannot_judge(budget, unknown, rows, names)


def _about_cost(comparison: Comparison, names: Names) -> Iterator[str]:
    rows = comparison.predictions
    within = " within the budget" * bool(comparison.budget_ms or comparison.memory_budget_mb)
    priced = " of those with a price" * any(each.cost_per_million is None for each in rows)
    for row, workload in zip(rows, workloads(rows), strict=True):
        if row.cheapest:
            things = "tokens" if row.generation else "inferences"
            yield (
                f"Cheapest{priced}{within}{_for(workload)}: {setting_of(row, names)}, "
                f"at {significant(row.cost_per_million)} for a million {things}."
            )


def _about_slowdown(comparison: Comparison, names: Names) -> Iterator[str]:
    rows, limit = comparison.predictions, f"limit of {100 * (comparison.max_slowdown or 0):g}%"
    if (slowest := most_slowed(rows)) and (baseline := slowest.baseline):
        change = f"{abs(baseline.slowdown):.1%} {'faster' if baseline.slowdown < 0 else 'slower'}"
        side = {"kept": f", within the {limit}", "missed": f", over the {limit}"}.get(
            baseline.verdict or "", ""
        )
        worst = "At worst, " * (len(rows) > 1)
        yield f"{worst}{setting_of(slowest, names)} is {change} than {baseline.model}{side}."
    if unknown := [each for each in rows if each.baseline and each.baseline.verdict == "unknown"]:
        yield _cannot_judge(f"{limit} on the slowdown", unknown, rows, names)


def _cannot_judge(limit: str, unknown: Rows, rows: Rows, names: Names) -> str:
    return (
        f"Cannot judge the {limit}{_in_rows(unknown, rows)}{_named(unknown, rows, names)}. "
        "Work that the estimate leaves out or only assumes could decide it."
    )


def _in_rows(some: Rows, rows: Rows) -> str:
    return f" in {len(some):,} of {len(rows):,} rows" * (len(rows) > 1)


def _named(some: Rows, rows: Rows, names: Names) -> str:
    return f": {listed((setting_of(each, names) for each in some), '; ')}" * (len(some) < len(rows))


def _for(workload: Workload) -> str:
    return " for " + " ".join(f"{name}={size:.10g}" for name, size in workload) if workload else ""
