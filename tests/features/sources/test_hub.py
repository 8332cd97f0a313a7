"""hf:// addresses, against a local server that has the Hub's routes."""

import json
import re
import shutil
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import exports
import numpy as np
import onnx
import pytest
from command_line import in_process
from graphs import save_model

import onnx_eta

hub_constants = pytest.importorskip("huggingface_hub.constants")
LENGTHS = {"prompt_tokens": 8, "new_tokens": 8, "machine": "zen3"}
HEAVY = """g (float[1,512] x) => (float[1,512] y) {
    a = MatMul(x, first) b = Reshape(a, shape) y = MatMul(b, second)
}"""


class Routes(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server.hub
        if re.match(r"/api/models/o/r(/revision/v1)?(\?|$)", self.path):
            files = [str(each.relative_to(hub.folder)) for each in hub.folder.rglob("*") if each.is_file()]
            siblings = [{"rfilename": name} for name in files + hub.other_names]
            self.reply(200, json.dumps({"id": "o/r", "siblings": siblings}).encode())
        elif (file := re.match(r"/o/r/resolve/\w+/(.*)", self.path)) and file[1].endswith(".onnx"):
            self.reply(302, b"", Location=f"http://127.0.0.1:{hub.storage_port}/storage/{file[1]}")
        elif file := file or re.match("/storage/(.*)", self.path):
            hub.tokens_in_storage += self.path.startswith("/storage") and "Authorization" in self.headers
            self.send_range((hub.folder / file[1]).read_bytes())
        else:
            self.reply(404, b"", **{"X-Error-Code": "RepoNotFound"})

    def send_range(self, content):
        if not self.server.hub.takes_ranges:
            return self.reply(200, content)
        first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
        part = content[first : last + 1]
        self.server.hub.sent += len(part)
        return self.reply(
            206, part, **{"Content-Range": f"bytes {first}-{first + len(part) - 1}/{len(content)}"}
        )

    def reply(self, status, content, **headers):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(content)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """The repository o/r. Its graphs are behind a redirect to a second server, as on the real one."""
    servers = [ThreadingHTTPServer(("127.0.0.1", 0), Routes) for _ in range(2)]
    state = SimpleNamespace(
        folder=tmp_path / "r", sent=0, takes_ranges=True, other_names=[], tokens_in_storage=0
    )
    state.storage_port, address = servers[1].server_port, f"http://127.0.0.1:{servers[0].server_port}"
    monkeypatch.setattr(
        hub_constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
    )
    monkeypatch.setattr(hub_constants, "ENDPOINT", address)
    monkeypatch.setenv("HF_TOKEN", "made-up")
    for server in servers:
        server.hub, server.handle_error = state, lambda *_: None
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
    yield state
    for server in servers:
        server.shutdown()
        server.server_close()


def heavy(folder):
    return save_model(folder, HEAVY, first=(512, 2048), shape=np.array([-1, 2048]), second=(2048, 512))


@pytest.mark.parametrize("is_external", [False, True])
def test_a_graph_comes_without_its_weights_and_gets_the_same_answer(hub, is_external):
    file = heavy(hub.folder)
    onnx.save(onnx.load(file), file, save_as_external_data=is_external, location="weights", size_threshold=0)
    remote, local = onnx_eta.predict(["hf://o/r/model.onnx", file], machine="zen3")
    assert (remote.model, remote.average_ms, remote.warnings) == (
        "hf://o/r/model.onnx",
        local.average_ms,
        local.warnings,
    )
    assert 0 < hub.sent < 20_000  # of 8 MB
    assert hub.tokens_in_storage == 0


@pytest.mark.parametrize("write", [exports.genai, lambda folder: exports.optimum_pair(folder, merged=False)])
@pytest.mark.parametrize("address", ["hf://o/r", "hf://o/r@v1"])
def test_a_repository_is_predicted_as_its_folder_is(hub, write, address):
    remote, local = onnx_eta.predict([address, write(hub.folder)], **LENGTHS)
    assert (remote.model, remote.generation) == (address, local.generation)


def test_a_repositorys_variants_are_compared(hub):
    for name in ("model.onnx", "model_q4.onnx"):
        exports.optimum_decoder(hub.folder / "onnx", name=name)
    (hub.folder / "onnx/model_int8.onnx").write_text("version https://git-lfs.github.com/spec/v1")
    printed = in_process("predict", "hf://o/r", "--machine", "zen3", status=2)
    assert [line.split()[0] for line in printed.stdout.splitlines()] == [
        "model",
        "model.onnx",
        "model_q4.onnx",
    ]
    assert "tokens a second" in printed.stdout
    assert "error: hf://o/r/onnx/model_int8.onnx is a Git LFS pointer" in printed.stderr


def test_a_server_that_would_send_the_weights_is_refused(hub):
    hub.takes_ranges, _ = False, heavy(hub.folder)
    assert "does not answer range requests" in in_process("predict", "hf://o/r", status=2).stderr


def test_a_name_that_leads_out_of_the_copy_is_passed_over(hub):
    hub.other_names, _ = ["../outside.onnx", "/outside.onnx"], heavy(hub.folder)
    assert len(onnx_eta.predict("hf://o/r", machine="zen3")) == 1


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["predict", "hf://o"], "Write it like hf://OWNER/REPO"),
        (["predict", "hf://o/other"], "no such repository"),
        (["predict", "hf://o/r/modle.onnx"], "Choose from: model.onnx"),
        (["measure", "hf://o/r"], "download it"),
        (["report", "hf://o/r", "--measure"], "needs a model's weights"),
    ],
)
def test_mistakes_get_their_remedy(hub, command, message):
    heavy(hub.folder)
    assert message in in_process(*command, status=2).stderr


def test_a_local_path_never_touches_the_network(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(socket, "socket", None)
    shutil.copytree(exports.genai(tmp_path / "export"), "owner/repository")
    assert onnx_eta.predict("owner/repository", **LENGTHS)[0].generation
    assert "does not exist" in in_process("predict", "owner/absent", status=2).stderr
