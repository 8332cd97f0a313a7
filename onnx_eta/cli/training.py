"""The commands that take runs, and those about registered versions."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

import onnx_eta
from onnx_eta.cli import output
from onnx_eta.cli.options import Dims, Json, Shapes, Values, bindings, thread_counts
from onnx_eta.errors import InputError
from onnx_eta.reporting.terminal import plain

_RUNS = "A folder or archive with node_counts.csv and logs/, or a CSV or Parquet table."
_Machine = Annotated[str | None, Option(help="That machine's calibrated predictor, in place of the catalog.")]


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
    calibration_minutes: Annotated[
        float, Option(min=0, help="The budget of its calibration; 0 is none.")
    ] = 3,
    json: Json = False,
) -> None:
    """Profile this machine, measure the zoo, train, calibrate briefly, and check the result on ResNet-50."""
    size = {} if zoo_size is None else {"zoo_size": zoo_size}
    predictions = onnx_eta.run(calibration_minutes=calibration_minutes, **size)
    (output.print_json if json else output.print_checked)(predictions)
    measurements = [each.measurement for each in predictions if each.measurement]
    output.print_warnings(predictions)
    output.print_warnings(measurements)
    output.complain("warning", [each.error for each in measurements if each.error])


def calibrate(
    budget: Annotated[float, Option(metavar="MINUTES", help="For measuring and training together.")] = 15,
    threads: Annotated[list[str] | None, Option(metavar="N[,N...]", help="One and all by default.")] = None,
    like: Annotated[
        list[Path] | None, Option(metavar="MODEL...", help="Also sample around these models.")
    ] = None,
    more: Annotated[list[Path] | None, Argument(hidden=True, metavar="")] = None,
    shape: Shapes = None,
    dim: Dims = None,
    value: Values = None,
    json: Json = False,
) -> None:
    """Time operators on this machine, and train its own predictor. Each call adds to the last."""
    if more and not like:
        raise InputError("To sample around models of your own, put --like before them.")
    version = onnx_eta.calibrate(
        budget_minutes=budget,
        threads=thread_counts(threads),
        like=(like or []) + (more or []),
        **bindings(shape, dim, value),
    )
    output.print_json(version) if json else output.print_versions([version])


def evaluate(
    path: Annotated[str, Argument(help=_RUNS)],
    predictions: Annotated[Path | None, Option(metavar="FILE", help="Write a CSV row for each run.")] = None,
    json: Json = False,
) -> None:
    """Score the champion on runs, without storing them."""
    (output.print_json if json else output.print_evaluation)(onnx_eta.evaluate(path, predictions=predictions))


def models(context: Context, machine: _Machine = None, json: Json = False) -> None:
    """List the registered versions and their figures."""
    if context.invoked_subcommand:
        context.obj = machine
        return
    versions = onnx_eta.models(machine=machine)
    if json:
        output.print_json(versions)
    elif versions:
        output.print_versions(versions)
    else:
        print("No version is registered yet. Train one with `onnx-eta run`.")


def promote(context: Context, version: int, machine: _Machine = None) -> None:
    """Make a registered version the champion."""
    onnx_eta.promote(version, machine=machine or context.obj)
    print(f"Version {version} is the champion.")


def export(context: Context, file: Path, machine: _Machine = None) -> None:
    """Copy the champion, which is one ONNX file."""
    print(f"Wrote {onnx_eta.export_model(file, machine=machine or context.obj)}.")
