import shutil
import subprocess
import sys
import zipfile

from command_line import ROOT

import onnx_eta

FOLDERS = ["collection", "features", "kernels", "orchestration", "registry", "reporting", "training"]


def test_the_public_api_is_these_names():
    functions = "evaluate export_model import_runs inspect models predict promote run serve train ui"
    functions += (
        " add_machine export_machine machines measure profile_machine calibrate coverage register_operator"
    )
    results = "Evaluation ImportReport Inspection ModelVersion Prediction Score Servers SpecSheet"
    results += " CheckedPrediction MachineProfile MeasureOptions Measurement"
    results += " Breakdown Coverage Layer OperatorCoverage TimeSpent"
    errors = "BuildError InputError MissingExtraError NoChampionError OnnxEtaError"
    assert onnx_eta.__all__ == sorted(f"{functions} {results} {errors}".split())
    assert all(getattr(onnx_eta, name).__name__ == name for name in onnx_eta.__all__)


def test_the_wheel_has_every_module(tmp_path):
    source = shutil.copytree(
        ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "*.egg-info", "build")
    )
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, source], check=True
    )
    expected = {
        f"onnx_eta/{path.relative_to(ROOT)}" for folder in FOLDERS for path in ROOT.glob(f"{folder}/**/*.py")
    }
    expected |= {str(path.relative_to(ROOT)) for path in ROOT.glob("onnx_eta/**/*.py")} | {
        "onnx_eta/py.typed"
    }
    expected |= {f"onnx_eta/kernels/native/{path.name}" for path in ROOT.glob("kernels/native/*")}
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if name.startswith("onnx_eta/")} == expected
