"""Wrap an exported predictor as an MLflow model, with a copy of the code that it runs."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from importlib import import_module
from inspect import getfile, ismodule
from pathlib import Path
from types import ModuleType

import mlflow.pyfunc
import msgspec
import numpy
import onnx
import onnx.utils
import onnxruntime
import pandas as pd
import psutil
from mlflow.entities import LoggedModel
from mlflow.models import Model

from onnx_eta.columns import ESTIMATES, UNFAMILIARITY_FLAGS
from onnx_eta.hardware.profile_files import write_profile
from onnx_eta.hardware.profiles import MachineProfile
from onnx_eta.inference.predictor import Subject
from onnx_eta.registry.serving.requests import signature
from onnx_eta.registry.tracking.runs import RecordedRun
from onnx_eta.registry.versions.artifacts import PREDICTOR_FILE, PROFILE_FILE, VALIDATION_ROWS_FILE

# The versions are the modules', since ONNX Runtime's GPU builds are packages of other names.
_REQUIREMENTS = [
    f"{each.__name__}=={each.__version__}" for each in (mlflow, msgspec, numpy, onnx, onnxruntime, pd, psutil)
]
_IMPORT = re.compile(r"^from (onnx_eta[\w.]*) import (\([^)]*|.*)", re.MULTILINE)
_NO_TELEMETRY = 'import os\n\nos.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")\n'


def only_target(model: onnx.ModelProto, target: str) -> onnx.ModelProto:
    """Extract the part of an export that one target's winner needs."""
    outputs = [name for name in ESTIMATES if name.endswith(target)] + UNFAMILIARITY_FLAGS
    part = onnx.utils.Extractor(model).extract_model([each.name for each in model.graph.input], outputs)
    part.metadata_props.extend(model.metadata_props)
    return part


def log_predictor(
    run: RecordedRun,
    name: str,
    model: onnx.ModelProto,
    example: pd.DataFrame,
    validation_rows: pd.DataFrame | None = None,
    subject: Subject = None,
) -> LoggedModel:
    kind = "catalog" if subject is None else "footprint" if subject == "footprint" else "calibrated"
    client, logged = run.client, run.create_model(name)
    outputs = [output.name for output in model.graph.output if output.name in ESTIMATES]
    script = Path(__file__).with_name(f"{kind}_model.py")
    with tempfile.TemporaryDirectory() as scratch:
        (files := Path(scratch, "files")).mkdir()
        package, code = Path(scratch, "model"), Path(scratch, f"onnx_eta_{logged.model_id}".replace("-", "_"))
        standalone_script = _bundle(script, code)
        onnx.save(model, files / PREDICTOR_FILE)
        if validation_rows is not None:
            validation_rows.to_parquet(files / VALIDATION_ROWS_FILE)
        if isinstance(subject, MachineProfile):
            write_profile(subject, files / PROFILE_FILE)
        mlflow.pyfunc.save_model(
            package,
            mlflow_model=Model(logged.artifact_location, run.id, model_id=logged.model_id),
            python_model=str(script),
            code_paths=[str(code)],
            artifacts={file.stem: str(file) for file in files.iterdir()},
            signature=None if subject else signature(outputs),  # None has MLflow run the example to find it
            input_example=example,
            pip_requirements=_REQUIREMENTS,
        )
        (package / script.name).write_text(standalone_script, "utf-8")  # MLflow has tried the original
        shutil.rmtree(package / "__pycache__", ignore_errors=True)
        client.log_model_artifacts(logged.model_id, str(package))
    return client.finalize_logged_model(logged.model_id, "READY")


def _bundle(script: Path, package: Path) -> str:
    """Copy the modules that `script` imports into a new package, and give the script that imports that.

    So the model needs no install of onnx-eta. Under a name of its own, the copy neither hides an installed
    one nor is hidden by it.
    """

    def renamed(source: Path) -> str:
        return source.read_text("utf-8").replace("from onnx_eta.", f"from {package.name}.")

    waiting, copied = set(_imported_by(script)), set()
    while waiting:
        copied.add(module := waiting.pop())
        source, folder = Path(getfile(module)), package.joinpath(*str(module.__package__).split(".")[1:])
        folder.mkdir(parents=True, exist_ok=True)
        (folder / source.name).write_text(renamed(source), "utf-8")
        for table in source.parent.glob(f"{source.stem}.toml"):
            shutil.copy(table, folder)
        waiting |= set(_imported_by(source)) - copied
    (package / "__init__.py").write_text(_NO_TELEMETRY)
    return renamed(script)


def _imported_by(source: Path) -> Iterator[ModuleType]:
    for name, members in _IMPORT.findall(source.read_text("utf-8")):
        yield (module := import_module(name))
        yield from filter(ismodule, (getattr(module, each, None) for each in re.findall(r"\w+", members)))
