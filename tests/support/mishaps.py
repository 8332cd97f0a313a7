"""Run commands in forks of a process that has the libraries loaded, and kill them where they write."""

import multiprocessing
import os
import resource
import signal
import sys
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["preloaded"])  # it is on the PYTHONPATH of every child
_CHANGES = {"os.mkdir", "os.rename", "os.remove", "os.rmdir"}


@dataclass(frozen=True)
class Outcome:
    status: int
    stdout: str
    stderr: str
    moments: int
    """How many it came to: one before each change to the home, and one at its end."""

    @property
    def was_killed(self):
        return self.status == -signal.SIGKILL


def start(*arguments, kill_at=None, largest_file=None, home=None):
    """Gives a function that waits for the `Outcome`."""
    scratch, moments = tempfile.TemporaryDirectory(), _FORKS.RawValue("i")
    environment = os.environ | ({"ONNX_ETA_HOME": str(home)} if home else {})
    command = ["onnx-eta", *map(str, arguments)]
    process = _FORKS.Process(
        target=_run, args=(command, environment, scratch.name, moments, kill_at, largest_file)
    )
    process.start()

    def outcome():
        process.join(900)
        process.kill()
        with scratch:
            printed = [Path(scratch.name, name).read_text() for name in ("1", "2")]
        assert process.exitcode is not None, f"{command} hangs after {printed}"
        return Outcome(process.exitcode, *printed, moments.value)

    return outcome


def run(*arguments, **mishap):
    return start(*arguments, **mishap)()


def succeed(*arguments, **settings):
    outcome = run(*arguments, **settings)
    assert outcome.status == 0, outcome.stderr
    return outcome


def _run(command, environment, scratch, moments, kill_at, largest_file):
    from sqlalchemy import Engine, event

    from onnx_eta.cli.main import main

    def moment(*_):
        moments.value += 1
        if moments.value == kill_at:
            os.kill(os.getpid(), signal.SIGKILL)
            threading.Event().wait()

    def on_file(name, arguments):
        writes = name in _CHANGES or (name == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR))
        if writes and str(arguments[0]).startswith(environment["ONNX_ETA_HOME"]):
            moment()

    def on_statement(connection, cursor, statement, *_):
        if not statement.lstrip().upper().startswith(("SELECT", "PRAGMA")):
            moment()

    os.environ.clear()
    os.environ.update(environment)
    for stream in (1, 2):
        os.dup2(os.open(f"{scratch}/{stream}", os.O_WRONLY | os.O_CREAT), stream)
    if largest_file:
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    sys.addaudithook(on_file)
    event.listen(Engine, "before_cursor_execute", on_statement)
    event.listen(Engine, "commit", moment)
    sys.argv = command
    try:
        main()
    finally:
        moment()
