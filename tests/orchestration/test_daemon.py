"""The real daemon, left alone with a home."""

import json
import time
from contextlib import suppress

import dagster as dg
import psutil
import pytest
from command_line import eventually, free_port
from command_line import onnx_eta as command
from graphs import TINY, save_model
from made_up_runs import flat_table
from unattended import chat_tool, record_canaries, register_calibration

import onnx_eta
from onnx_eta.collection.canaries import Canaries, time_canaries
from onnx_eta.collection.store import RunStore
from onnx_eta.orchestration.instance import open_instance

pytestmark = pytest.mark.slow

SOON = {
    "CANARY_CRON": "* * * * *",
    "RETRAIN_CRON": "* * * * *",
    "SENSOR_SECONDS": "5",
    "CANARY_SECONDS": "0.5",
    "INBOX_QUIET_SECONDS": "1",
}


def soon(check):
    return eventually(check, seconds=900)


def kill_with_children(pid):
    for process in [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def test_the_daemon_takes_in_files_retrains_once_and_recalibrates_after_drift(home, tmp_path, monkeypatch):
    def runs(job, *statuses):
        return instance.get_runs(dg.RunsFilter(job_name=job, statuses=statuses or None))

    def skip_reasons(name, since):
        return " ".join(
            tick.skip_reason or ""
            for state in instance.all_instigator_state()
            if state.instigator_name == name
            for tick in instance.get_ticks(state.instigator_origin_id, state.selector_id, after=since)
        )

    for name, value in SOON.items():
        monkeypatch.setenv(f"ONNX_ETA_{name}", value)
    models, tables = home.folder("inbox/models"), home.folder("inbox/runs")
    model = save_model(tmp_path, TINY).read_bytes()
    (models / "whole.onnx").write_bytes(model)
    (models / "half.onnx").write_bytes(model[:20])
    (models / "page.onnx").write_text("<html>")
    flat_table(6).to_csv(tables / "runs.csv")

    with chat_tool() as chat, open_instance(home) as instance:
        monkeypatch.setenv("ONNX_ETA_WEBHOOK", chat.url)
        with onnx_eta.ui(dagster_port=free_port(), mlflow_port=free_port()):
            soon(
                lambda: (
                    not list(tables.iterdir()) and [each.name for each in models.iterdir()] == ["half.onnx"]
                )
            )
            assert set(RunStore(home).measured.for_training().rows["model"]) == {"whole.onnx"}
            assert "web page" in next(home.root.glob("inbox/set-aside/*/page.onnx.reason.txt")).read_text()
            stored_at = time.time()
            soon(lambda: "as it was" in skip_reasons("weekly_retraining", since=stored_at))
            assert home.champion.exists() and not runs("canaries") and not chat.messages
            trainings = len(runs("train"))

            # A machine that was once ten times as fast, and has had one slow night since.
            record_canaries(home, 0.1, 0.1, 1, min_ms=time_canaries(0))
            register_calibration(home)
            (recalibration,) = soon(lambda: runs("calibrate", dg.DagsterRunStatus.STARTED))
            assert Canaries(home).latest("local").verdict == "drifted"
            soon(lambda: chat.messages)

            start = soon(lambda: instance.all_logs(recalibration.run_id, dg.DagsterEventType.RUN_START))
            kill_with_children(start[0].dagster_event.pid)
            soon(lambda: runs("calibrate", dg.DagsterRunStatus.FAILURE) and len(chat.messages) > 1)
            status = json.loads(command("status", "--json", status=1).stdout)
            assert (len(runs("calibrate")), len(runs("train"))) == (1, trainings)

    assert [each["kind"] for each in chat.messages] == ["drift", "failed job"]
    assert [each["kind"] for each in status["problems"]] == ["failed job", "drift"]
    assert "killed" in status["problems"][0]["cause"] and status["daemon_alive"]
    assert [len(status[key]) for key in ("champions", "waiting", "set_aside")] == [2, 1, 1]


def test_a_sensor_that_keeps_failing_is_a_problem_until_it_ticks_well(home, monkeypatch):
    monkeypatch.setenv("ONNX_ETA_SENSOR_SECONDS", "5")
    (obstacle := home.folder("inbox") / "runs").touch()
    with onnx_eta.ui(dagster_port=free_port(), mlflow_port=free_port()):
        (problem,) = soon(lambda: onnx_eta.status().problems)
        assert (problem.kind, problem.subject) == ("failing automation", "new_runs")
        assert str(obstacle) in problem.cause
        obstacle.unlink()
        soon(lambda: onnx_eta.status().healthy)
    assert not onnx_eta.status().jobs
