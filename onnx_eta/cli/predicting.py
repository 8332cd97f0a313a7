"""The `predict` command."""

from dataclasses import replace
from typing import Annotated, Any

from typer import Exit, Option

import onnx_eta
from onnx_eta.cli import output
from onnx_eta.cli.options import (
    Dims,
    Json,
    Models,
    Shapes,
    Values,
    Variants,
    bindings,
    comma_separated,
    thread_counts,
)
from onnx_eta.errors import InputError
from onnx_eta.features.hardware import SpecSheet
from onnx_eta.features.machines import find_machine
from onnx_eta.features.profile_store import LOCAL


def _spec(help: str) -> Any:
    return Option(help=f"Spec sheet: {help}")


def predict(
    models: Models,
    machine: Annotated[
        list[str] | None,
        Option(help="local (the default), a profile's name, xeon_plat, epyc or xeon. Repeatable."),
    ] = None,
    threads: Annotated[list[str] | None, Option(metavar="N[,N...]", help="Intra-op threads.")] = None,
    variant: Variants = None,
    shape: Shapes = None,
    dim: Dims = None,
    value: Values = None,
    server: Annotated[
        str | None, Option(metavar="URL", help="Ask a served predictor. Only features are sent.")
    ] = None,
    method: Annotated[
        str, Option(help="calibrated, catalog, or auto: the first where there is one.")
    ] = "auto",
    breakdown: Annotated[bool, Option("--breakdown", help="Show where the time goes.")] = False,
    top: Annotated[int, Option(min=0, help="How many of the heaviest layers to show.")] = 10,
    json: Json = False,
    cpu_provider: Annotated[str | None, _spec("The vendor, such as intel or amd.")] = None,
    l1d_cache_kb: Annotated[float | None, _spec("Per core.")] = None,
    l1i_cache_kb: Annotated[float | None, _spec("Per core.")] = None,
    l2_cache_kb: Annotated[float | None, _spec("Per core.")] = None,
    base_clock_mhz: Annotated[float | None, _spec("Not the turbo clock.")] = None,
    num_cores: Annotated[int | None, _spec("The number of threads, as --threads.")] = None,
    memory_bandwidth_gbs: Annotated[float | None, _spec("Per socket.")] = None,
    memory_mb: Annotated[float | None, _spec("What the job may use.")] = None,
) -> None:
    """Predict how long one inference takes, without running the model."""
    counts = thread_counts(threads)
    if num_cores is not None and counts and counts != [num_cores]:
        raise InputError("--num-cores and --threads both set the thread count, and they differ. Give one.")
    counts = counts or ([] if num_cores is None else [num_cores])
    sheet = {
        "cpu_provider": cpu_provider,
        "l1d_cache_kb": l1d_cache_kb,
        "l1i_cache_kb": l1i_cache_kb,
        "l2_cache_kb": l2_cache_kb,
        "base_clock_mhz": base_clock_mhz,
        "memory_bandwidth_gbs": memory_bandwidth_gbs,
        "memory_mb": memory_mb,
    }
    machines, sizes = _machines(machine or [], sheet, counts), bindings(shape, dim, value)

    predictions, errors = [], []
    for model in models:
        try:
            predictions += onnx_eta.predict(
                model,
                machine=machines,
                threads=counts,
                variant=comma_separated(variant) or "enable_all",
                server=server,
                method=method.lower(),
                breakdown=breakdown,
                **sizes,
            )
        except InputError as error:  # one bad file must not cost the others their results
            errors.append(str(error))
    if predictions:
        (output.print_json if json else output.print_predictions)(predictions)
        if breakdown and not json:
            output.print_breakdowns(predictions, top)
        output.print_warnings(predictions)
    if errors:
        output.complain("error", errors)
        raise Exit(2)


def _machines(names: list[str], sheet: dict[str, Any], counts: list[int]) -> list[str | SpecSheet]:
    given = {column: value for column, value in sheet.items() if value is not None}
    if not given:
        return [*names] or [LOCAL]
    if len(names) > 1:
        raise InputError("The spec-sheet flags describe one machine. Give at most one --machine with them.")
    if names:
        return [replace(find_machine(names[0]).spec, **given)]
    if missing := [column for column in sheet if column not in given] + ([] if counts else ["num_cores"]):
        flags = ", ".join("--" + column.replace("_", "-") for column in missing)
        raise InputError(f"The spec sheet lacks {flags}. Add what is missing, or take it from a --machine.")
    return [SpecSheet(num_cores=counts[0], **given)]
