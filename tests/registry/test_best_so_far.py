"""What a challenger is held to: the best version so far, and whatever answers without it."""

from dataclasses import replace
from functools import cache

import onnxruntime
import pandas as pd
import pytest
from command_line import ROOT
from made_up_profiles import PROBED
from made_up_runs import flat_table
from registries import record_starter

from onnx_eta.collection.bank import Bank
from onnx_eta.collection.calibration.calibrating import FIRST_INDEX
from onnx_eta.collection.calibration.fingerprinting import NETWORKS, fingerprint_of
from onnx_eta.columns import TARGETS
from onnx_eta.hardware.machines import Machine
from onnx_eta.hardware.profile_store import ProfileStore
from onnx_eta.inference.catalog.predictor import Starter
from onnx_eta.inference.per_operator.adapting.pretrained_file import pretrained_file
from onnx_eta.inference.per_operator.for_machines import from_fingerprint
from onnx_eta.orchestration.assets.calibration import CALIBRATED, TimedTable, Timings
from onnx_eta.registry.gate import rules
from onnx_eta.registry.gate.challenges import CatalogChallenger, check_catalog, check_footprint
from onnx_eta.registry.versions.registry import Registry
from onnx_eta.targets import OF_A_PROCESS
from onnx_eta.training.per_operator.selection import NetworkTrial
from onnx_eta.training.per_operator.table import OperatorTable

BANK = Bank(ROOT / "bank")
HOST = replace(BANK.profile("zen3"), name="host", kind="host")
ZEN3 = pretrained_file().for_cpu("zen3")


def released(home, result, subject=None, **changes):
    """Register a version with that result of the gate, and promote it if it passed."""
    number = record_starter(home, subject, gate=result, **changes)
    if result.verdict.passed:
        Registry(home, subject).promote(number)
    return result.verdict


def catalog_gate(home, error, runs=None, retired=False):
    """A challenger that misses each run by `error`. The runs take what the starter predicts, unless given."""
    rows = flat_table(50).query("run_id == '3'")[::4] if runs is None else runs
    rows = rows.assign(architecture=rows["model"], split="unseen", machine="epyc", variant="enable_all")
    if runs is None:
        rows = rows.assign(**dict.fromkeys(TARGETS, 3 * Starter().run(dict(rows))["average_ms"]))
    own = rows.assign(**{f"predicted_{target}": rows[target] * (1 + error) for target in TARGETS})
    settings = own[:1][["machine", *PROBED.spec.row()]].assign(is_measured=True)
    challenger = CatalogChallenger(Starter(), own, lambda _: own[:0] if retired else own, settings, retired)
    return rules.GateResult(check_catalog(Registry(home), challenger), own)


def test_steps_that_are_each_within_the_limit_do_not_add_up(home):
    verdicts = [released(home, catalog_gate(home, error)) for error in (0.09, 0.07, 0.09, 0.1, 0.12)]
    assert [each.passed for each in verdicts] == [True, True, True, True, False]
    assert {each.comparisons[0].limit for each in verdicts[2:]} == {verdicts[2].comparisons[0].limit}
    assert "An earlier version" in verdicts[-1].reason


def test_overruling_the_gate_starts_a_new_record(home):
    assert [released(home, catalog_gate(home, error)).passed for error in (0.05, 0.2)] == [True, False]
    Registry(home).promote(2)
    assert catalog_gate(home, 0.21).verdict.passed


def test_a_limit_from_far_fewer_architectures_is_not_kept():
    def check(architectures, champion, challenger, limit):
        return rules.GateCheck("min_ms", "unseen", "all", architectures, champion, challenger, limit)

    now = [check(20, 0.1, 0.11, 0.15)]
    assert not rules.decide("version 2", now, [check(15, 0.05, 0.1, 0.101)]).passed
    assert rules.decide("version 2", now, [check(2, 0.05, 0.1, 0.101)]).passed


def test_nothing_to_compare_on_is_a_refusal():
    verdict = rules.decide("version 2", [])
    assert not verdict.passed and "onnx-eta models promote" in verdict.reason


def as_the_starter_says(factor, **changes):
    runs = flat_table(50).query("run_id == '3'")[::4].assign(variant="enable_all", **changes)
    return runs.assign(**dict.fromkeys(TARGETS, factor * Starter().run(dict(runs))["average_ms"]))


@pytest.mark.parametrize(("factor", "error", "passes"), [(2, 0.2, True), (1, 0.1, True), (1, 0.2, False)])
def test_with_all_runs_retired_the_champion_answers_the_new_ones(home, factor, error, passes):
    """Where it is right it may have seen them, so the figure of its own validation counts too."""
    released(home, catalog_gate(home, 0.08), metrics={"average_ms_unseen_capped_error": 0.08})
    verdict = catalog_gate(home, error, as_the_starter_says(factor), retired=True).verdict
    assert (verdict.passed, verdict.comparisons[0].target) == (passes, "average_ms")


@pytest.mark.parametrize(("factor", "passes"), [(2, True), (1.05, False)])
def test_a_first_catalog_is_held_to_the_starter(home, factor, passes):
    verdict = catalog_gate(home, 0.2, as_the_starter_says(factor, base_clock_mhz=3100.0)).verdict
    assert verdict.passed == passes and "the starter" in verdict.reason


def test_the_starter_is_not_asked_about_runs_that_it_was_fitted_on(home, published):
    runs = published.rows.query("variant == 'enable_all'").sample(200, random_state=0)
    verdict = catalog_gate(home, 0.2, runs.join(published.graphs, on="graph")).verdict
    assert verdict.passed and not verdict.comparisons


@pytest.mark.parametrize(("error", "passes"), [(0.06, True), (0.3, False)])
def test_a_footprint_predictor_from_other_networks_is_held_to_the_champions_figures(home, error, passes):
    def gate(error, networks):
        own = pd.DataFrame({"architecture": networks, "split": "unseen", "machine": ""}, networks)
        for target in OF_A_PROCESS:
            own = own.assign(**{target: 1.0, f"predicted_{target}": 1 + error})
        return rules.GateResult(check_footprint(Registry(home, "footprint"), own), own)

    figures = {f"{target}_unseen_capped_error": 0.05 for target in OF_A_PROCESS}
    released(home, gate(0.05, range(50)), "footprint", metrics=figures)
    assert gate(error, range(50, 100)).verdict.passed == passes


@cache
def _table():
    timings = pd.DataFrame(BANK.timings("zen3")).query("index % 10 == 0 and min_ms > 0")[:120]
    return OperatorTable.of(timings.assign(recording=""))


@cache
def _min_ms(file):
    feeds = (_table().feeds(each, file.features_version) for each in _table().networks.index)
    return pd.Series([file.answer(*each).estimates["min_ms"] for each in feeds])


def calibration_gate(home, error, like=ZEN3, runtime=onnxruntime.__version__, in_the_bank=0):
    """A challenger that misses by `error` on a host whose new networks take what the file `like` predicts.

    The first networks are `in_the_bank`. It misses those widely, and the pretrained predictor not at all.
    """
    networks = _table().networks.assign(onnxruntime=runtime)
    is_old = pd.Series(networks.index < in_the_bank)
    measured = _min_ms(ZEN3).where(is_old, _min_ms(like))
    networks = networks.assign(min_ms=measured, index=networks["index"] + FIRST_INDEX * ~is_old)
    predicted = (networks["min_ms"] * is_old.map({True: 2, False: 1 + error})).to_numpy()
    winners = {"min_ms": NetworkTrial(None, {"unseen": predicted}, {}, networks.index, None)}
    timed = TimedTable(Timings(HOST, effort=1), replace(_table(), networks=networks))
    return CALIBRATED.gate(timed, None, winners, home)


@cache
def slow_fingerprint():
    rows = [row for row in BANK.timings("zen3") if row["name"] in NETWORKS]
    slow = [
        row | {"traced_us": [2 * us for us in row["traced_us"]], "min_ms": 2 * row["min_ms"]} for row in rows
    ]
    return replace(fingerprint_of(slow), onnxruntime=onnxruntime.__version__)


@cache
def slow_file():
    return from_fingerprint(Machine.of(HOST), slow_fingerprint())


def with_a_champion(home, runtime):
    file = ZEN3.adapted(ZEN3.adaptation, {"onnxruntime": runtime, "name": "onnx-eta-calibrated-host"})
    result, figures = calibration_gate(home, 0.02, runtime=runtime), {"min_ms_unseen_capped_error": 0.02}
    assert released(home, result, HOST, predictor=file.standalone(), metrics=figures).passed


@pytest.mark.parametrize(("error", "passes"), [(0.01, True), (0.15, False)])
def test_a_first_calibration_is_held_to_the_pretrained_predictor(home, error, passes):
    verdict = calibration_gate(home, error).verdict
    assert verdict.passed == passes and "onnx-eta-pretrained-zen3" in verdict.reason


def test_networks_of_the_bank_do_not_flatter_the_pretrained_predictor(home):
    assert calibration_gate(home, 0.01, in_the_bank=60).verdict.passed


def test_a_calibration_is_held_to_the_fingerprint_where_that_answers(home):
    fingerprint, fitted = slow_fingerprint(), slow_file()
    assert calibration_gate(home, 0.15, fitted).verdict.passed
    ProfileStore(home).keep_own(replace(HOST, fingerprint=fingerprint))
    verdict = calibration_gate(home, 0.15, fitted).verdict
    assert not verdict.passed and "onnx-eta-fingerprint" in verdict.reason


def test_a_champion_for_another_onnx_runtime_is_compared_on_the_new_timings(home):
    with_a_champion(home, "1.0")
    assert "worse than version 1" in calibration_gate(home, 0.15).verdict.reason
    assert calibration_gate(home, 0.15, slow_file()).verdict.passed


def test_a_host_that_has_not_pulled_the_champion_does_not_replace_it_with_a_worse_one(home):
    slower = slow_file()
    assert released(home, calibration_gate(home, 0.02, slower), HOST, predictor=slower.standalone()).passed
    home.calibrated(HOST.kind).unlink()
    assert "worse than version 1" in calibration_gate(home, 0.15, slower).verdict.reason
