"""The commands `predict` and `report`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

import onnx_eta
from onnx_eta.cli import output
from onnx_eta.cli.comparison_flags import with_comparison_flags
from onnx_eta.cli.options import Csv, Json, Markdown, Models, require_one_format
from onnx_eta.features.predictions import Comparison
from onnx_eta.reporting.breakdowns import breakdown_tables
from onnx_eta.reporting.comparisons import (
    comparison_csv,
    comparison_table,
    growth_table,
    setting_of,
    short_names,
    verdicts,
)
from onnx_eta.reporting.formats import Table, markdown_text
from onnx_eta.reporting.terminal import one_line


@with_comparison_flags
def predict(
    models: Models,
    request: dict[str, Any],
    breakdown: Annotated[bool, Option("--breakdown", help="Show where the time goes.")] = False,
    top: Annotated[int, Option(min=0, help="How many of the heaviest layers to show.")] = 10,
    json: Json = False,
    csv: Csv = False,
    markdown: Markdown = False,
) -> None:
    """Predict how long inference takes, without running it. Exits 1 if a row misses a limit."""
    require_one_format(json, csv, markdown)
    require_one_format(csv, breakdown)
    comparison = onnx_eta.compare(models, breakdown=breakdown, **request)
    if comparison.predictions and (json or csv):
        output.print_json(comparison.predictions) if json else print(comparison_csv(comparison.predictions))
        output.complain("result", verdicts(comparison))
    elif comparison.predictions:
        as_table, as_text = (Table.markdown, markdown_text) if markdown else (Table.text, one_line)
        parts = _parts(comparison, top)
        print("\n\n".join(as_text(each) if isinstance(each, str) else as_table(each) for each in parts))
    _finish(comparison)


@with_comparison_flags
def report(
    models: Models,
    request: dict[str, Any],
    file: Annotated[Path, Option("--output", "-o", help="The page to write.")] = Path("onnx-eta-report.html"),
    measure: Annotated[bool, Option("--measure", help="Also time the rows for this machine.")] = False,
) -> None:
    """Write a comparison as one self-contained page, with where the time goes."""
    comparison = onnx_eta.report(models, file, measure=measure, **request)
    if comparison.predictions:
        print("\n".join(map(one_line, [f"Wrote {file}.", *verdicts(comparison)])))
    _finish(comparison)


def _parts(comparison: Comparison, top: int) -> list[str | Table]:
    rows = comparison.predictions
    parts: list[str | Table] = [comparison_table(rows), *verdicts(comparison)]
    if growth := growth_table(rows, top):
        parts.append(growth)
    names = short_names(each.model for each in rows)
    for each in rows:
        if each.breakdown:
            parts += [setting_of(each, names), *breakdown_tables(each.breakdown, top)]
    return parts


def _finish(comparison: Comparison) -> None:
    output.print_warnings(comparison.predictions)
    output.complain("error", comparison.errors)
    if not comparison.passed:
        raise Exit(2 if comparison.errors else 1)
