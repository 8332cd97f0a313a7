"""The anchors in a home. They repeat a little of the run store, which the base install can't read."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from onnx_eta.errors import InputError
from onnx_eta.features.sources.digests import file_digest
from onnx_eta.home import Home, written_atomically

_CURRENT, _RETIRED = ".json", ".retired"


@dataclass(frozen=True)
class Anchor:
    id: str
    """That of its measurement in the run store."""
    digest: str
    measured_at: str
    machine_kind: str
    microarchitecture: str | None
    onnxruntime: str
    threads: int
    variant: str
    shapes: dict[str, list[int]]
    values: dict[str, float]
    min_ms: float
    average_ms: float


class AnchorStore:
    """A folder for each size of file, so that only a model which may have been measured is read whole."""

    def __init__(self, home: Home) -> None:
        self._folder = home.root / "anchors"

    def add(self, model: Path, anchor: Anchor) -> None:
        with written_atomically(self._folder / str(model.stat().st_size) / f"{anchor.id}{_CURRENT}") as draft:
            draft.write_text(json.dumps(asdict(anchor)))

    def of(self, model: Path) -> list[Anchor]:
        """Newest first."""
        anchors = list(map(_read, self._folder.glob(f"{model.stat().st_size}/*{_CURRENT}")))
        digest = file_digest(model) if anchors else None
        return sorted((each for each in anchors if each.digest == digest), key=lambda a: a.measured_at)[::-1]

    def mark(self, ids: Iterable[str], *, retired: bool) -> None:
        chosen = set(ids)
        for file in [each for each in self._folder.glob("*/*") if each.stem in chosen]:
            file.replace(file.with_suffix(_RETIRED if retired else _CURRENT))


def _read(file: Path) -> Anchor:
    try:
        fields = json.loads(file.read_bytes())
        return Anchor(**{name: fields[name] for name in Anchor.__dataclass_fields__})
    except (ValueError, LookupError, TypeError):
        raise InputError(f"{file} is damaged. Remove it; the run store still has that measurement.") from None
