"""What `dagster dev` loads."""

import dagster as dg

from onnx_eta.orchestration import jobs
from onnx_eta.orchestration.assets import calibration, candidates, measuring, release, runs, tables
from onnx_eta.orchestration.resources import results_in_home

_GROUPS = {
    "measuring": measuring,
    "runs": runs,
    "tables": tables,
    "candidates": candidates,
    "release": release,
    "calibration": calibration,
}

defs = dg.Definitions(
    assets=[
        asset for group, module in _GROUPS.items() for asset in dg.load_assets_from_modules([module], group)
    ],
    asset_checks=tables.SCHEMA_CHECKS,
    jobs=[jobs.run, jobs.train, jobs.calibrate],
    schedules=[jobs.weekly_retraining],
    resources={"io_manager": results_in_home},
    # Each fit uses every core, and a process per asset would import torch thirty times.
    executor=dg.in_process_executor,
)
