"""The commands, and the exit statuses."""

import logging
import signal
import sys
from importlib import import_module

from typer import Typer

from onnx_eta.cli import output
from onnx_eta.errors import OnnxEtaError
from onnx_eta.reporting.terminal import plain

# Each is a function or a group of commands, in a module of this package.
_COMMANDS = {
    "predict": "predicting.predict",
    "report": "predicting.report",
    "inspect": "inspecting.inspect",
    "coverage": "inspecting.coverage",
    "measure": "measuring.measure",
    "run": "training.run",
    "calibrate": "training.calibrate",
    "import": "training.import_runs",
    "train": "training.train",
    "evaluate": "training.evaluate",
    "serve": "serving.serve",
    "ui": "serving.ui",
    "machine": "profiling.commands",
    "models": "versions.commands",
    "runs": "housekeeping.commands",
    "status": "health.status",
    "fleet": "fleets.fleet",
    "worker": "fleets.worker",
}


def application(only: str = "") -> Typer:
    """With `only` a command's name, the others are not loaded, so that it starts sooner."""
    app = Typer(
        callback=_about,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,  # the boxed help cuts long flags short
    )
    for name in [only] if only in _COMMANDS else _COMMANDS:
        module, attribute = _COMMANDS[name].split(".")
        command = getattr(import_module(f"onnx_eta.cli.{module}"), attribute)
        if isinstance(command, Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def _about() -> None:
    """How long will this ONNX model take on that machine?"""


class _Progress(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        minutes, seconds = divmod(int(record.relativeCreated / 1000), 60)
        for line in plain(record.getMessage()).splitlines():
            print(f"[{minutes}:{seconds:02}] {line}", file=sys.stderr)


def main() -> None:
    progress = logging.getLogger("onnx_eta")
    progress.setLevel(logging.INFO)
    progress.handlers, progress.propagate = [_Progress()], False
    # Being told to stop unwinds like Ctrl-C, so that servers and half-written files are cleaned up.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        application(*sys.argv[1:2])()
    except OnnxEtaError as error:
        output.complain("error", [str(error)])
        sys.exit(2)
    except OSError as error:
        output.complain("error", [f"{error}. Check the path, its permissions and the free space."])
        sys.exit(2)
