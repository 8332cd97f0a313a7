"""The MLflow model that `onnx-eta serve` runs. MLflow's server reads an alias once; this follows it."""

from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel, PythonModelContext

from onnx_eta.home import Home
from onnx_eta.registry.following import Follower
from onnx_eta.registry.requests import checked_rows
from onnx_eta.registry.versions import Registry


class FollowingModel(PythonModel):
    def load_context(self, context: PythonModelContext) -> None:
        self._follower = Follower(Registry(Home.current()))
        self._follower.start()

    # MLflow would make a schema of a hint on the request, and read the hints again for each one.
    def predict(self, context, model_input, params=None):  # type: ignore[no-untyped-def]
        return self._follower.champion.answer(checked_rows(model_input))


set_model(FollowingModel())
