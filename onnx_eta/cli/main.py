"""The commands, and the exit statuses."""

import logging
import signal
import sys

from typer import Typer

from onnx_eta.cli import inspecting, measuring, output, predicting, profiling, serving, training
from onnx_eta.errors import OnnxEtaError
from onnx_eta.reporting.terminal import plain

app = Typer(
    help="How long will this ONNX model take on that machine?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # the boxed help cuts long flags short
)
app.command()(predicting.predict)
app.command()(inspecting.inspect)
app.command()(inspecting.coverage)
app.command()(measuring.measure)
app.command()(training.run)
app.command()(training.calibrate)
app.command("import")(training.import_runs)
app.command()(training.train)
app.command()(training.evaluate)
app.command()(serving.serve)
app.command()(serving.ui)

machine = Typer(callback=profiling.machine, invoke_without_command=True)
machine.command("list")(profiling.list_machines)
machine.command()(profiling.export)
machine.command()(profiling.add)
app.add_typer(machine, name="machine")

models = Typer(callback=training.models, invoke_without_command=True)
models.command()(training.promote)
models.command()(training.export)
app.add_typer(models, name="models")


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
        app()
    except OnnxEtaError as error:
        output.complain("error", [str(error)])
        sys.exit(2)
    except OSError as error:
        output.complain("error", [f"{error}. Check the path, its permissions and the free space."])
        sys.exit(2)
