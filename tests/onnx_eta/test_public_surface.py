"""What programs may rely on: names, arguments, flags, and the fields that are the JSON's keys.

Each is a line of public_surface.txt. A release only adds lines.
"""

import dataclasses
import inspect
import typing
from pathlib import Path

import typer

import onnx_eta
from onnx_eta.cli.main import application
from onnx_eta.features.columns import DOUBTS, ESTIMATES, NUMERIC_INPUTS, PROBE_COLUMNS, TEXT_INPUTS
from onnx_eta.registry.exported import ORIGIN


def arguments(name, function):
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        place = "" if each.kind in (each.KEYWORD_ONLY, each.VAR_KEYWORD) else f"{position}: "
        default = "" if each.default is each.empty else f"={each.default!r}"
        is_unpacked = each.kind == each.VAR_KEYWORD
        for argument in typing.get_args(each.annotation)[0].__annotations__ if is_unpacked else [each.name]:
            yield f"{name}({place}{argument}{default})"


def keys(name, result):
    """With those of the results within it."""
    for each in dataclasses.fields(result):
        yield f"{name}.{each.name}"
        for part in (each.type, *getattr(each.type, "__args__", ())):
            if dataclasses.is_dataclass(part) and part.__name__ not in onnx_eta.__all__:
                yield from keys(f"{name}.{each.name}", part)


def python_api():
    for name in onnx_eta.__all__:
        yield name
        if inspect.isfunction(public := getattr(onnx_eta, name)):
            yield from arguments(name, public)
            continue
        yield from (f"{name}.{each}" for each in vars(public) if not each.startswith("_"))
        if dataclasses.is_dataclass(public):
            yield from keys(name, public)


def flags(words, command):
    yield words
    for each in command.params:
        yield from (f"{words} {flag}" for flag in (*each.opts, *each.secondary_opts) if flag.startswith("-"))
    for name, within in getattr(command, "commands", {}).items():
        yield from flags(f"{words} {name}", within)


def surface():
    served = [f"request {name}" for name in (*NUMERIC_INPUTS, *PROBE_COLUMNS, *TEXT_INPUTS)]
    served += [f"answer {name}" for name in (*ESTIMATES, *DOUBTS, *ORIGIN)]
    return {*python_api(), *flags("onnx-eta", typer.main.get_command(application())), *served}


def test_nothing_public_is_gone_and_nothing_is_public_by_accident():
    pinned = set(Path(__file__).with_name("public_surface.txt").read_text().splitlines())
    assert sorted(pinned - surface()) == [], "programs that use these would break"
    assert sorted(surface() - pinned) == [], "add these to public_surface.txt, or make them private"
