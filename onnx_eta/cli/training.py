"""The commands that take runs, and those about registered versions."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

import onnx_eta
from onnx_eta.cli import output
from onnx_eta.cli.options import Json
from onnx_eta.reporting.terminal import plain

_RUNS = "A folder or archive with node_counts.csv and logs/, or a CSV or Parquet table."


def import_runs(
    path: Annotated[str | None, Argument(help=_RUNS)] = None,
    published: Annotated[
        bool, Option("--published", help="Download the published ONNX-Predict runs.")
    ] = False,
) -> None:
    """Add measured runs to the store."""
    print(plain(str(onnx_eta.import_runs(path, published=published))))


def train() -> None:
    """Train on the stored runs, and make the result the champion."""
    output.print_versions([onnx_eta.train()])


def run(
    zoo_size: Annotated[int | None, Option(help="Generated networks to measure; 120 by default.")] = None,
    json: Json = False,
) -> None:
    """Profile this machine, measure the zoo, train, and check the champion on ResNet-50."""
    predictions = onnx_eta.run() if zoo_size is None else onnx_eta.run(zoo_size=zoo_size)
    (output.print_json if json else output.print_checked)(predictions)
    measurements = [each.measurement for each in predictions if each.measurement]
    output.print_warnings(predictions)
    output.print_warnings(measurements)
    output.complain("warning", [each.error for each in measurements if each.error])


def evaluate(
    path: Annotated[str, Argument(help=_RUNS)],
    predictions: Annotated[Path | None, Option(metavar="FILE", help="Write a CSV row for each run.")] = None,
    json: Json = False,
) -> None:
    """Score the champion on runs, without storing them."""
    (output.print_json if json else output.print_evaluation)(onnx_eta.evaluate(path, predictions=predictions))


def models(context: Context, json: Json = False) -> None:
    """List the registered versions and their figures."""
    if context.invoked_subcommand:
        return
    versions = onnx_eta.models()
    if json:
        output.print_json(versions)
    elif versions:
        output.print_versions(versions)
    else:
        print("No version is registered yet. Train one with `onnx-eta run`.")


def promote(version: int) -> None:
    """Make a registered version the champion."""
    onnx_eta.promote(version)
    print(f"Version {version} is the champion.")


def export(file: Path) -> None:
    """Copy the champion, which is one ONNX file."""
    print(f"Wrote {onnx_eta.export_model(file)}.")
