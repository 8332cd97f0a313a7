"""The commands that describe a file."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import onnx_eta
from onnx_eta.cli import output
from onnx_eta.cli.options import (
    Batch,
    Csv,
    Dims,
    Graphs,
    Json,
    Markdown,
    Method,
    Shapes,
    Values,
    bindings,
    path_or_address,
    require_one_format,
)
from onnx_eta.reporting.comparisons import short_names
from onnx_eta.reporting.formats import Table, as_csv
from onnx_eta.reporting.graphs import coverage_matrix, inspection_text, layers_csv


def inspect(
    model: Annotated[
        Path, Argument(parser=path_or_address, metavar="MODEL", help="An ONNX file, or hf://OWNER/REPO/FILE.")
    ],
    shape: Shapes = None,
    dim: Dims = None,
    value: Values = None,
    batch: Batch = None,
    top: Annotated[int, Option(min=0, help="How many of the heaviest layers to show.")] = 10,
    json: Json = False,
    csv: Annotated[bool, Option("--csv", help="Print every layer as CSV.")] = False,
) -> None:
    """Show a model's shapes, size and work, layer by layer.

    The work is counted in multiply-accumulates (MACs) and in bytes. The model is never run.
    """
    require_one_format(json, csv)
    inspection = onnx_eta.inspect(model, batch=batch, **bindings(shape, dim, value))
    if json:
        output.print_json(inspection)
    else:
        print(layers_csv(inspection) if csv else inspection_text(inspection, top))
    output.complain("warning", inspection.warnings)


def coverage(
    models: Graphs,
    shape: Shapes = None,
    dim: Dims = None,
    value: Values = None,
    batch: Batch = None,
    machine: Annotated[str, Option(metavar="NAME", help="Check the predictor for this machine.")] = "local",
    method: Method = "auto",
    json: Json = False,
    csv: Csv = False,
    markdown: Markdown = False,
) -> None:
    """Show which of a model's operators the predictor knows."""
    require_one_format(json, csv, markdown)
    sizes = bindings(shape, dim, value)
    found = onnx_eta.coverage(models, batch=batch, machine=machine, method=method.lower(), **sizes)
    if found.models and json:
        output.print_json(found)
    elif found.models:
        matrix = coverage_matrix(found, short_names(found.models), for_people=not csv)
        shown = Table(*matrix, text_columns=3)
        print(as_csv(*matrix) if csv else shown.markdown() if markdown else shown.text())
    output.complain("warning", found.warnings)
    if found.errors:
        output.complain("error", found.errors)
        raise Exit(2)
