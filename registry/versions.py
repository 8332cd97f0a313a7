"""The registered versions of a predictor, and which of them is the champion."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import mlflow.artifacts
from filelock import FileLock

from onnx_eta.errors import InputError, NoChampionError
from onnx_eta.features.columns import TARGETS
from onnx_eta.features.profiles import MachineProfile
from onnx_eta.home import Home, written_atomically
from onnx_eta.registry.connection import connect, tracking_uri
from onnx_eta.registry.exported import open_predictor
from onnx_eta.registry.model_version import ModelVersion

CATALOG = "onnx-eta-catalog"
CHAMPION = "champion"
PREDICTOR_FILE = "predictor.onnx"


class Registry:
    def __init__(self, home: Home, machine: MachineProfile | None = None) -> None:
        """Of a machine's calibrated predictor, or else of the catalog."""
        self._home, self._client = home, connect(home)
        self.name = f"onnx-eta-calibrated-{machine.name}" if machine else CATALOG
        self._champion = home.calibrated(machine.kind) if machine else home.champion

    def register(self, name: str, uri: str, run_id: str, tags: Mapping[str, str], description: str) -> int:
        if not self._client.search_registered_models(f"name = '{name}'"):
            self._client.create_registered_model(name)
        created = self._client.create_model_version(name, uri, run_id, dict(tags), description=description)
        return int(created.version)

    def _aliased(self) -> int | None:
        registered = self._client.search_registered_models(f"name = '{self.name}'")
        aliases = self._client.get_registered_model(self.name).aliases if registered else {}
        return int(aliases[CHAMPION]) if CHAMPION in aliases else None

    def champion_version(self) -> int:
        if (version := self._aliased()) is None:
            raise NoChampionError
        return version

    def versions(self) -> list[ModelVersion]:
        champion, versions = self._aliased(), []
        for found in self._client.search_model_versions(f"name = '{self.name}'", order_by=["version_number"]):
            run = self._client.get_run(str(found.run_id)).data
            versions.append(
                ModelVersion(
                    name=self.name,
                    version=int(found.version),
                    champion=int(found.version) == champion,
                    created=datetime.fromtimestamp(found.creation_timestamp // 1000, UTC),
                    rows=int(run.params["rows"]),
                    data_digest=run.params["data_digest"],
                    winners={target: run.params[f"{target}_winner"] for target in TARGETS},
                    metrics=dict(sorted(run.metrics.items())),
                )
            )
        return versions

    @contextmanager
    def file_of(self, version: int) -> Iterator[Path]:
        """A temporary copy of a version's ONNX file."""
        known = sorted(
            int(found.version) for found in self._client.search_model_versions(f"name = '{self.name}'")
        )
        if version not in known:
            remedy = (
                f"Choose from {', '.join(map(str, known))}." if known else "Train one with `onnx-eta train`."
            )
            raise InputError(f"{self.name} has no version {version}. {remedy}")
        location = self._client.get_model_version_download_uri(self.name, str(version))
        with tempfile.TemporaryDirectory() as folder:
            yield Path(
                mlflow.artifacts.download_artifacts(
                    f"{location}/artifacts/{PREDICTOR_FILE}",
                    dst_path=folder,
                    tracking_uri=tracking_uri(self._home),
                )
            )

    def promote(self, version: int) -> None:
        """Move the alias, and keep the file in the home, where a prediction finds it without MLflow."""
        with (
            FileLock(self._home.folder("champions") / ".lock"),
            self.file_of(version) as file,
            written_atomically(self._champion) as draft,
        ):
            open_predictor(file)  # a file that does not load must not replace one that does
            shutil.copyfile(file, draft)
            self._client.set_registered_model_alias(self.name, CHAMPION, str(version))
