"""Where MLflow keeps its runs and models, and what to say when that place does not answer."""

import logging
import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

import mlflow
import sqlalchemy
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.utils.credentials import get_default_host_creds
from mlflow.utils.rest_utils import http_request
from requests import RequestException
from sqlalchemy.exc import SQLAlchemyError

from onnx_eta.errors import InputError
from onnx_eta.home import Home
from onnx_eta.registry.database import ARTIFACTS, EXPERIMENT, follow_moved_home, own_database

SETTING = "MLFLOW_TRACKING_URI"
_SHOW_AS_TRAINING = {"mlflow.experimentKind": "custom_model_development"}  # else the page opens on LLM traces
_DEFAULTS = {
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",  # which holds results
    # A request outlasts a restart of the server by a few seconds. MLflow's own seven retries take minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "3",
}
_FIRST_ANSWER_SECONDS = 10
_PASSWORD = re.compile(r"(?<=://)\S*@|(?<=password=)[^&\s]*")


class RegistryError(InputError):
    """MLflow's server or database failed."""


def tracking_uri(home: Home) -> str:
    return os.environ.get(SETTING) or f"sqlite:///{own_database(home)}"


@contextmanager
def naming_the_registry(home: Home) -> Iterator[None]:
    """Turn MLflow's failures into one that says where the registry is, and which setting put it there."""
    try:
        yield
    except (MlflowException, SQLAlchemyError, RequestException, sqlite3.Error) as error:
        raise _unusable(home, error) from None


def _unusable(home: Home, error: BaseException) -> RegistryError:
    while earlier := error.__cause__ or error.__context__:
        error = earlier
    cause = _PASSWORD.sub("", str(error).strip().partition("\n")[0])[:300]
    if uri := os.environ.get(SETTING):
        where, remedy = _PASSWORD.sub("", uri), f"Check {SETTING}, and that what it points to is running."
    else:
        where, remedy = str(home.root / "mlflow.db"), "Check the free space, or restore it from a backup."
    return RegistryError(f"MLflow at {where} can't be used ({cause}). {remedy}")


def connect(home: Home) -> MlflowClient:
    logging.getLogger("mlflow").setLevel(logging.ERROR)
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)
    with naming_the_registry(home):
        uri = tracking_uri(home)
        try:
            _knock(uri)
        except (ImportError, ValueError) as error:  # a driver that is missing, or a port that is no number
            raise _unusable(home, error) from None
        if uri == f"sqlite:///{home.root / 'mlflow.db'}":
            follow_moved_home(home)
        with FileLock(home.folder(".") / ".mlflow.lock"):  # in an empty database, it makes the tables
            return MlflowClient(uri, uri)


def _knock(uri: str) -> None:
    """Try once. MLflow would try a database again for two minutes."""
    host = urlsplit(uri).netloc
    if (
        host and not uri.count("@") == host.count("@") <= 1
    ):  # part of the password would be taken for the host
        raise ValueError("the @, /, ? or # in its password must be percent-encoded")
    if uri.startswith("http"):
        http_request(
            get_default_host_creds(uri), "/health", "GET", max_retries=0, timeout=_FIRST_ANSWER_SECONDS
        )
    elif uri.startswith(("postgresql", "mysql")):
        patience = {"connect_timeout": _FIRST_ANSWER_SECONDS}
        sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool, connect_args=patience).connect().close()


@contextmanager
def unless_it_exists() -> Iterator[None]:
    """Asking first would leave a gap in which another process can create the same thing."""
    try:
        yield
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise


@contextmanager
def logging_to(home: Home) -> Iterator[None]:
    """Point MLflow's module-level functions at the home, and afterwards back where they were.

    MLflow keeps its choice in the environment, where the next home would take it for the user's own.
    """
    client, uri, environment = connect(home), tracking_uri(home), os.environ.copy()
    with unless_it_exists():
        # A tracking server decides for itself where artifacts go.
        artifacts = None if uri.startswith("http") else home.folder(ARTIFACTS).as_uri()
        client.create_experiment(EXPERIMENT, artifacts, _SHOW_AS_TRAINING)
    previous = mlflow.get_tracking_uri() if mlflow.is_tracking_uri_set() else None
    mlflow.set_tracking_uri(uri)
    try:
        yield
    finally:
        mlflow.set_tracking_uri(previous)  # type: ignore[arg-type]  # None unsets it
        for name in [name for name in os.environ if name.startswith("MLFLOW_") and name not in environment]:
            del os.environ[name]
