"""Folders into which people drop models and runs.

A file stays where it was dropped until what it holds is stored, and storing it twice adds nothing. So work
that is interrupted at any moment can be done again. A file is taken once it has been quiet for a while. If
it was only half copied then, it changes after it was moved out, and is taken back.
"""

import errno
import glob
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from pathlib import Path
from typing import Literal

import psutil

from onnx_eta.collection.importers.archives import is_archive
from onnx_eta.collection.store.runs import short_digest
from onnx_eta.errors import InputError
from onnx_eta.features.graph.protos import external_locations
from onnx_eta.features.graph.reading.loading import load_model
from onnx_eta.home import Home
from onnx_eta.settings import AutomationSettings

Subfolder = Literal["models", "runs"]
SUBFOLDERS: tuple[Subfolder, ...] = ("models", "runs")

_REASON = ".reason.txt"
_STAMP = "%Y-%m-%dT%H%M%S.%fZ"
_TAKEN_BACK_WITHIN = timedelta(days=7)
_DOWNLOADING = (".part", ".partial", ".filepart", ".tmp", ".temp", ".crdownload", ".aria2")
_MAY_GROW = "it may not be whole"


@dataclass(frozen=True)
class Arrival:
    """A file or a folder in the inbox, as it was when it was listed."""

    subfolder: Subfolder
    name: str
    """Its path in the subfolder."""
    path: Path
    data: tuple[Path, ...]
    """A model's external data."""
    state: tuple[int, int]
    """When it last changed, in nanoseconds, and its bytes."""
    waits: str
    """Why, if it is not ready."""

    @property
    def key(self) -> str:
        """A name for it, which is another as soon as it changes or is dropped again."""
        return short_digest(repr((self.name, self.state)))


class Inbox:
    def __init__(self, home: Home, settings: AutomationSettings) -> None:
        self.root = Path(settings.inbox or home.root / "inbox").expanduser().resolve()
        self._quiet, self._patience = settings.inbox_quiet_seconds, settings.inbox_patience_seconds

    def ready(self, subfolder: Subfolder) -> list[Arrival]:
        (self.root / subfolder).mkdir(parents=True, exist_ok=True)
        self._take_back(subfolder)
        return [each for each in self.arrivals(subfolder) if not each.waits]

    def arrivals(self, subfolder: Subfolder) -> list[Arrival]:
        found = list(self._models() if subfolder == "models" else self._runs())
        writing = _open_for_writing() if found else set()
        arrivals = []
        for path, data, doubt in found:
            with suppress(FileNotFoundError):  # renamed since it was listed
                name, state = str(path.relative_to(self.root / subfolder)), _state([path, *data])
                waits = self._why_waiting([path, *data], time.time() - state[0] / 1e9, doubt, writing)
                arrivals.append(Arrival(subfolder, name, path, data, state, waits))
        return arrivals

    def move_out(self, arrival: Arrival, reason: str = "") -> None:
        """Move it to `done`, or with a reason to `set-aside`. Data that another model needs is copied."""
        others = self._models() if arrival.data else ()
        shared = {file for path, data, _ in others if path != arrival.path for file in data}
        destination = self.root / ("set-aside" if reason else "done")
        folder = destination / f"{datetime.now(UTC):{_STAMP}}-{arrival.subfolder}"
        folder.mkdir(parents=True)
        if reason:
            note = folder / f"{arrival.path.name[:50]}{_REASON}"
            note.write_text(reason + "\n", "utf-8", "backslashreplace")
        try:
            _move(arrival.path, folder / arrival.path.name)
        except PermissionError:
            if not os.path.lexists(folder / arrival.path.name):
                shutil.rmtree(folder)
            raise InputError(f"{arrival.path} can't be moved. Let this user write to its folder.") from None
        for file in arrival.data:
            target = folder / file.relative_to(arrival.path.parent)
            target.parent.mkdir(parents=True, exist_ok=True)
            (shutil.copy2 if file in shared else _move)(file, target)
        folder.touch()  # what changes after this moment is taken back

    def set_aside(self) -> dict[Path, str]:
        """Return the files that were set aside, with the reasons, oldest first."""
        return {
            file: note.read_text("utf-8", "replace").strip()
            for note in sorted(self.root.glob(f"set-aside/*/*{_REASON}"))
            for file in sorted(note.parent.glob(glob.escape(note.name.removesuffix(_REASON)) + "*"))
            if file != note and file.name[:50] + _REASON == note.name
        }

    def _why_waiting(self, parts: list[Path], unchanged: float, doubt: str, writing: set[Path]) -> str:
        if any(file.is_relative_to(part) for file in writing for part in parts):
            return "a program has it open for writing"
        if doubt and unchanged < self._patience:
            return f"{doubt}; it is taken once it has not changed for {self._patience:g} s"
        return f"it changed in the last {self._quiet:g} s" if unchanged < self._quiet else ""

    def _listed(self, subfolder: Subfolder, pattern: str) -> list[Path]:
        """List all but what has a temporary name, or holds the place of a download that has one."""
        paths = set((self.root / subfolder).glob(pattern))
        return sorted(
            path
            for path in paths
            if not any(map(_is_temporary, path.relative_to(self.root / subfolder).parts))
            and paths.isdisjoint(Path(f"{path}{ending}") for ending in _DOWNLOADING)
        )

    def _runs(self) -> Iterator[tuple[Path, tuple[Path, ...], str]]:
        for path in self._listed("runs", "*"):
            yield path, (), _MAY_GROW if path.is_dir() or _ends_within_a_row(path) else ""

    def _models(self) -> Iterator[tuple[Path, tuple[Path, ...], str]]:
        """Yield each model with its data, then the files of no model, each with any cause to wait longer."""
        files = [path for path in self._listed("models", "**/*") if not path.is_dir()]
        unclaimed = {path for path in files if not is_model(path)}
        for path in filter(is_model, files):
            named: set[Path] = set()
            with suppress(Exception):  # no file may stop the sensor, and its job will give the reason
                named = _external_files(path, _state([path])) if path.is_file() else set()
            data = [file for file in files if file in named - {path} and file.is_relative_to(path.parent)]
            unclaimed -= set(data)
            yield path, tuple(data), "" if all(map(os.path.isfile, named)) else _MAY_GROW
        for path in sorted(unclaimed):
            yield path, (), "no model names it as its data"

    def _take_back(self, subfolder: Subfolder) -> None:
        """Take back what has changed since it was moved out, as by a stalled copy from another host."""
        oldest = f"{datetime.now(UTC) - _TAKEN_BACK_WITHIN:{_STAMP}}"
        for folder in self.root.glob(f"*/*Z-{subfolder}"):
            if folder.name < oldest or folder.parent.name in SUBFOLDERS:
                continue
            with suppress(FileNotFoundError):
                entries = [path for path in folder.iterdir() if not path.name.endswith(_REASON)]
                is_free = not any((self.root / subfolder / path.name).exists() for path in entries)
                if is_free and max(map(_written_at, entries), default=0) > folder.stat().st_mtime_ns:
                    for path in entries:
                        _move(path, self.root / subfolder / path.name)
                    shutil.rmtree(folder)


def is_model(path: Path) -> bool:
    return path.suffix.lower() == ".onnx"


def _is_temporary(name: str) -> bool:
    return name.startswith(".") or name.lower().endswith((*_DOWNLOADING, "~"))


def _open_for_writing() -> set[Path]:
    """Find the files that this host's processes are writing. Only Linux tells how a file was opened."""
    files = (file for each in psutil.process_iter(["open_files"]) for file in each.info["open_files"] or [])
    return {Path(file.path) for file in files if getattr(file, "mode", "r") != "r"}


def _ends_within_a_row(path: Path) -> bool:
    """Tell whether a CSV file lacks its last line break. A number that is cut short would be stored."""
    if path.is_file() and not is_archive(path):
        with suppress(OSError), path.open("rb") as file:
            file.seek(-4, os.SEEK_END)
            # UTF-16 ends its lines with a zero byte.
            return not file.read().removesuffix(b"\0").endswith((b"\n", b"\r", b"PAR1"))
    return False


@lru_cache(2**14)
def _external_files(model: Path, state: object) -> set[Path]:
    """Find the files of a model's external data. It is read again only when its `state` has changed."""
    locations = external_locations(load_model(model).graph)
    return {Path(os.path.normpath(model.parent / each)) for each in locations}


def _move(path: Path, target: Path) -> None:
    """Rename, or move to another disk. `shutil.move` would copy at every tick what it may not rename."""
    try:
        path.rename(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        shutil.move(path, target)


def _state(paths: list[Path]) -> tuple[int, int]:
    """Return the last change of status, since a copy may keep its modification time, and the bytes."""
    found = [each.lstat() for path in paths for each in (path, *(path.rglob("*") if path.is_dir() else ()))]
    return max(each.st_ctime_ns for each in found), sum(each.st_size for each in found)


def _written_at(path: Path) -> int:
    """Return the last change of status, unless the moving of another hard link may have caused that."""
    found = path.lstat()
    return found.st_ctime_ns if found.st_nlink == 1 else min(found.st_mtime_ns, found.st_ctime_ns)
