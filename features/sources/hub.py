"""Copy a model's graphs and configuration from the Hugging Face Hub, without its weights."""

import io
import logging
import re
import shlex
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from pathlib import Path, PurePosixPath
from typing import BinaryIO, cast

import huggingface_hub
import onnx
from google.protobuf.message import DecodeError
from huggingface_hub import errors
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status, http_backoff, httpx

from onnx_eta.arguments import HUB
from onnx_eta.errors import InputError
from onnx_eta.features.graph.ir import Tensor
from onnx_eta.features.graph.protos import external_place, external_tensors
from onnx_eta.features.graph.reading.constants import is_small
from onnx_eta.features.graph.reading.skimming import parse_without_weights
from onnx_eta.features.sources.folders import (
    CONFIGS,
    GENAI_CONFIG,
    MOST_CONFIG_MB,
    MOST_MODELS,
    has_config,
    leading_graphs,
    part_of,
    read_config,
    runs_on_a_cpu,
)

log = logging.getLogger(__name__)

_PLAIN_NAME = re.compile(r"(\w[\w .+=@()-]*/)*\w[\w .+=@()-]*")  # no other is written to our disk
_AT_ONCE = 8
# Between two weights there is only a short header, and a graph's nodes come in one long stretch.
_LEAST_AHEAD, _MOST_AHEAD = 2**11, 2**20
_TIMEOUT_SECONDS = 60


def fetch(address: str, folder: Path) -> Path:
    """Copy the file or the folder that `address` names into `folder`, and return the copy."""
    try:
        place = huggingface_hub.parse_hf_uri(address)
        if place.type != "model":
            raise InputError(f"{address} is a {place.type}. Download its model, and give the path.")
        repository = _Repository(place.id, place.revision, folder / _root_of(place))
        return repository.copy(PurePosixPath(place.path_in_repo))
    except errors.HfUriError:
        cause = f"it is no address. Write it like {HUB}OWNER/REPO or {HUB}OWNER/REPO@REVISION/FILE"
    except errors.GatedRepoError:
        cause = "it is gated. Accept its terms on its page, and set HF_TOKEN"
    except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError):
        cause = "there is no such repository or revision. Check the name, or set HF_TOKEN for a private one"
    except errors.HfHubHTTPError as error:  # its text has the signed address, which opens the file to anyone
        reply = error.response
        remedy = "Check HF_TOKEN" if reply.status_code in (401, 403) else "Try again later"
        cause = f"{reply.url.host} answers {reply.status_code} {reply.reason_phrase}. {remedy}"
    except (httpx.HTTPError, errors.OfflineModeIsEnabled) as error:
        reason, _, _ = str(error).strip().partition("\n")
        cause = f"{reason.rstrip('.')}. Check the network, or give a local path"
    raise InputError(f"{address} can't be fetched: {cause}.")


def download_command(address: str, patterns: Sequence[str]) -> str:
    """Give the command that puts the matching files of a folder on the Hub where `local_path` says."""
    place = huggingface_hub.parse_hf_uri(address)
    words = ["hf", "download", place.id, *(["--revision", place.revision] if place.revision else [])]
    for pattern in patterns:
        words += ["--include", str(PurePosixPath(place.path_in_repo, pattern))]
    return shlex.join([*words, "--local-dir", _root_of(place)])


def _root_of(place: huggingface_hub.HfUri) -> str:
    return replace(place, path_in_repo="").to_uri().removeprefix(f"{HUB}models/")


class _Repository:
    def __init__(self, name: str, revision: str | None, root: Path) -> None:
        names = huggingface_hub.HfApi().list_repo_files(name, revision=revision)
        self._name, self._revision, self._root = name, revision, root
        self._files = [PurePosixPath(each) for each in names if _PLAIN_NAME.fullmatch(each)]

    def copy(self, wanted: PurePosixPath) -> Path:
        graphs = [each for each in self._files if each.suffix == ".onnx"]
        chosen = [each for each in graphs if each.is_relative_to(wanted)]
        if not chosen and wanted / "config.json" in self._files:
            for file in set(self._files).intersection(wanted / name for name in CONFIGS):
                self._copy_config(file)
            return self._root / wanted
        if not chosen:
            choices = "It has no config.json either. Export it to ONNX first."
            if graphs:
                choices = f"Choose from: {', '.join(map(str, graphs[:10]))}."
            raise InputError(f"{HUB}{self._name / wanted} is no ONNX file, and holds none. {choices}")
        if len(leading := leading_graphs(chosen)) > MOST_MODELS:
            raise InputError(
                f"{HUB}{self._name / wanted} has {len(leading):,} models, and the limit is {MOST_MODELS}. "
                f"Name one, such as {HUB}{self._name / leading[0]}."
            )
        near = {place for each in leading for place in (each.parent, each.parent.parent)}
        names = {*CONFIGS, *(f"{each.name}.json" for each in leading)}
        configs = [each for each in self._files if each.parent in near and each.name in names]
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            list(pool.map(self._copy_config, configs))
            needed = {part for each in leading for part in self._parts(each, graphs)}
            log.info("Reading the graphs of %s, without their weights", self._name)
            list(pool.map(self._copy_graph, sorted(needed)))
        if wanted not in graphs and not has_config(self._root / wanted):
            self._write(wanted / "config.json", b"{}")  # it marks a folder of models
        return self._root / wanted

    def _parts(self, leading: PurePosixPath, graphs: Sequence[PurePosixPath]) -> list[PurePosixPath]:
        beside = [each for each in graphs if each.parent == leading.parent]
        if (genai := self._root / leading.parent / GENAI_CONFIG).exists():
            return beside if runs_on_a_cpu(read_config(genai)) else []
        if not (part := part_of(leading.name)) or part[0] == "encoder_model":
            return [leading]
        others = ["encoder_model"]
        if "merged" not in part[0]:
            others += ["decoder_model", "decoder_with_past_model"]
        parts = [(name, part[1]) for name in others]
        return [leading, *(each for each in beside if part_of(each.name) in parts)]

    def _open(self, file: PurePosixPath) -> "_RemoteFile":
        return _RemoteFile(huggingface_hub.hf_hub_url(self._name, str(file), revision=self._revision))

    def _write(self, file: PurePosixPath, content: bytes) -> None:
        (self._root / file).parent.mkdir(parents=True, exist_ok=True)
        (self._root / file).write_bytes(content)

    def _copy_config(self, file: PurePosixPath) -> None:
        self._write(file, self._open(file).read(MOST_CONFIG_MB * 2**20))

    def _copy_graph(self, file: PurePosixPath) -> None:
        remote = self._open(file)
        try:
            model = parse_without_weights(cast(BinaryIO, remote), remote.size)
        except DecodeError:
            remote.seek(0)
            self._write(file, remote.read(64))  # enough for its reader to say what it is instead
        else:
            self._bring_small_tensors(model, file.parent)
            self._write(file, model.SerializeToString())

    def _bring_small_tensors(self, model: onnx.ModelProto, folder: PurePosixPath) -> None:
        """Fetch the external tensors that shapes may depend on into the model."""
        opened = cache(self._open)
        for proto in external_tensors(model.graph):
            tensor = Tensor(proto.name, proto.data_type, tuple(proto.dims))
            location, offset = external_place(proto)
            if is_small(tensor) and (file := folder / location) in self._files:
                opened(file).seek(offset)
                proto.raw_data = opened(file).read(tensor.bytes)
                proto.data_location = onnx.TensorProto.DEFAULT


class _RemoteFile(io.BufferedIOBase):
    """A file on the Hub, of which only the parts that are read are fetched."""

    def __init__(self, url: str) -> None:
        self._url, self._storage = url, _Storage(url)
        self._position, self._start, self._content, self._ahead = 0, 0, b"", _LEAST_AHEAD
        self.size = self._storage.size

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self.size)[whence]
        return self._position

    def read(self, size: int | None = -1) -> bytes:
        first = self._position
        end = self.size if size is None or size < 0 else min(first + size, self.size)
        if first >= end:
            return b""
        held = self._start + len(self._content)
        if self._start <= first <= held < end:
            kept, self._ahead = self._content[first - self._start :], min(2 * self._ahead, _MOST_AHEAD)
            self._fetch(held, end + self._ahead)
            self._start, self._content = first, kept + self._content
        elif not self._start <= first < end <= held:
            self._ahead = _LEAST_AHEAD
            self._fetch(first, end + self._ahead)
        self._position = end
        return self._content[first - self._start : end - self._start]

    def _fetch(self, first: int, end: int) -> None:
        headers = {"Accept-Encoding": "identity", "Range": f"bytes={first}-{min(end, self.size) - 1}"}
        reply = http_backoff("GET", self._url, headers=headers, auth=self._storage, timeout=_TIMEOUT_SECONDS)
        hf_raise_for_status(reply)
        self._start, self._content = first, reply.content


class _Storage(httpx.Auth):
    """A detour of each request to where the Hub stores the file, so that retries log no signed address."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._locate()

    def _locate(self) -> None:
        # The Hub signs an address for the range that it was asked for, so this asks for none.
        # Without the header, the answer would be a description for Xet's client, and no address.
        about = huggingface_hub.get_hf_file_metadata(
            self._url, headers={"Accept": "*/*"}, timeout=_TIMEOUT_SECONDS, retry_on_errors=True
        )
        self._location, self.size = httpx.URL(about.location), about.size or 0

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        reply = yield self._sent_on(request)
        if reply.status_code == httpx.codes.FORBIDDEN:  # a signature lasts an hour
            self._locate()
            reply = yield self._sent_on(request)
        if reply.status_code == httpx.codes.OK and request.headers["Range"] != f"bytes=0-{self.size - 1}":
            raise InputError(
                f"{reply.url.host} does not answer range requests, and would send the weights too. "
                "Download the model, and give its path."
            )

    def _sent_on(self, request: httpx.Request) -> httpx.Request:
        """Readdress a request. The storage must not get the token."""
        headers = build_hf_headers() if self._location.netloc == request.url.netloc else {}
        headers |= {name: request.headers[name] for name in ("Accept-Encoding", "Range")}
        return httpx.Request("GET", self._location, headers=headers, extensions=request.extensions)
