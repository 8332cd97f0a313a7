"""The homes that earlier releases made open whole, answer the same, serve and train again.

tests/support/archive_home.py makes an archive, which is named after its release's commit.
"""

import json
import shutil
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path
from pkgutil import resolve_name

import plain_mlflow
import pytest
from banks_runtime import as_in_the_bank
from command_line import ROOT
from from_the_bank import replayed_timings
from stored_homes import GONE, HOST, contents, history, predictions

import onnx_eta
from onnx_eta.collection.calibration import calibrating
from onnx_eta.hardware.local_machine import describe_system
from onnx_eta.orchestration.assets import calibration

RELEASES = sorted(each.name.removesuffix(".tar.xz") for each in ROOT.glob("tests/stored_homes/*.tar.xz"))
# The only answers that may differ from a release's. Each has a test of its own below.
ANSWERED_ANEW = {
    "f7a00af": {
        "standard attention": "It got the timings of com.microsoft::Attention, which is another kernel.",
        "fused attention in the catalog": "It counted no work for ONNX Runtime's fused operators.",
        "family long_attention": "It has such an operator, and is asked of the catalog too.",
    },
    "each": {
        "more threads than calibrated": "They got no gain, or one factor for the whole model.",
        "more threads than cores": "Their intervals were far too wide.",
        "fingerprint": "It is fitted on top of the pretrained predictor, which a release may train again.",
    },
}
OF_THE_FOOTPRINT = "peak_memory_mb", "load_ms"


def only(*releases):
    return pytest.mark.parametrize("archive", releases, indirect=True)


since_fingerprints = only(*(each for each in RELEASES if each != "f7a00af"))


def moved(then, now, rel=0.01):
    """Give what differs, with both values. A host with other vectors derives the kernels anew."""
    same = {
        key: pytest.approx(each, rel=rel) if isinstance(each, float) else each for key, each in then.items()
    }
    return {key: (then[key], now.get(key)) for key in then if now.get(key, "absent") != same[key]}


def named(figure, figures):
    return {key: each for key, each in figures.items() if key.endswith(f": {figure}")}


@pytest.fixture(scope="session")
def unpacked(tmp_path_factory):
    return tmp_path_factory.mktemp("stored")


@pytest.fixture(params=RELEASES)
def archive(request, unpacked, monkeypatch):
    """The unpacked archive is the working folder, where the questions find their models."""
    if not (folder := unpacked / request.param).exists():
        with tarfile.open(ROOT / f"tests/stored_homes/{request.param}.tar.xz") as packed:
            packed.extractall(folder, filter="data")
    monkeypatch.chdir(folder)
    return json.loads(Path("recorded.json").read_text()) | {"release": request.param}


@pytest.fixture
def old(archive, home):
    """Give what the release said. The current home is a copy of its home."""
    shutil.copytree("home", home.root)
    return archive


def answers(old, question, **changes):
    """Give the release's figures and today's, but for the footprint, which varies a little with the host."""
    both = old["predictions"][question], predictions(old["questions"][question] | changes)
    return [{key: each[key] for key in each if not key.endswith(OF_THE_FOOTPRINT)} for each in both]


def test_it_holds_its_runs_timings_machines_and_versions(old):
    assert contents() == old["contents"]


@pytest.mark.slow
@as_in_the_bank
def test_it_predicts_the_recorded_numbers(old):
    anew = ANSWERED_ANEW["each"] | ANSWERED_ANEW.get(old["release"], {})
    differences = {name: moved(*answers(old, name)) for name in old["questions"] if name not in anew}
    assert len(differences) > 20
    assert {name: each for name, each in differences.items() if each} == {}


def test_its_champions_come_back_from_the_registrys_files(old, home):
    before = [answers(old, name)[1] for name in ("catalog", "breakdown")]
    for file in home.root.glob("champions/ca*.onnx"):
        file.unlink()
    onnx_eta.promote(1)
    onnx_eta.promote(1, machine=HOST)
    assert [answers(old, name)[1] for name in ("catalog", "breakdown")] == before


@as_in_the_bank
def test_its_machine_file_answers_the_same_in_an_empty_home(archive):
    onnx_eta.add_machine("host.json", name="priced", price_per_hour=0.25)
    assert moved(*answers(archive, "carried")) == {}


@as_in_the_bank
@since_fingerprints
def test_its_footprint_champion_answers(old, home):
    """The `basic` graph is the same on every host."""
    recorded, question = old["predictions"]["breakdown"], old["questions"]["breakdown"] | {"variant": "basic"}
    then = {
        key: each for key, each in recorded.items() if " basic: " in key and key.endswith(OF_THE_FOOTPRINT)
    }
    assert moved(then, predictions(question)) == {}
    (home.root / "champions/footprint.onnx").unlink()
    assert moved(then, predictions(question)) != {}


@since_fingerprints
def test_its_fingerprint_still_fits_the_machine(old):
    then, now = answers(old, "fingerprint")
    assert moved(named("name", then) | named("method", then) | named("min_ms", then), now, rel=0.15) == {}


@as_in_the_bank
@since_fingerprints
def test_its_sound_measurement_anchors_and_its_flagged_one_is_kept(old):
    runs = onnx_eta.runs(each=True).runs
    (sound,), (flagged,) = (
        [each for each in runs if each.model == old["questions"][name]["models"]]
        for name in ("anchored", "flagged")
    )
    (prediction,) = onnx_eta.predict(sound.model, machine=HOST, threads=1)
    assert (prediction.anchored_on, prediction.min_ms) == (sound.id, pytest.approx(sound.min_ms))
    assert (sound.quality, flagged.quality) == ("ok", "oversubscribed")
    asked = onnx_eta.predict(flagged.model, machine=[HOST, "c7a.large"], threads=[1, flagged.threads])
    assert {each.anchored_on for each in asked} == {None}


def test_more_threads_than_cores_take_the_same_time(old):
    then, now = answers(old, "more threads than cores")
    assert moved(named("min_ms", then) | named("average_ms", then), now) == {}


@only("f7a00af")
def test_the_standard_attention_is_not_taken_for_microsofts(old):
    (prediction,) = onnx_eta.predict(**old["questions"]["standard attention"])
    assert prediction.method == "calibrated"
    assert any("not measured Attention" in each for each in prediction.warnings)


@as_in_the_bank
def test_more_threads_than_were_calibrated_take_less_time(old):
    then, now = ([*named("min_ms", each).values()] for each in answers(old, "more threads than calibrated"))
    assert then[0] == pytest.approx(now[0], rel=0.01)
    assert now[0] * 2 / 8 <= now[1] < 0.8 * now[0]


@as_in_the_bank
@only("f7a00af")
def test_the_catalog_counts_a_fused_attention(old):
    (then,), (now,) = (
        named("min_ms", each).values() for each in answers(old, "fused attention in the catalog")
    )
    assert then < 0.001 < 0.1 < now
    assert {key.split()[2] for key in moved(*answers(old, "family long_attention"))} == {"epyc"}


def test_dagster_shows_its_runs(old, home):
    shown = {each.job: (each.run_id, each.state) for each in onnx_eta.status().jobs if each.run_id}
    assert {"calibrate", "train"} <= shown.keys()
    assert shown.items() <= {job: (run_id, "success") for run_id, job, *_ in old["history"]}.items()
    assert history(home.root) == old["history"]


def test_the_classes_that_a_stored_dagster_yaml_names_exist():
    """A fleet's file names the second, and no archive is of a fleet."""
    for name in ("WatchedLauncher", "TrainerByDefault"):
        assert isinstance(resolve_name(f"onnx_eta.orchestration.supervision:{name}"), type)


@pytest.mark.slow
@pytest.mark.parametrize(("question", "machine"), [("catalog", None), ("breakdown", HOST)])
def test_its_champions_are_served(old, question, machine):
    with onnx_eta.serve(port=0, machine=machine) as servers:
        (url,) = servers.urls.values()
        assert moved(answers(old, question)[1], answers(old, question, server=url)[1]) == {}


@pytest.mark.slow
def test_plain_mlflow_runs_its_models_before_any_command_has_opened_it(old, home):
    # MLflow records full paths, so the home is put back as if it had been made here.
    with closing(sqlite3.connect(home.root / "mlflow.db")) as database, database:
        for table, column in (("model_versions", "storage_location"), ("logged_models", "artifact_location")):
            rest = f"substr({column}, instr({column}, '/mlflow-artifacts/'))"
            update = f"UPDATE {table} SET {column} = ? || {rest} WHERE instr({column}, ?)"
            database.execute(update, (home.root.as_uri(), GONE))
    assert moved(old["plain MLflow"], plain_mlflow.answers(home.root), rel=1e-4) == {}


@pytest.mark.slow
def test_it_trains_again_and_the_gate_compares_with_its_champion(old, home, low_effort):
    version = onnx_eta.train()
    flagged = [each for each in onnx_eta.runs(each=True).runs if each.quality not in (None, "ok")]
    assert (version.version, version.rows) == (2, onnx_eta.models()[0].rows - len(flagged))
    assert version.comparisons
    assert "version 1" in version.gate_reason
    *earlier, (_, job, status, _) = history(home.root)
    assert (earlier, job, status) == (old["history"], "train", "SUCCESS")


@pytest.fixture
def made_here(old, home):
    """Give the stored host this one's kind, which names its files and is a digest of its hardware."""
    then, now = old["contents"]["machines"][HOST][0], describe_system().kind
    for file in [*home.root.rglob("*.json"), home.root / "mlflow.db"]:
        file.write_bytes(file.read_bytes().replace(then.encode(), now.encode()))
    for path in list(home.root.rglob(f"*{then}*")):
        path.rename(path.with_name(path.name.replace(then, now)))


@pytest.fixture
def briefly(made_here, low_effort, monkeypatch):
    """Calibration adds a few of the bank's timings of a Zen 3, on which the archives were made.

    This host's own would contradict the stored ones, by as much as its CPU is faster or slower.
    """

    def collect_from_the_bank(store, seconds, *others):
        assert calibrating.collect_operators(store, 0, *others) == 0
        store.add(rows := [row for row in replayed_timings("zen3") if row["threads"] == 1][:5])
        return len(rows)

    monkeypatch.setattr(calibrating, "_FEWEST_NETWORKS", 0)
    monkeypatch.setattr(calibration, "collect_operators", collect_from_the_bank)


@pytest.mark.slow
def test_it_calibrates_on_top_of_its_timings_and_the_gate_compares_with_its_champion(old, briefly):
    def versions():
        return set(named("version", answers(old, "breakdown")[1]).values())

    runs = {each.id for each in onnx_eta.runs(each=True).runs}
    version = onnx_eta.calibrate(budget_minutes=1, threads=1)
    assert runs < {each.id for each in onnx_eta.runs(each=True).runs}
    assert version.version == 2
    assert version.rows > onnx_eta.models(machine=HOST)[0].rows
    assert version.comparisons
    onnx_eta.promote(2, machine=HOST)
    assert versions() == {2}
    onnx_eta.rollback(machine=HOST)
    assert versions() == {1}
