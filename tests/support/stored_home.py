"""Write a small home with each kind of stored thing, and what it answers, as a fixture for later releases.

    python tests/support/stored_home.py tests/stored_homes/NAME.tar.xz

Add one when a stored format changes, and never replace one.
"""

import json
import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from command_line import ROOT
from graphs import save_mlp
from made_up_runs import flat_table

import onnx_eta

HOST = "fixture-host"


def contents():
    """What the current home holds and answers. A graph's `basic` form is the same on every CPU."""
    model = save_mlp(Path(tempfile.mkdtemp()), 256, 512, 10)
    predictions = onnx_eta.predict(model, machine=["epyc", HOST, "priced"], threads=1, variant="basic")
    return {
        "runs": sorted(
            [each.id, each.model, each.min_ms, each.reason] for each in onnx_eta.runs(each=True).runs
        ),
        "machines": [
            [each.name, each.kind, each.price_per_hour, each.probes.one_thread.read_gbs]
            for each in onnx_eta.machines()
        ],
        "versions": [
            [each.name, each.version, each.champion, each.data_digest, each.gate]
            for each in onnx_eta.models() + onnx_eta.models(machine=HOST)
        ],
        "answered by": [[each.method, each.predictor.version] for each in predictions],
        "average_ms": [each.average_ms for each in predictions],
    }


def fill(folder):
    onnx_eta.profile_machine(HOST)
    onnx_eta.calibrate(budget_minutes=1, threads=1)
    onnx_eta.export_machine("host.json")
    onnx_eta.add_machine("host.json", name="priced", price_per_hour=0.25)
    flat_table(6).to_csv("runs.csv", index=False)
    onnx_eta.import_runs("runs.csv")
    onnx_eta.retire_runs(model="net0x0.onnx", reason="a noisy night")
    onnx_eta.train()
    onnx_eta.measure(save_mlp(folder, 64, 64), threads=1, save=True)


def pack(home, archive):
    """Without the plots and Dagster's own state, and without the path of this checkout."""
    for folder in ("cache", "dagster"):
        shutil.rmtree(home / folder)
    checkout = bytes(ROOT)
    # Equal files come together, where the compression finds them.
    files = sorted((each for each in home.rglob("*") if each.is_file()), key=lambda each: each.stat().st_size)
    with tarfile.open(archive, "w:xz") as packed:
        for file in files:
            if file.suffix not in (".png", ".lock") and file.name != ".lock":
                file.write_bytes(file.read_bytes().replace(checkout, b"/".ljust(len(checkout), b"_")))
                packed.add(file, file.relative_to(home))


if __name__ == "__main__":
    archive = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["ONNX_ETA_HOME"] = str(home := Path(scratch, "home"))
        fill(Path("models"))
        (home / "contents.json").write_text(json.dumps(contents()))
        pack(home, archive)
