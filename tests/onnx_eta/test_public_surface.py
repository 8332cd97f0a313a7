"""What programs may rely on: names, arguments, flags, and the fields that are the JSON's keys. Also the
kernels, and the names that stored models and homes hold.

Each is a line of public_surface.txt. A release only adds lines.
"""

import dataclasses
import inspect
import pkgutil
import typing
from pathlib import Path

import typer

import onnx_eta
from onnx_eta import kernels
from onnx_eta.cli.main import application
from onnx_eta.collection.timing.inputs.feeds import Feed
from onnx_eta.columns import ESTIMATES, NUMERIC_INPUTS, PROBE_COLUMNS, TEXT_INPUTS, UNFAMILIARITY_FLAGS
from onnx_eta.inference.catalog.exported import ORIGIN
from onnx_eta.kernels.building import cpu_operators
from onnx_eta.orchestration.definitions import defs

# Each registered version holds a copy of a file that imports some of these, and dagster.yaml names others.
NAMED_IN_HOMES = [
    "onnx_eta.orchestration.definitions.defs",
    "onnx_eta.orchestration.supervision.TrainerByDefault",
    "onnx_eta.orchestration.supervision.WatchedLauncher",
    "onnx_eta.registry.calibrated.CalibratedFile",
    "onnx_eta.registry.exported.ExportedPredictor",
    "onnx_eta.registry.footprint.FootprintFile",
    "onnx_eta.registry.requests.checked_rows",
]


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


def kernel_api(module):
    """With the schemas of the PyTorch operators that have a public function's name."""
    for name in module.__all__:
        yield (dotted := f"{module.__name__.removeprefix('onnx_eta.')}.{name}")
        if inspect.ismodule(public := getattr(module, name)):
            yield from kernel_api(public)
        elif inspect.isfunction(public):
            yield from arguments(dotted, public)
        else:
            yield from (f"{dotted}[{position}: {field}]" for position, field in enumerate(public._fields))
        if operator := getattr(cpu_operators(), name, None):
            yield f"torch.ops {operator.default._schema}"


def held_by_homes():
    yield from (f"stored name {name}" for name in NAMED_IN_HOMES if pkgutil.resolve_name(name))
    yield from (f"stored job {job.name}" for job in defs.jobs)
    if defs.resolve_assets_def("registered_version"):
        yield "stored asset registered_version"
    # A measurement's key is a digest of these, and an interrupted collection resumes by it.
    yield from (f"stored key {each!r}" for each in (onnx_eta.MeasureOptions(), Feed("float32", (1, 8), 0, 1)))


def surface():
    served = [f"request {name}" for name in (*NUMERIC_INPUTS, *PROBE_COLUMNS, *TEXT_INPUTS)]
    served += [f"answer {name}" for name in (*ESTIMATES, *UNFAMILIARITY_FLAGS, *ORIGIN)]
    commands = flags("onnx-eta", typer.main.get_command(application()))
    return {*python_api(), *commands, *served, *kernel_api(kernels), *held_by_homes()}


def test_nothing_public_is_gone_and_nothing_is_public_by_accident():
    pinned = set(Path(__file__).with_name("public_surface.txt").read_text().splitlines())
    assert sorted(pinned - surface()) == [], "programs that use these would break"
    assert sorted(surface() - pinned) == [], "add these to public_surface.txt, or make them private"
