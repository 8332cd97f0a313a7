"""Batches of files in the home, or at the fsspec URL in `ONNX_ETA_STORE`. They are added and never changed.

Object stores have no locks and no atomic rename, so neither is used. Each batch has a folder of a name that
nobody else picks, and an `unfinished-` marker stands beside it for as long as it is being written.
"""

import re
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

import fsspec
from fsspec.implementations.local import LocalFileSystem

from onnx_eta.collection.store.runs import short_digest
from onnx_eta.errors import InputError
from onnx_eta.home import ABANDONED_AFTER_SECONDS, Home, flush

_MARK = "unfinished-"
_NAME = re.compile(r"[a-z]+-(\d{1,19})(-\w+)?")
_SECRETS = re.compile(r"://[^/:]*:(.+)@|\?(.+)")  # a URL's password, and its query


@dataclass(frozen=True)
class StoredBatch:
    folder: str
    name: str

    @property
    def stored_at(self) -> datetime:
        return datetime.fromtimestamp(int(self.name.split("-")[1]) // 10**9, UTC)

    @property
    def path(self) -> str:
        return f"{self.folder}/{self.name}"

    @property
    def marker(self) -> str:
        return f"{self.folder}/{_MARK}{self.name}"


class Storage:
    def __init__(self, home: Home) -> None:
        self._is_set, self._url = bool(home.store), home.store or str(home.root)
        self._written_mark = home.root / "stores" / short_digest(self.location)
        self._files: Any = None
        self._root = ""

    @property
    def location(self) -> str:
        """Its path or URL for people to read, so without a password."""
        return self._without_secrets(self._url)

    def names(self, folder: str) -> set[str]:
        with self._connected():
            return self._list(folder)

    def batches(self, folder: str, kind: str) -> list[StoredBatch]:
        """List the finished batches, oldest first."""
        with self._connected():
            # A listing takes time, and may miss a new marker yet meet its batch. The next one can't miss it.
            first, second = self._list(folder), self._list(folder)
        return [
            StoredBatch(folder, name)
            for name in sorted(first & second)
            if _NAME.fullmatch(name) and name.startswith(f"{kind}-") and _MARK + name not in second
        ]

    def read(self, batch: StoredBatch, file: str) -> bytes:
        """Read a batch's file. A missing one reads as an empty one, which is damaged too."""
        with self._connected(anew=False), suppress(FileNotFoundError):
            return bytes(self._files.cat_file(self._at(f"{batch.path}/{file}")))
        return b""

    def add(self, folder: str, kind: str, files: Mapping[str, bytes]) -> None:
        batch = StoredBatch(folder, f"{kind}-{time.time_ns()}-{uuid.uuid4().hex[:12]}")
        with self._connected():
            self._discard_abandoned(folder)
            try:
                self._write(batch.marker, b"")
                for name, content in files.items():
                    self._write(f"{batch.path}/{name}", content)
                self._flush(batch.path)
                self._files.info(self._at(batch.marker))  # gone, if another host took this for abandoned
            except BaseException:
                self._discard(batch)
                raise
            self._files.rm(self._at(batch.marker))
            self._flush(folder)
        if self._is_set:
            with suppress(OSError):  # the home may be read-only
                self._written_mark.parent.mkdir(parents=True, exist_ok=True)
                self._written_mark.touch()

    def _discard_abandoned(self, folder: str) -> None:
        for name in self._list(folder):
            if name.startswith(_MARK) and _NAME.fullmatch(name.removeprefix(_MARK)):
                batch = StoredBatch(folder, name.removeprefix(_MARK))
                if time.time() - batch.stored_at.timestamp() > ABANDONED_AFTER_SECONDS:
                    self._discard(batch)

    def _discard(self, batch: StoredBatch) -> None:
        """Remove a batch. The marker goes last, so it stays if the files do, and a later writer retries."""
        with suppress(Exception):
            if batch.name in self._list(batch.folder):
                self._files.rm(self._at(batch.path), recursive=True)
            self._files.rm(self._at(batch.marker))

    def _list(self, folder: str) -> set[str]:
        """List a folder. To `find`, `glob` and `exists`, an unreachable store would be an empty one."""
        self._files.invalidate_cache()
        if not (names := self._names_in(self._at(folder))) and self._is_set:
            with suppress(PermissionError):  # it is there, and we may list only a part of it
                self._require_present()
        return names or set()

    def _names_in(self, path: str) -> set[str] | None:
        try:
            return {PurePosixPath(each).name for each in self._files.ls(path, detail=False)}
        except FileNotFoundError:
            return None

    def _require_present(self) -> None:
        """Refuse a mistyped bucket or an unmounted disk, which a write would make a new store."""
        if self._names_in(self._root):
            return
        if self._written_mark.exists():
            raise InputError(
                f"The run store at {self.location} is empty or missing, though this home has stored runs in "
                f"it. Mount it or correct ONNX_ETA_STORE. To start it anew, delete {self._written_mark}."
            )
        is_folder = isinstance(self._files, LocalFileSystem)
        holder = str(PurePosixPath(self._root).parent) if is_folder else self._root.partition("/")[0]
        if holder and self._names_in(holder) is None:
            raise InputError(
                f"The run store at {self.location} would be in the {'folder' if is_folder else 'bucket'} "
                f"{holder}, which does not exist. Correct ONNX_ETA_STORE, or mount or make that first."
            )

    def _write(self, path: str, content: bytes) -> None:
        folder = str(PurePosixPath(path).parent)
        self._files.makedirs(self._at(folder), exist_ok=True)
        self._files.pipe_file(self._at(path), content)
        self._flush(path)
        self._flush(folder)

    def _flush(self, path: str) -> None:
        if isinstance(self._files, LocalFileSystem):
            flush(Path(self._at(path)))

    def _at(self, path: str) -> str:
        return f"{self._root.rstrip('/')}/{path}"

    @contextmanager
    def _connected(self, *, anew: bool = True) -> Iterator[None]:
        """Connect, by default anew, since a server may hang up while models are being timed."""
        try:
            if anew or self._files is None:
                self._files, self._root = self._connect()
            yield
        except InputError:
            raise
        except Exception as error:  # each driver has errors of its own
            setting = "ONNX_ETA_STORE" if self._is_set else "ONNX_ETA_HOME"
            cause = self._without_secrets(str(error)) or type(error).__name__
            raise InputError(
                f"The run store at {self.location} can't be used ({cause}). Check {setting}, and that what "
                "it points to can be reached, lets you in and has space. What was stored is kept."
            ) from None

    def _connect(self) -> tuple[Any, str]:
        if not self._is_set:
            return LocalFileSystem(), self._url  # a path, whatever characters it has
        drivers = []
        for protocol in re.findall(r"(?:^|::)([\w+.-]+)://", self._url):
            try:
                drivers.append(fsspec.get_filesystem_class(protocol))
            except (ImportError, ValueError) as error:
                raise InputError(
                    f"ONNX_ETA_STORE is {self.location}, and fsspec has no driver for {protocol}:// here "
                    f"({error}). Install the driver, or correct the setting."
                ) from None
        # The asynchronous ones speak HTTP: they reconnect by themselves, and are slow to set up.
        is_reusable = all(driver.async_impl for driver in drivers)
        files, root = fsspec.url_to_fs(self._url, skip_instance_cache=not is_reusable)
        return files, root

    def _without_secrets(self, text: str) -> str:
        for secret in filter(None, sum(_SECRETS.findall(self._url), ()) if "://" in self._url else ()):
            text = text.replace(secret, "***").replace(unquote(secret), "***")
        return text
