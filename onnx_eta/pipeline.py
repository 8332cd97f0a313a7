"""Import runs, train, and manage the registered versions. Each function loads the pipeline extra itself."""

import logging
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from onnx_eta.collection import published as published_runs
from onnx_eta.collection.import_report import ImportReport
from onnx_eta.errors import InputError, NoChampionError, require_pipeline_extra
from onnx_eta.features.hardware import PUBLISHED_CREDIT
from onnx_eta.home import Home
from onnx_eta.registry.model_version import ModelVersion

if TYPE_CHECKING:
    from onnx_eta.registry.versions import Registry

log = logging.getLogger(__name__)


def import_runs(path: str | Path | None = None, *, published: bool = False) -> ImportReport:
    """Add the runs in a folder, an archive or a flat table to the store, or else the published ones.

    Those are read from `ONNX_ETA_PUBLISHED` if it is set, and are otherwise downloaded.
    """
    if published == (path is not None):
        raise InputError("Give either a PATH to import, or --published.")
    require_pipeline_extra()
    from onnx_eta.collection.importing import import_into
    from onnx_eta.collection.store import RunStore

    if path is None:
        log.info(PUBLISHED_CREDIT)
        path = published_runs.location()
    return import_into(RunStore(Home.current()), path)


def train() -> ModelVersion:
    """Train on whatever the run store holds, and make the result the champion."""
    require_pipeline_extra()
    log.info("Building the feature tables")
    from onnx_eta.orchestration.launching import launch

    trained = launch("train", Home.current()).output_for_node("registered_version")
    return next(version for version in models() if version.version == trained)


def models() -> list[ModelVersion]:
    """The registered versions of the catalog predictor, oldest first."""
    return _registry().versions()


def promote(version: int) -> None:
    """Make a registered version the champion."""
    _registry().promote(version)


def export_model(file: str | Path) -> Path:
    """Copy the champion, which is one self-contained ONNX file."""
    champion = Home.current().champion
    if not champion.exists():
        raise NoChampionError
    return Path(shutil.copyfile(champion, file))


def _registry() -> "Registry":
    require_pipeline_extra()
    from onnx_eta.registry.versions import Registry

    return Registry(Home.current())
