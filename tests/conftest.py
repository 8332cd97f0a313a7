"""Fixtures import the pipeline's libraries themselves, so that a base install can run its tests."""

import gc
import os
import re
import shutil
import tempfile

import pytest
from command_line import ROOT, in_process
from graphs import RARE, save_model
from hypothesis import settings
from shared_homes import FULL_EFFORT, LOW_EFFORT, copy_of

import onnx_eta
from onnx_eta.home import Home

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")

LONGEST_FILES = ["test_fleet", "test_daemon", "test_nothing_lost", "test_pages", "test_published_run"]
MEMORY_DISK, ROOM_BYTES = "/dev/shm", 8 * 2**30


def pytest_configure():
    """Keep temporary files in memory if there is room. On a disk, Dagster's SQLite is three times as slow."""
    if "TMPDIR" not in os.environ and os.access(MEMORY_DISK, os.W_OK):
        disk = os.statvfs(MEMORY_DISK)
        if disk.f_bavail * disk.f_frsize > ROOM_BYTES and not disk.f_flag & os.ST_NOEXEC:
            os.environ["TMPDIR"] = tempfile.tempdir = MEMORY_DISK


def pytest_collection_finish():
    gc.freeze()  # or each full collection would search all that was imported


def pytest_itemcollected(item):
    if {"_trained_once", "_calibrated_once"} & set(item.fixturenames) or item.get_closest_marker("alone"):
        item.add_marker("slow")


@pytest.hookimpl(trylast=True)  # after -m has chosen
def pytest_collection_modifyitems(items):
    """Hand out the longest files first, so that the two workers end together.

    The next file makes the trained home, and those that would only wait for it come last.
    """
    waiting = list(dict.fromkeys(item.path for item in items if "_trained_once" in item.fixturenames))
    longest = {
        item.path: LONGEST_FILES.index(item.path.stem)
        for item in items
        if item.path.stem in LONGEST_FILES and item.get_closest_marker("slow")
    }
    turns = {path: 2 * (path != waiting[0]) for path in waiting}
    items.sort(key=lambda item: (longest.get(item.path, len(LONGEST_FILES)), turns.get(item.path, 1)))


@pytest.fixture(scope="session", autouse=True)
def _own_host_lock(tmp_path_factory):
    """With one lock for all, two workers could never train at once."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ONNX_ETA_HOST_LOCK", str(tmp_path_factory.mktemp("lock") / "host.lock"))
        yield


def use_home(patch, path):
    for setting in os.environ.keys() - {"ONNX_ETA_HOST_LOCK"}:
        if setting.startswith(("ONNX_ETA_", "MLFLOW_TRACKING_URI", "DAGSTER_HOME", "COLUMNS")):
            patch.delenv(setting)
    patch.setenv("ONNX_ETA_HOME", str(path))
    return Home.current()


@pytest.fixture(autouse=True)
def home(monkeypatch, tmp_path):
    """An empty home, so that no test touches the user's."""
    return use_home(monkeypatch, tmp_path / "home")


@pytest.fixture
def low_effort(home, monkeypatch):
    """Short fits, for a test of what surrounds them. The test's subprocesses and servers inherit it."""
    monkeypatch.setenv(*LOW_EFFORT)


@pytest.fixture(scope="session")
def _trained_once(pytestconfig, tmp_path_factory):
    """Version 1 from 6 made-up models with a low effort, and version 2, the champion, from 80."""
    from made_up_runs import flat_table

    def train_twice(root):
        for models, effort in ((6, LOW_EFFORT), (80, FULL_EFFORT)):
            with pytest.MonkeyPatch.context() as patch:
                use_home(patch, root)
                patch.setenv(*effort)
                flat_table(models).to_csv(table := root.with_name("runs.csv"), index=False)
                onnx_eta.import_runs(table)
                onnx_eta.train()

    cache, folder = pytestconfig.cache.mkdir("trained"), tmp_path_factory.mktemp("trained")
    return Home(copy_of(train_twice, cache, folder / "a home"))


@pytest.fixture
def trained(_trained_once, home, monkeypatch):
    monkeypatch.setenv("ONNX_ETA_HOME", str(_trained_once.root))
    return Home.current()


@pytest.fixture(scope="session")
def _calibrated_once(pytestconfig, tmp_path_factory):
    """The folder of a home in which `calibrate` ran, on timings from the bank."""
    from from_the_bank import replay_measurements

    def calibrate(root):
        with pytest.MonkeyPatch.context() as patch:
            use_home(patch, root)
            replay_measurements(patch)
            own = save_model(root.parent, RARE % "Atan")
            in_process("calibrate", "--budget", "1.6", "--like", own, "--dim", "N=8")

    cache, folder = pytestconfig.cache.mkdir("calibrated"), tmp_path_factory.mktemp("calibrated")
    return copy_of(calibrate, cache, folder / "home")


@pytest.fixture
def page():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 1600, "height": 1000})
        page.route(re.compile(r"^https?://(?!127\.0\.0\.1)"), lambda route: route.abort())
        page.set_default_timeout(120_000)
        yield page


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
    from onnx_eta.collection.importers.reading import read_runs

    return read_runs(published_archive).runs
