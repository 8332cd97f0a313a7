"""The executor and the worker, with a real Redis between them."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import dagster as dg
import psutil
import pytest
from command_line import ROOT, eventually, free_port
from fragile_jobs import fragile_job, fragile_job_of_dagster

from onnx_eta.api.servers import LOOPBACK, is_listening
from onnx_eta.orchestration.fleet.connections import require_broker
from onnx_eta.orchestration.fleet.leases import name_prefix, worker_of
from onnx_eta.orchestration.fleet.local_servers import Redis
from onnx_eta.orchestration.fleet.placement import BROKER, QUEUE_TAG

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("redis-server"), reason="needs redis-server"),
]

# The worker's program, with a lease that is over in seconds.
OUR_WORKER = """
import runpy
from onnx_eta.orchestration.fleet import leases
leases.LEASE_SECONDS = 6
runpy.run_module("onnx_eta.orchestration.fleet.worker", run_name="__main__")"""
DAGSTERS_WORKER = f"""
import os, sys
from onnx_eta.orchestration.fleet.dagster_celery_internals import create_task, make_app
create_task(app := make_app(dict.fromkeys(["broker", "backend"], os.environ["{BROKER}"])))
app.start(["--quiet", "worker", "--pool", "solo", "--without-mingle", "--queues", sys.argv[1]])"""


@pytest.fixture
def start_worker(tmp_path, monkeypatch):
    port = free_port()
    redis = Redis(tmp_path / "redis", LOOPBACK, port, "secret")
    processes = [subprocess.Popen(redis.command())]
    monkeypatch.setenv(BROKER, redis.url)
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests/support"), prepend=os.pathsep)
    monkeypatch.setattr("dagster_celery.core_execution_loop.TICK_SECONDS", 0.1)
    eventually(lambda: is_listening(LOOPBACK, port))

    def start(queue, home, *, waits=True, program=OUR_WORKER, **options):
        command = [sys.executable, "-c", program, queue]
        environment = os.environ | {"ONNX_ETA_HOME": str(tmp_path / home)}
        processes.append(worker := subprocess.Popen(command, env=environment, **options))
        if waits:
            eventually(lambda: (worker_of(require_broker(), queue) or "").startswith(name_prefix(worker.pid)))
        return worker

    yield start
    for process in reversed(processes):
        process.terminate()
        process.wait()


@pytest.fixture
def diary(tmp_path):
    (tmp_path / "diary").touch()
    return tmp_path / "diary"


@pytest.fixture
def instance(tmp_path):
    (tmp_path / "dagster").mkdir()
    with dg.DagsterInstance.from_config(str(tmp_path / "dagster")) as instance:
        yield instance


@pytest.fixture
def execute(instance, diary):
    def execute(queue=None, job=fragile_job, **fate):
        config = {"ops": {"fragile": {"config": {"diary": str(diary), **fate}}}}
        tags = {QUEUE_TAG: queue} if queue else {}
        return dg.execute_job(dg.reconstructable(job), instance, config, tags)

    return execute


def home_of(result):
    assert result.success
    return result.asset_materializations_for_node("follower")[0].metadata["home"].value


def cause_of(result):
    return result.get_run_failure_event().event_specific_data.error.message


def test_a_run_keeps_to_its_queue_and_without_one_goes_to_the_trainer(
    start_worker, execute, instance, tmp_path
):
    start_worker("training", "trainer")
    start_worker("arm", "other")
    assert home_of(execute("arm")) == str(tmp_path / "other")
    result = execute()
    assert home_of(result) == str(tmp_path / "trainer")
    ended = instance.all_logs(result.run_id, dg.DagsterEventType.STEP_SUCCESS)
    assert [entry.step_key for entry in ended] == ["fragile", "urgent", "follower"]


def test_a_step_that_kills_its_process_is_tried_three_times(start_worker, execute, diary):
    start_worker("training", "trainer")
    assert "died 3 times" in cause_of(execute(deaths=4))
    assert len(diary.read_text().split()) == 3
    assert execute(deaths=4).success
    assert len(diary.read_text().split()) == 5


def test_a_step_outlives_its_killed_worker_only_with_our_leases(start_worker, execute, diary, instance):
    """If Dagster's own executor comes to take the step up again, the leases can go."""
    with ThreadPoolExecutor() as threads:
        first = start_worker("training", "trainer")
        ours = threads.submit(execute, stalls=1)
        step = psutil.Process(int(eventually(diary.read_text)))
        for process in (first, step):
            process.kill()
        start_worker("training", "trainer")
    assert ours.result().success and len(diary.read_text().split()) == 2

    diary.write_text("")
    with ThreadPoolExecutor() as threads, pytest.MonkeyPatch.context() as patch:
        first = start_worker("dagster", "plain", waits=False, program=DAGSTERS_WORKER)
        theirs = threads.submit(execute, job=fragile_job_of_dagster, stalls=1)
        try:
            eventually(diary.read_text)
            first.kill()
            (stuck,) = instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED]))
            start_worker("dagster", "plain", waits=False, program=DAGSTERS_WORKER)
            assert execute(job=fragile_job_of_dagster).success  # a later run has come and gone
            assert (
                len(diary.read_text().split()) == 2 and not instance.get_run_by_id(stuck.run_id).is_finished
            )
        finally:
            patch.delattr("celery.result.AsyncResult.ready")  # nothing else would end its wait
            theirs.exception()


def test_a_second_worker_is_refused_and_takes_over_once_the_first_is_stopped(
    start_worker, execute, diary, tmp_path
):
    first = start_worker("arm", "first")
    stale = tmp_path / "second/cache/queue-arm/stale"
    stale.parent.mkdir(parents=True)
    stale.touch()
    with ThreadPoolExecutor() as threads:
        run = threads.submit(execute, "arm", stalls=1)
        step = psutil.Process(int(eventually(diary.read_text)))
        refused = start_worker("arm", "second", waits=False, stderr=subprocess.PIPE, text=True)
        complaint = refused.communicate()[1]
        # That took longer than a lease, and the long step has not been taken for a lost one.
        attempts = len(diary.read_text().split())
        for process in (step, first):
            process.terminate()
        start_worker("arm", "second")
    assert (attempts, refused.returncode) == (1, 1)
    assert "a queue has one at a time" in complaint
    assert home_of(run.result()) == str(tmp_path / "second")
    assert not stale.exists()


def test_a_run_without_a_worker_fails_and_names_the_queue(start_worker, execute, monkeypatch):
    monkeypatch.setattr("onnx_eta.orchestration.fleet.dispatching._WORKER_WAIT_SECONDS", 0)
    assert "The queue 'arm' has had no worker" in cause_of(execute("arm"))
