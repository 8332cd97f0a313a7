"""The command that times models. Most of its flags are made from `MeasureOptions`."""

import inspect
from dataclasses import Field, fields
from pathlib import Path
from typing import Annotated, Any, get_origin

from typer import Exit, Option

import onnx_eta
from onnx_eta.cli import output
from onnx_eta.cli.options import (
    AudioSeconds,
    Batches,
    DimLists,
    Json,
    ModelsToRun,
    NewTokens,
    PromptTokens,
    SampleRate,
    ShapeLists,
    ValueLists,
    Variants,
    assignments,
    comma_separated,
    lengths,
    swept_bindings,
    thread_counts,
)
from onnx_eta.collection.timing.options import MeasureOptions


def measure(
    models: ModelsToRun,
    threads: Annotated[
        list[str] | None, Option(metavar="N[,N...]", help="Intra-op threads; several are compared.")
    ] = None,
    variant: Variants = None,
    shape: ShapeLists = None,
    dim: DimLists = None,
    value: ValueLists = None,
    batch: Batches = None,
    prompt_tokens: PromptTokens = None,
    new_tokens: NewTokens = None,
    audio_seconds: AudioSeconds = None,
    sample_rate: SampleRate = None,
    inputs: Annotated[Path | None, Option(metavar="FILE.npz", help="Real inputs, by name.")] = None,
    save_sizes: Annotated[
        Path | None,
        Option(metavar="FILE.json", help="Write the sizes that the data decided, for `predict --sizes`."),
    ] = None,
    save: Annotated[
        bool, Option("--save", help="Store the results, so that `train` learns from them.")
    ] = False,
    json: Json = False,
    **options: Any,
) -> None:
    """Run models on this machine, and time them."""
    options["fallback"] = comma_separated(options["fallback"]) or MeasureOptions().fallback
    entries = options["session_entries"]
    options["session_entries"] = assignments(
        "--session-entry", entries, str, "session.set_denormal_as_zero=1"
    )
    measurements = onnx_eta.measure(
        models,
        threads=thread_counts(threads, least=0),
        variant=comma_separated(variant),
        inputs=inputs,
        options=MeasureOptions(**options),
        save=save,
        save_sizes=save_sizes,
        **lengths(prompt_tokens, new_tokens, audio_seconds, sample_rate),
        **swept_bindings(shape, dim, value, batch),
    )
    (output.print_json if json else output.print_measurements)(measurements)
    output.print_warnings(measurements)
    if errors := [each.error for each in measurements if each.error]:
        output.complain("error", errors)
        raise Exit(2)


def _flag(option: "Field[Any]") -> inspect.Parameter:
    is_repeated = get_origin(option.type) in (list, dict)
    names = ["--session-entry"] if option.name == "session_entries" else []
    flag = Option(*names, help=option.metadata["help"])
    return inspect.Parameter(
        option.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None if is_repeated else option.default,
        annotation=Annotated[list[str] | None if is_repeated else option.type, flag],
    )


def _with_flags(signature: inspect.Signature) -> inspect.Signature:
    own = {name: each for name, each in signature.parameters.items() if each.kind != each.VAR_KEYWORD}
    made = [_flag(option) for option in fields(MeasureOptions) if option.name not in own]
    return signature.replace(parameters=[*own.values(), *made])


measure.__signature__ = _with_flags(inspect.signature(measure))  # type: ignore[attr-defined]
