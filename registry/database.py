"""The home's own MLflow database."""

import sqlite3
from contextlib import closing
from pathlib import Path

from filelock import FileLock
from mlflow import MlflowClient

from onnx_eta.home import Home, written_atomically

ARTIFACTS = "mlflow-artifacts"
EXPERIMENT = "onnx-eta"
_LOCATIONS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
}


def own_database(home: Home) -> Path:
    """Made whole or not at all: MLflow can't open one that it was making when killed, or is making now."""
    path = home.folder(".") / "mlflow.db"
    if not path.exists():
        with FileLock(home.root / ".mlflow.lock"):
            if not path.exists():
                with written_atomically(path) as draft:
                    MlflowClient(f"sqlite:///{draft}").search_experiments()
    return path


def follow_moved_home(home: Home) -> None:
    """MLflow stores absolute paths, so a copied home would read, write and prune the original's files."""
    here = home.root / ARTIFACTS
    if not here.is_dir():
        return
    with closing(sqlite3.connect(own_database(home), timeout=20)) as database, database:
        query = "SELECT artifact_location FROM experiments WHERE name = ?"
        for (old,) in database.execute(query, [EXPERIMENT]).fetchall():
            if old != here.as_uri() and old.startswith("file:") and old.endswith(f"/{ARTIFACTS}"):
                for table, column in _LOCATIONS.items():
                    update = f"UPDATE {table} SET {column} = replace({column}, ?, ?)"
                    database.execute(update, [old, here.as_uri()])
