"""Wrap an exported predictor as an MLflow model."""

import tempfile
import warnings
from importlib.metadata import version
from pathlib import Path

import mlflow.pyfunc
import onnx
import onnx.utils
import pandas as pd
from mlflow.models import infer_signature

from onnx_eta.features.columns import DOUBTS, ESTIMATES
from onnx_eta.registry.requests import signature
from onnx_eta.registry.versions import PREDICTOR_FILE

_HERE = Path(__file__).parent


def _requirements() -> list[str]:
    return [f"{name}=={version(name)}" for name in ("onnx-eta", "onnxruntime", "mlflow")]


def only_target(model: onnx.ModelProto, target: str) -> onnx.ModelProto:
    """The part of an export that one target's winner needs."""
    outputs = [name for name in ESTIMATES if name.endswith(target)] + DOUBTS
    part = onnx.utils.Extractor(model).extract_model([each.name for each in model.graph.input], outputs)
    part.metadata_props.extend(model.metadata_props)
    return part


def log_predictor(
    name: str, model: onnx.ModelProto, example: pd.DataFrame, *, calibrated: bool = False
) -> str:
    """Log a predictor to the active run, and give its URI."""
    outputs = [output.name for output in model.graph.output if output.name in ESTIMATES]
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, Path(folder, PREDICTOR_FILE))
        logged = mlflow.pyfunc.log_model(
            name=name,
            python_model=str(_HERE / ("calibrated_model.py" if calibrated else "fixed_model.py")),
            artifacts={"predictor": str(Path(folder, PREDICTOR_FILE))},
            signature=infer_signature(example) if calibrated else signature(outputs),
            input_example=example,
            pip_requirements=_requirements(),
        )
    return str(logged.model_uri)


def save_following_model(folder: Path) -> None:
    with warnings.catch_warnings(action="ignore"):  # that it has no input example; the versions have one
        mlflow.pyfunc.save_model(
            str(folder),
            python_model=str(_HERE / "following_model.py"),
            signature=signature(ESTIMATES),
            pip_requirements=_requirements(),
        )
