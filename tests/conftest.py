import pytest
from command_line import ROOT
from hypothesis import settings
from made_up_runs import flat_table

import onnx_eta
from onnx_eta.collection.reading import read_runs
from onnx_eta.home import Home

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


def use_home(patch, path):
    for setting in ("ONNX_ETA_PUBLISHED", "ONNX_ETA_MODELS", "MLFLOW_TRACKING_URI", "DAGSTER_HOME"):
        patch.delenv(setting, raising=False)
    patch.setenv("ONNX_ETA_HOME", str(path))
    return Home.current()


@pytest.fixture(autouse=True)
def home(monkeypatch, tmp_path):
    """An empty home, so that no test touches the user's."""
    return use_home(monkeypatch, tmp_path / "home")


@pytest.fixture(scope="session")
def _trained_once(tmp_path_factory):
    """Version 1 from 6 made-up models, and version 2, the champion, from 80."""
    folder = tmp_path_factory.mktemp("trained")
    with pytest.MonkeyPatch.context() as patch:
        home = use_home(patch, folder / "a home")
        for models in (6, 80):
            flat_table(models).to_csv(folder / "runs.csv", index=False)
            onnx_eta.import_runs(folder / "runs.csv")
            onnx_eta.train()
    return home


@pytest.fixture
def trained(_trained_once, home, monkeypatch):
    return use_home(monkeypatch, _trained_once.root)


@pytest.fixture(scope="session")
def shared():
    if not (ROOT.parent / "shared/published-runs").is_dir():
        pytest.skip("needs the published runs in ../shared")
    return ROOT.parent / "shared"


@pytest.fixture(scope="session")
def published_archive(shared):
    return shared / "published-runs/onnx-predict-43cbfca.tar.gz"


@pytest.fixture(scope="session")
def published(published_archive):
    return read_runs(published_archive).runs
