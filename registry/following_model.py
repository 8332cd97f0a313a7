"""The MLflow model that `onnx-eta serve` runs. MLflow's server reads an alias once; this follows it."""

import time

import pandas as pd
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel, PythonModelContext

from onnx_eta.home import Home
from onnx_eta.registry.exported import ExportedPredictor
from onnx_eta.registry.requests import checked_rows
from onnx_eta.registry.versions import Registry

_CHECK_EVERY_SECONDS = 1.0


class FollowingModel(PythonModel):
    def load_context(self, context: PythonModelContext) -> None:
        self._registry = Registry(Home.current())
        self._champion = self._load(self._registry.champion_version())
        self._checked = time.monotonic()

    def _load(self, version: int) -> tuple[int, ExportedPredictor]:
        with self._registry.file_of(version) as path:
            return version, ExportedPredictor(path)

    def predict(
        self, context: PythonModelContext, model_input: pd.DataFrame, params: object = None
    ) -> pd.DataFrame:
        if time.monotonic() - self._checked > _CHECK_EVERY_SECONDS:
            self._checked = time.monotonic()
            if (latest := self._registry.champion_version()) != self._champion[0]:
                self._champion = self._load(latest)
        version, predictor = self._champion
        return pd.DataFrame(predictor.answer(checked_rows(model_input))).assign(version=version)


set_model(FollowingModel())
