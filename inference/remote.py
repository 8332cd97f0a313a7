"""Predict with a served predictor. The model is read here, and only rows of features are sent."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from onnx_eta.columns import ESTIMATES
from onnx_eta.errors import InputError, ServerError
from onnx_eta.hardware.cpus.microarchitectures import MICROARCHITECTURES
from onnx_eta.hardware.cpus.processors import Processor
from onnx_eta.hardware.machines import Machine, find_machine
from onnx_eta.hardware.profile_store import LOCAL
from onnx_eta.hardware.profiles import Probes
from onnx_eta.hardware.spec_sheets import SpecSheet
from onnx_eta.home import Home
from onnx_eta.inference.catalog.exported import NUMBERS, FeatureBatch, Row
from onnx_eta.inference.catalog.predictor import CatalogPredictor
from onnx_eta.inference.per_operator import for_machines, requests
from onnx_eta.inference.per_operator.exported import Floats, KernelAnswer, KernelFile, features_version
from onnx_eta.inference.predictor import Predictor
from onnx_eta.inference.predictor_files import ORIGIN
from onnx_eta.records import checked

MOST_BODY_BYTES = 32 * 2**20
_TIMEOUT_SECONDS = 60
_PER_OPERATOR: dict[str, Callable[[Machine, KernelFile], Predictor]] = {
    "calibrated": for_machines.calibrated,
    "pretrained": for_machines.pretrained,
}


class _RefusedError(ServerError):
    pass


class Connection:
    """The two routes of a served predictor."""

    def __init__(self, url: str) -> None:
        self.url = (url if "://" in url else f"http://{url}").rstrip("/").removesuffix("/invocations")
        if not self.url.startswith(("http://", "https://")):
            raise InputError(
                f"--server takes an http or https URL, such as http://127.0.0.1:5001, not {url}."
            )

    def description(self) -> Any:
        """Return what the server says of itself, or None from plain MLflow, which lacks the route."""
        try:
            return json.loads(self._send("predictor"))
        except (_RefusedError, ValueError):
            return None

    def invoke(self, rows: Sequence[Row]) -> Any:
        if len(body := json.dumps({"dataframe_records": rows}).encode()) > MOST_BODY_BYTES:
            raise InputError(f"The model is too large for a request to {self.url}. Leave out --server.")
        reply = self._send("invocations", body)
        with self.reading():
            return json.loads(reply)["predictions"]

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Turn the errors of reading a reply into a `ServerError`, since anything may answer at the URL."""
        try:
            yield
        except (ValueError, LookupError, TypeError):
            raise ServerError(f"{self.url} is not serving an onnx-eta predictor. Check --server.") from None

    def _send(self, route: str, body: bytes | None = None) -> bytes:
        try:
            request = Request(f"{self.url}/{route}", body, {"Content-Type": "application/json"})
            with urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
                return bytes(response.read())
        except HTTPError as error:
            reason = f"{error.code}: {error.read(300).decode(errors='replace')}"
            raise _RefusedError(f"{self.url} refused the request ({reason}). Check --server.") from None
        except (OSError, HTTPException, ValueError) as error:
            raise ServerError(
                f"Could not reach {self.url} ({error}). Check --server, or start one with `onnx-eta serve`."
            ) from None


class RemoteCatalogFile:
    """A stand-in for a catalog predictor's file, which a server runs."""

    def __init__(self, connection: Connection, metadata: dict[str, Any]) -> None:
        self._connection, self.metadata = connection, metadata

    def answer(self, rows: FeatureBatch) -> list[dict[str, Any]]:
        records = [
            dict(zip(NUMBERS, numbers, strict=True), cpu_provider=vendor, variant=variant)
            for numbers, vendor, variant in zip(*(column.tolist() for column in rows), strict=True)
        ]
        replies = self._connection.invoke(records)
        with self._connection.reading():
            return [
                replies[index] | {key: replies[index][key] for key in (*ESTIMATES, "warnings")}
                for index in range(len(records))
            ]


class RemoteKernelFile:
    """A stand-in for a per-operator predictor's file, which a server runs."""

    def __init__(self, connection: Connection, metadata: dict[str, Any]) -> None:
        self._connection, self.metadata = connection, metadata
        self.features_version = features_version(metadata, connection.url)

    def answer(
        self, rows: Floats, operators: Sequence[str], runs: Sequence[float], setting: Sequence[float]
    ) -> KernelAnswer:
        kernels = requests.Kernels(rows, operators, runs, setting)
        replies = self._connection.invoke(requests.request(kernels, self.metadata["columns"]))
        with self._connection.reading():
            answer, reply = requests.read_reply(replies[0]), replies[0]
        if features_version(reply, self._connection.url) != self.features_version:
            raise ServerError(f"{self._connection.url} has just changed its predictor. Ask again.")
        self.metadata |= {key: reply.get(key) for key in ORIGIN}  # a new champion may have answered
        return answer


def description(predictor: Predictor, machine: Machine | None) -> dict[str, Any]:
    """Return what a server says of itself. A catalog predictor answers for any machine, so it has none."""
    described = machine and asdict(replace(machine, observations=()))
    return {"method": predictor.method, "machine": described, "metadata": dict(predictor.metadata)}


class Server:
    """A served predictor, as its client sees it."""

    def __init__(self, url: str) -> None:
        connection = Connection(url)
        described = connection.description() or {"method": "catalog", "machine": None, "metadata": {}}
        with connection.reading():
            self.url, self.method, metadata = connection.url, described["method"], dict(described["metadata"])
            self._machine = described["machine"] and _read_machine(described["machine"])
            self.predictor: Predictor = (
                _PER_OPERATOR[self.method](self._machine, RemoteKernelFile(connection, metadata))
                if self._machine
                else CatalogPredictor(RemoteCatalogFile(connection, metadata))
            )

    def machine_for(self, given: str | SpecSheet | Machine, home: Home) -> str | SpecSheet | Machine:
        """Return the machine to predict for. A server's own is the default, and needs no profile here."""
        if not (served := self._machine):
            return given
        if isinstance(given, str) and given.lower() == served.name.lower():
            return served
        host = find_machine(given, home)
        if host.name == served.name or (host.kind and host.kind == served.kind):
            figures = {key: getattr(host.spec, key) for key in host.overridden}
            return replace(served, name=host.name).with_figures(figures)
        if host.name == LOCAL and not host.overridden:
            return served
        raise InputError(
            f"{self.url} answers only for the machine {served.name!r}. Leave out --machine and the "
            "spec-sheet flags, or ask another server."
        )


def _read_machine(fields: dict[str, Any]) -> Machine:
    """Read the fields of a machine that this release knows, so that a server may be newer."""
    plain = Machine(**{name: fields[name] for name in Machine.__dataclass_fields__ if name in fields})
    processor = checked(plain.processor, Processor, strict=False) if plain.processor else None
    is_known = processor and all(each.design in MICROARCHITECTURES for each in processor.clusters)
    return replace(
        plain,
        spec=checked(plain.spec, SpecSheet, strict=False),
        probes=checked(plain.probes, Probes) if plain.probes else None,
        processor=processor if is_known else None,
    )
