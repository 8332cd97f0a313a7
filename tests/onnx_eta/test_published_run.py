"""The main job on the real data."""

import json

import pytest
from command_line import EPYC_FLAGS
from command_line import onnx_eta as command
from graphs import LIGHT, PUBLISHED_NAMES

pytestmark = pytest.mark.slow


def test_run_predicts_the_light_models_as_they_were_measured(published_archive, published, monkeypatch):
    monkeypatch.setenv("ONNX_ETA_PUBLISHED", str(published_archive))
    assert "light_resnet50.onnx" in command("run").stdout
    files = [LIGHT / f"light_{name}.onnx" for name in PUBLISHED_NAMES]
    entries = json.loads(command("predict", *files, *EPYC_FLAGS, "--json").stdout)
    measured = published.rows[published.rows["run"] == "6"].set_index("model")["average_ms"]
    errors = [
        abs(entry["average_ms"] / measured[f"{model}.onnx"] - 1)
        for entry, model in zip(entries, PUBLISHED_NAMES.values(), strict=True)
    ]
    assert sum(error <= 0.25 for error in errors) >= 8, errors
    assert [entry["warnings"] for entry in entries] == [[]] * 9
