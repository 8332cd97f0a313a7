"""The predictor of memory and load time, through the pipeline, on a small part of the bank."""

import json
import lzma
import random
import shutil

import mlflow.pyfunc
import pytest
from command_line import ROOT
from graphs import save_mlp

import onnx_eta
from onnx_eta.collection.bank import Bank
from onnx_eta.inference import shipped
from onnx_eta.inference.footprint.exported import COLUMNS, FootprintFile
from onnx_eta.orchestration.launching import launch
from onnx_eta.registry.backend.connection import logging_to
from onnx_eta.registry.versions.registry import Registry

BANK = Bank(ROOT / "bank")


def test_the_shipped_predictor_knows_every_cpu_of_the_bank():
    known = FootprintFile(shipped.FOOTPRINT_FILE).metadata
    assert (
        known["slowness"].keys()
        == known["neighbours"].keys()
        == {cpu for cpu in BANK.cpus() if BANK.rows(cpu, "loading")}
    )


@pytest.mark.slow
def test_a_version_is_trained_and_answers_and_one_from_shuffled_labels_is_refused(home, tmp_path):
    source, small = BANK.recordings("icelake")[0], tmp_path / "bank/icelake/one"
    shutil.copytree(source.folder, small)
    rows = [
        row
        for row in source.read("loading")
        if row["family"] in ("zoo", "images") and row["file_bytes"] < 2e7
    ][:40]

    def train():
        for part, own in {"loading": rows, "side_by_side": source.read("side_by_side")[:4]}.items():
            (small / f"{part}.jsonl.xz").write_bytes(lzma.compress("\n".join(map(json.dumps, own)).encode()))
        config = {"bank": str(tmp_path / "bank")}
        launch("footprint", home, footprint_table=config, neighbour_rates=config)

    model = save_mlp(tmp_path, 1024, 1024)
    before = onnx_eta.predict(model)[0].peak_memory_mb
    train()
    assert before != onnx_eta.predict(model)[0].peak_memory_mb == pytest.approx(before, rel=0.2)

    shuffled = random.Random(0).sample([row["load_ms"] for row in rows], len(rows))
    rows = [row | {"load_ms": each} for row, each in zip(rows, shuffled, strict=True)]
    train()
    first, second = (registry := Registry(home, "footprint")).versions()
    assert (first.champion, second.gate, list(first.winners)) == (
        True,
        "refused",
        ["peak_memory_mb", "load_ms"],
    )
    with logging_to(home):
        stored = mlflow.pyfunc.load_model(f"models:/{registry.name}@champion")
    assert stored.predict(dict.fromkeys(COLUMNS, 1.0))["peak_memory_mb"][0] > 50
