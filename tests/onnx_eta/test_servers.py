import json
import os
import signal
import subprocess
from contextlib import contextmanager

import psutil
import pytest
import requests
from command_line import BIN, EPYC_FLAGS, ROOT, eventually, free_port
from command_line import onnx_eta as command
from graphs import RESNET

import onnx_eta

pytestmark = pytest.mark.slow


def documented(start):
    """The block of shell commands in docs/serving.md that holds `start`."""
    blocks = (ROOT / "docs/serving.md").read_text().split("```sh\n")[1:]
    return next(block for block in (each.split("```")[0] for each in blocks) if start in block)


def curl(port):
    script = documented("curl").replace("5001", str(port))
    return json.loads(subprocess.run(["bash", "-c", script], capture_output=True, check=True).stdout)[
        "predictions"
    ][0]


def predictions(*flags):
    return json.loads(command("predict", RESNET, *EPYC_FLAGS, "--json", *flags).stdout)


@contextmanager
def in_its_own_group(arguments, port):
    environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    with subprocess.Popen(arguments, env=environment, start_new_session=True) as process:
        try:
            eventually(lambda: requests.get(f"http://127.0.0.1:{port}/ping").ok)
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGTERM)


def test_serve_answers_as_the_file_does_follows_the_alias_and_stops_whole(trained):
    port = free_port()
    with in_its_own_group([BIN / "onnx-eta", "serve", "--port", str(port)], port) as process:
        assert predictions("--server", f"http://127.0.0.1:{port}") == predictions()
        assert curl(port)["version"] == 2
        onnx_eta.promote(1)
        try:
            eventually(lambda: curl(port)["version"] == 1)
        finally:
            onnx_eta.promote(2)

        (row,) = json.loads(documented("curl").split("'")[-2])["dataframe_records"]
        incomplete = {key: value for key, value in row.items() if key != "memory_mb"}
        for bad, cause in (
            (row | {"Conv": -1}, "Conv"),
            (row | {"variant": "x"}, "variant"),
            (incomplete, "memory_mb"),
        ):
            reply = requests.post(f"http://127.0.0.1:{port}/invocations", json={"dataframe_records": [bad]})
            assert reply.status_code == 400
            assert cause in reply.text
        assert "Choose another port" in command("serve", "--port", port, status=2).stderr

        children = psutil.Process(process.pid).children(recursive=True)
        process.terminate()
        assert process.wait(60) == 0
        assert [child for child in children if child.is_running() and child.status() != "zombie"] == []


def test_plain_mlflow_serves_the_champion_as_documented(trained):
    port = free_port()
    with in_its_own_group(["bash", "-c", documented("mlflow models serve").replace("5001", str(port))], port):
        (from_file,) = predictions()
        assert predictions("--server", f"127.0.0.1:{port}") == [from_file]
        assert curl(port)["average_ms"] == pytest.approx(from_file["average_ms"], rel=1e-3)


def test_serving_without_a_champion_says_how_to_get_one():
    assert "no champion" in command("serve", status=2).stderr
