"""Run a job in this process, recorded where the UI will show it. A fleet's host does so too."""

import dagster as dg

from onnx_eta.home import Home
from onnx_eta.orchestration.definitions import defs
from onnx_eta.orchestration.instance import open_instance
from onnx_eta.orchestration.supervision import this_host

# The assets log their own progress, and a failure reaches the caller as the exception that it was.
_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def launch(job: str, home: Home, **configs: object) -> dg.ExecuteInProcessResult:
    """Each of `configs` is what the launchpad would hold for the asset of that name."""
    settings = {**_QUIET, "ops": {asset: {"config": config} for asset, config in configs.items()}}
    with open_instance(home) as instance:
        return defs.resolve_job_def(job).execute_in_process(settings, instance=instance, tags=this_host())
