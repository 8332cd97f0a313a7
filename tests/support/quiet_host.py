"""A pytest plugin that fakes a quiet host. Tests run two at a time, which would flag their timings."""

import os
from pathlib import Path

import pytest
from children import sitecustomize

sitecustomize.collect_garbage_seldom()


@pytest.fixture(scope="session", autouse=True)
def _quiet_host():
    with pytest.MonkeyPatch.context() as patch:
        sitecustomize.fake_quiet_host(patch.setattr)
        yield patch


@pytest.fixture(scope="session", autouse=True)
def _customised_children():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(sitecustomize.__file__).parent), prepend=os.pathsep)
        yield


@pytest.fixture
def real_host(_quiet_host, monkeypatch):
    """Timings in this process are judged as a user's are."""
    _quiet_host.undo()
    yield
    monkeypatch.undo()
    sitecustomize.fake_quiet_host(_quiet_host.setattr)


@pytest.fixture
def quiet_children(monkeypatch):
    """The host is quiet for the processes that the test starts, too."""
    monkeypatch.setenv(sitecustomize.QUIET, "1")
