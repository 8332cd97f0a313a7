"""Start MLflow's model server, and Dagster's and MLflow's pages, as child processes."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

import psutil

from onnx_eta.errors import InputError, OnnxEtaError, require_pipeline_extra
from onnx_eta.home import Home

LOOPBACK = "127.0.0.1"
_START_SECONDS = 180
_STOP_SECONDS = 10


class Servers:
    """Running servers, by name in `urls`. Leaving a `with` block stops them."""

    def __init__(self) -> None:
        self.urls: dict[str, str] = {}
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def stop(self) -> None:
        self._cleanup.close()

    def wait(self) -> None:
        """Block until interrupted. Raises if a server ends."""
        while True:
            self._require_alive()
            time.sleep(0.5)

    def _require_alive(self) -> None:
        for name, process in self._processes.items():
            if process.poll() is not None:
                raise OnnxEtaError(
                    f"{name} stopped with status {process.returncode}. Its output above says why."
                )

    def _start(self, name: str, command: list[str], host: str, port: int, **environment: str) -> None:
        try:
            socket.create_server((host, port)).close()
        except (OSError, OverflowError) as error:
            raise InputError(
                f"{name} can't listen on {host}:{port} ({error}). Choose another port."
            ) from None
        # MLflow starts its own server by name, so it must find this environment's programs first.
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
        self._processes[name] = process = subprocess.Popen(
            [sys.executable, "-m", *command, "--host", host, "--port", str(port)],
            env={**os.environ, "PATH": path, "ONNX_ETA_HOME": str(Home.current().root), **environment},
            stdin=subprocess.DEVNULL,
            stdout=2,
        )
        self._cleanup.callback(_stop_with_children, process)
        deadline = time.monotonic() + _START_SECONDS
        while not _is_listening(host, port):
            self._require_alive()
            if time.monotonic() > deadline:
                raise OnnxEtaError(
                    f"{name} did not start in {_START_SECONDS} seconds. Its output above may say why."
                )
            time.sleep(0.2)
        self.urls[name] = f"http://{host}:{port}"


def _is_listening(host: str, port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


def _stop_with_children(process: "subprocess.Popen[bytes]") -> None:
    """Both programs leave their workers running when only they are told to stop."""
    if process.poll() is not None:
        return
    parent = psutil.Process(process.pid)
    family = [parent, *parent.children(recursive=True)]
    for end in (psutil.Process.terminate, psutil.Process.kill):
        for member in family:
            with suppress(psutil.NoSuchProcess):
                end(member)
        family = psutil.wait_procs(family, _STOP_SECONDS)[1]
    process.poll()


def serve(*, port: int = 5001, host: str = LOOPBACK) -> Servers:
    """Serve the champion with `mlflow models serve`, following the alias when it moves."""
    require_pipeline_extra()
    from onnx_eta.registry.packaging import save_following_model
    from onnx_eta.registry.versions import Registry

    Registry(Home.current()).champion_version()
    with ExitStack() as until_started:
        servers = until_started.enter_context(Servers())
        model = Path(servers._cleanup.enter_context(tempfile.TemporaryDirectory()), "model")
        save_following_model(model)
        servers._start(
            "The predictor",
            ["mlflow", "models", "serve", "-m", str(model), "--env-manager", "local"],
            host,
            port,
        )
        until_started.pop_all()
    return servers


def ui(*, dagster_port: int = 3000, mlflow_port: int = 5000) -> Servers:
    """Dagster's page, with its scheduler, and MLflow's."""
    require_pipeline_extra()
    from onnx_eta.orchestration.instance import dagster_home
    from onnx_eta.registry.connection import tracking_uri

    home = Home.current()
    with ExitStack() as until_started:
        servers = until_started.enter_context(Servers())
        dagster = ["dagster", "dev", "-m", "onnx_eta.orchestration.definitions", "--log-level", "error"]
        servers._start("Dagster", dagster, LOOPBACK, dagster_port, DAGSTER_HOME=str(dagster_home(home)))
        if (uri := tracking_uri(home)).startswith("http"):
            servers.urls["MLflow"] = uri
        else:
            artifacts = home.folder("mlflow-artifacts").as_uri()
            mlflow = [
                "mlflow",
                "server",
                "--backend-store-uri",
                uri,
                "--artifacts-destination",
                artifacts,
                "--workers",
                "1",
            ]
            servers._start(
                "MLflow", mlflow, LOOPBACK, mlflow_port, MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false"
            )
        until_started.pop_all()
    return servers
