"""The one folder that holds all state."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from onnx_eta.errors import InputError


@dataclass(frozen=True)
class Home:
    root: Path

    @classmethod
    def current(cls) -> "Home":
        """`ONNX_ETA_HOME`, or else the platform's folder for user data."""
        import platformdirs

        root = Path(os.environ.get("ONNX_ETA_HOME") or platformdirs.user_data_dir("onnx-eta"))
        root = root.expanduser().resolve()
        if root.is_file():
            raise InputError(f"ONNX_ETA_HOME is {root}, which is a file. Set it to a folder.")
        return cls(root)

    def folder(self, name: str) -> Path:
        """A folder of the home, made if it is missing."""
        path = self.root / name
        path.mkdir(parents=True, exist_ok=True)
        return path

    @property
    def champion(self) -> Path:
        return self.root / "champions" / "catalog.onnx"

    def calibrated(self, machine_kind: str) -> Path:
        return self.root / "champions" / f"calibrated-{machine_kind}.onnx"


@contextmanager
def written_atomically(destination: Path) -> Iterator[Path]:
    """Yield a path to write a file or folder at; it becomes `destination` only if the block ends well."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=".partial-", dir=destination.parent))
    try:
        draft = scratch / destination.name
        yield draft
        for file in filter(Path.is_file, scratch.rglob("*")):
            with file.open("rb+") as written:
                os.fsync(written.fileno())
        draft.replace(destination)
    finally:
        shutil.rmtree(scratch)
