"""Where MLflow keeps its runs and models."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager

import mlflow
from mlflow import MlflowClient

from onnx_eta.home import Home

EXPERIMENT = "onnx-eta"
_SHOW_AS_TRAINING = {"mlflow.experimentKind": "custom_model_development"}  # else the page opens on LLM traces


def tracking_uri(home: Home) -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{home.folder('.') / 'mlflow.db'}"


def connect(home: Home) -> MlflowClient:
    logging.getLogger("mlflow").setLevel(logging.ERROR)
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    return MlflowClient(tracking_uri(home), tracking_uri(home))


@contextmanager
def logging_to(home: Home) -> Iterator[None]:
    """Point MLflow's module-level functions at the home, and afterwards back where they were.

    MLflow keeps its choice in the environment, where the next home would take it for the user's own.
    """
    client, uri, environment = connect(home), tracking_uri(home), os.environ.copy()
    if client.get_experiment_by_name(EXPERIMENT) is None:
        # A tracking server decides for itself where artifacts go.
        artifacts = None if uri.startswith("http") else home.folder("mlflow-artifacts").as_uri()
        client.create_experiment(EXPERIMENT, artifacts, _SHOW_AS_TRAINING)
    previous = mlflow.get_tracking_uri() if mlflow.is_tracking_uri_set() else None
    mlflow.set_tracking_uri(uri)
    try:
        yield
    finally:
        mlflow.set_tracking_uri(previous)  # type: ignore[arg-type]  # None unsets it
        for name in [name for name in os.environ if name.startswith("MLFLOW_") and name not in environment]:
            del os.environ[name]
