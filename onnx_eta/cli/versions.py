"""The commands about registered versions."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Context, Option, Typer

import onnx_eta
from onnx_eta.cli import output
from onnx_eta.cli.options import Json
from onnx_eta.registry.model_version import ModelVersion
from onnx_eta.reporting.terminal import table

_Machine = Annotated[str | None, Option(help="That machine's calibrated predictor, in place of the catalog.")]

commands = Typer()


@commands.callback(invoke_without_command=True)
def models(context: Context, machine: _Machine = None, json: Json = False) -> None:
    """List the registered versions and their figures."""
    if context.invoked_subcommand:
        context.obj = machine
        return
    versions = onnx_eta.models(machine=machine)
    if json:
        output.print_json(versions)
    elif versions:
        print_versions(versions)
    else:
        print("No version is registered yet. Train one with `onnx-eta run`.")


@commands.command()
def promote(context: Context, version: int, machine: _Machine = None) -> None:
    """Make a registered version the champion."""
    onnx_eta.promote(version, machine=machine or context.obj)
    print(f"Version {version} is the champion.")


@commands.command()
def export(context: Context, file: Path, machine: _Machine = None) -> None:
    """Copy the champion, which is one ONNX file."""
    print(f"Wrote {onnx_eta.export_model(file, machine=machine or context.obj)}.")


def print_versions(versions: Sequence[ModelVersion]) -> None:
    """A calibrated predictor learns `min_ms`, and is judged only on unseen networks."""
    is_catalog = "average_ms_known_within_10_percent" in versions[0].metrics
    target, splits = ("average_ms", ["unseen", "known"]) if is_catalog else ("min_ms", ["unseen"])
    rows = [
        [
            f"{each.version} champion" if each.champion else each.version,
            f"{each.created:%Y-%m-%d %H:%M} UTC",
            each.data_digest,
            each.winners[target],
            f"{each.rows:,}",
            *(f"{each.metrics[f'{target}_{split}_within_10_percent']:.1%}" for split in splits),
        ]
        for each in versions
    ]
    print(table(["version", "trained", "data", "winner", "rows", *splits], rows, text_columns=4))
    print(f"\n{', '.join(splits)}: {target} within 10%, on validation rows of such architectures.")
