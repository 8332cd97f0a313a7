"""The main job, with nothing to download."""

import json

import onnxruntime
import pytest
from command_line import onnx_eta as command
from graphs import RESNET

from onnx_eta.collection.store import RunStore
from onnx_eta.registry.exported import ExportedPredictor

pytestmark = pytest.mark.slow


def test_run_trains_on_the_zoo_and_does_not_store_its_check(home):
    result = command("run", "--zoo-size", "12", "--calibration-minutes", "1.5", "--json")
    assert "Measuring models 1 to 12 of 12" in result.stderr
    entries = json.loads(result.stdout)
    for entry in entries:
        assert (entry["machine"], entry["threads"]) == ("local", entry["measurement"]["threads"])
        assert (entry["method"], entry["measurement"]["error"]) == ("calibrated", None)
    doubts = command("predict", RESNET, "--method", "catalog").stderr
    assert "this CPU" not in doubts and "ONNX Runtime" not in doubts
    assert ExportedPredictor.champion(home).metadata["runtimes"] == [onnxruntime.__version__]
    models = RunStore(home).read().rows["model"]
    assert len(models) == 12 * len(entries) and models.str.startswith("zoo").all()
