"""Take the data files, and nothing else, out of a tar or zip archive."""

import lzma
import shutil
import stat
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
MOST_MEMBERS = 100_000
_LARGEST_HEADER_BYTES = 2**20
_EXTENDED_HEADERS = b"LKxgX"
_SUFFIXES = {".tar", ".tgz", ".gz", ".bz2", ".xz", ".zip"}


def is_archive(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES


def unpack(archive: Path, folder: Path, source: str) -> None:
    """Only plain files are ever made, so no link can lead out of the folder."""
    unpacked = 0
    try:
        for count, (name, size, content) in enumerate(_members(archive), 1):
            unpacked += size + len(name)
            if unpacked > LARGEST_UNPACKED_BYTES or count > MOST_MEMBERS:
                raise InputError(
                    f"{source} unpacks to over 4 GiB or {MOST_MEMBERS:,} files. Unpack it yourself and "
                    "import the folder."
                )
            member = PurePosixPath(name.replace("\\", "/"))
            if content and member.name in (COUNTS_FILE, *RUN_FILES):
                target = (folder / member).resolve()
                if not target.is_relative_to(folder.resolve()):
                    raise InputError(
                        f"{source} would write {name} outside its folder. Pack it with relative paths."
                    )
                target.parent.mkdir(parents=True, exist_ok=True)
                with target.open("wb") as file:
                    shutil.copyfileobj(content, file)
    except (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, BadGzipFile, lzma.LZMAError):
        raise InputError(
            f"{source} is empty, truncated, or not a tar or zip archive. Download or copy it again."
        ) from None
    except RuntimeError:  # zipfile's, for a password or a method that it lacks
        raise InputError(
            f"{source} is encrypted or packed in an unknown way. Unpack it yourself and import the folder."
        ) from None


class _BoundedHeader(tarfile.TarInfo):
    def _proc_member(self, tar: tarfile.TarFile) -> tarfile.TarInfo:
        """The hook for subclasses. tarfile would read a long name or a pax header of any size at once."""
        if self.type in _EXTENDED_HEADERS and not 0 <= self.size <= _LARGEST_HEADER_BYTES:
            raise tarfile.ReadError("header too large")
        member: tarfile.TarInfo = super()._proc_member(tar)  # type: ignore[misc]  # the stubs lack it
        return member


def _members(archive: Path) -> Iterator[tuple[str, int, IO[bytes] | None]]:
    """Neither library reads beyond the size that a member declares. What is not a file has no content."""
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            for entry in zipped.infolist():
                with zipped.open(entry) as content:
                    is_link = stat.S_ISLNK(entry.external_attr >> 16)
                    yield entry.filename, entry.file_size, None if is_link else content
    else:
        with tarfile.open(archive, tarinfo=_BoundedHeader) as tar:
            for member in tar:
                yield member.name, max(member.size, 0), tar.extractfile(member) if member.isfile() else None
            tar.fileobj.read(2**20)  # the checksum of a compressed archive comes after its last member
