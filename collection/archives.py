"""Take the data files, and nothing else, out of a tar or zip archive."""

import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from gzip import BadGzipFile
from pathlib import Path, PurePosixPath
from typing import IO

from onnx_eta.collection.layout import COUNTS_FILE, RUN_FILES
from onnx_eta.errors import InputError

LARGEST_UNPACKED_BYTES = 4 * 2**30
_SUFFIXES = {".tar", ".tgz", ".gz", ".bz2", ".xz", ".zip"}


def is_archive(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES


def unpack(archive: Path, folder: Path, source: str) -> None:
    unpacked = 0
    try:
        for name, size, content in _members(archive):
            unpacked += size
            if unpacked > LARGEST_UNPACKED_BYTES:
                raise InputError(f"{source} unpacks to over 4 GiB. Unpack it yourself and import the folder.")
            member = PurePosixPath(name.replace("\\", "/"))
            if member.name in (COUNTS_FILE, *RUN_FILES):
                target = (folder / member).resolve()
                if not target.is_relative_to(folder.resolve()):
                    raise InputError(
                        f"{source} would write {name} outside its folder. Pack it with relative paths."
                    )
                target.parent.mkdir(parents=True, exist_ok=True)
                with target.open("wb") as file:
                    shutil.copyfileobj(content, file)
    except (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, BadGzipFile):
        raise InputError(
            f"{source} is empty, truncated, or not a tar or zip archive. Download or copy it again."
        ) from None


def _members(archive: Path) -> Iterator[tuple[str, int, IO[bytes]]]:
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            for entry in zipped.infolist():
                with zipped.open(entry) as content:
                    yield entry.filename, entry.file_size, content
    else:
        with tarfile.open(archive) as tar:
            for member in tar:
                if member.isfile() and (file := tar.extractfile(member)):
                    yield member.name, member.size, file
            tar.fileobj.read(2**20)  # the checksum of a compressed archive comes after its last member
