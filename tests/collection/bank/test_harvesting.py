"""Which real models the bank takes."""

import json

import numpy as np
import pytest
from exports import genai
from graphs import save_mlp, save_model
from made_up_profiles import PROBED

from onnx_eta.collection.bank import Bank
from onnx_eta.collection.bank.gaps import harvest


@pytest.fixture
def offer(tmp_path, monkeypatch):
    """Lists models as a script of benchmarks/ would, and gives an empty bank."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (folder := tmp_path / "onnx-eta/real-models").mkdir(parents=True)

    def listed(name, *cases):
        usual = {"family": "open", "sealed": False}
        (folder / f"{name}.json").write_text(json.dumps([usual | each for each in cases], default=str))
        return Bank(tmp_path / "bank")

    return listed


def models_of(workloads):
    return [each.name.split()[0] for each in workloads]


def test_it_takes_each_new_shape_once_and_nothing_of_a_sealed_family(tmp_path, offer):
    def case(name, *widths):
        return {"model": name, "path": save_mlp(tmp_path / name, *widths), "shapes": {"x0": [4, widths[0]]}}

    bank = offer(
        "architectures",
        case("first", 16, 64, 256, 8),
        case("alike", 17, 66, 250, 8),
        case("other", 512, 32, 4, 128),
        case("hidden", 2, 900, 30, 2) | {"family": "hidden", "sealed": True},
    )
    first, other = harvest(bank, "here")
    assert (models_of([first, other]), first.index) == (["first", "other"], other.index)

    kernels = [call.kernel.to_json() for call in first.execution.calls]
    row = {"form": 2, "name": first.name, "kernels": kernels}
    bank.start_recording("here", PROBED).append("harvested", [row])
    assert models_of(harvest(bank, "here")) == ["other"]


def test_it_takes_each_size_of_a_model_unless_its_weights_are_denormal(tmp_path, offer):
    def cases(name, weight):
        text = "g (float[n,64] x) => (float[n,64] y) {y = MatMul(x, w)}"
        path = save_model(tmp_path / name, text, w=np.full((64, 64), weight, "f"))
        return [{"model": name, "path": path, "shapes": {"x": [rows, 64]}} for rows in (1, 100)]

    small, large = harvest(offer("cases", *cases("denormal", 1e-40), *cases("usual", 1)), "here")
    assert models_of([small, large]) == ["usual", "usual"]
    assert small.name != large.name


def test_it_takes_a_decoders_steps_and_times_them_whole(tmp_path, offer):
    genai(folder := tmp_path / "decoder")
    steps = list(harvest(offer("generators", {"model": "decoder", "path": folder}), "here"))
    assert {"prefill", "decode"} <= {word for each in steps for word in each.name.split()}
    assert all(each.timed_whole and each.shared_buffers and each.family == "harvested" for each in steps)
