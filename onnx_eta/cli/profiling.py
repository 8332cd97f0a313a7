"""The commands about machine profiles."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option, Typer

import onnx_eta
from onnx_eta.cli import output
from onnx_eta.cli.options import Dims, Json, Shapes
from onnx_eta.cli.parsing import bindings
from onnx_eta.inference.sequences import counted
from onnx_eta.reporting.profiles import describe_profile, list_known_machines, list_profiles
from onnx_eta.reporting.terminal import plain

_Name = Annotated[str | None, Option(help="What --machine will call it. The default is its host name.")]

commands = Typer()


@commands.callback(invoke_without_command=True)
def machine(context: Context, name: _Name = None, json: Json = False) -> None:
    """Profile this machine, or list, export and add machines.

    A profile holds a machine's CPU, caches and memory, and its measured peak arithmetic and bandwidth.
    """
    if context.invoked_subcommand:
        return
    profile = onnx_eta.profile_machine(name)
    output.show(profile, describe_profile(profile), json=json)
    output.complain("warning", profile.lacks)


@commands.command("list")
def list_machines(
    everything: Annotated[
        bool, Option("--all", help="Also the CPUs and cloud types that are known by name.")
    ] = False,
    json: Json = False,
) -> None:
    """List the machines that you have profiled or added."""
    if json:
        output.print_json(onnx_eta.known_machines() if everything else onnx_eta.machines())
    elif everything:
        print(list_known_machines(onnx_eta.known_machines()))
    else:
        profiles = onnx_eta.machines()
        print(list_profiles(profiles) if profiles else "There is no profile yet. Make one: onnx-eta machine")
        output.complain("note", ["CPUs and cloud types are known by name too: onnx-eta machine list --all"])


@commands.command()
def export(
    file: Annotated[Path, Argument(help="The JSON file to write.")],
    machine: Annotated[str, Option(help="A name from `machine list`.")] = "local",
) -> None:
    """Write a machine to a file, to predict for it elsewhere.

    The file has its profile, its times, and whatever `calibrate` made. `machine add` reads it.
    """
    profile = onnx_eta.export_machine(file, machine=machine)
    print(plain(f"Wrote {profile.name}. On another host: onnx-eta machine add {shlex.quote(str(file))}"))


@commands.command()
def add(
    files: Annotated[
        list[Path] | None, Argument(metavar="FILE...", help="Times, their models, or a machine's file.")
    ] = None,
    name: Annotated[
        str | None, Option(help="What --machine will call it. A machine's file has its host name.")
    ] = None,
    cpu: Annotated[
        str | None, Option(help="What a new machine is: raspberry-pi-5, or cortex-a76:cores=4.")
    ] = None,
    models: Annotated[Path | None, Option(metavar="DIR", help="The folder of the ONNX files.")] = None,
    threads: Annotated[int | None, Option(help="The times' threads, if a file lacks them.")] = None,
    shapes: Shapes = None,
    dims: Dims = None,
    price_per_hour: Annotated[float | None, Option(help="What an hour of the machine costs.")] = None,
    replace: Annotated[
        bool, Option("--replace", help="The machine has changed, so use only what these files hold.")
    ] = False,
) -> None:
    """Add a machine from times that you have of it, or from its exported file.

    Times improve the predictions for other models there. They may be a table of model,threads,average_ms,
    the output of `measure --json` or of onnxruntime_perf_test, or a trace of ONNX Runtime's profiler.
    Follow each of the last two with its model.
    """
    sizes = bindings(shapes, dims, None)
    profile = onnx_eta.add_machine(
        files or [],
        name=name,
        cpu=cpu,
        models=models,
        threads=threads,
        shapes=sizes["shapes"],
        dims=sizes["dims"],
        price_per_hour=price_per_hour,
        replace=replace,
    )
    used = sum(each.quality == "ok" for each in profile.timings)
    times = f", which has {counted(used, 'usable time')}" if profile.timings else ""
    print(f"Added {profile.name}{times}. Predict for it: onnx-eta predict MODEL --machine {profile.name}")
    output.complain("warning", profile.lacks)


@commands.command()
def price(
    name: Annotated[str, Argument(help="A name from `machine list`, or local.")],
    price_per_hour: Annotated[float, Argument(help="In one currency for all machines.")],
) -> None:
    """Set what an hour of a profiled machine costs."""
    profile = onnx_eta.price_machine(name, price_per_hour)
    print(plain(f"An hour of {profile.name} costs {price_per_hour:g}."))
