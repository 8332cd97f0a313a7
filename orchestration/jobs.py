"""The jobs that the command line, the UI and the schedule all run."""

import dagster as dg

run = dg.define_asset_job(
    "run",
    dg.AssetSelection.all() - dg.AssetSelection.groups("calibration"),
    description="From an empty home to a catalog champion that knows this machine.",
)

train = dg.define_asset_job(
    "train",
    dg.AssetSelection.all()
    - dg.AssetSelection.assets("published_runs")
    - dg.AssetSelection.groups("measuring", "calibration"),
    description="From whatever the run store holds to a champion.",
)

calibrate = dg.define_asset_job(
    "calibrate",
    dg.AssetSelection.assets("machine_profile") | dg.AssetSelection.groups("calibration"),
    description="From an empty home to a calibrated predictor for this machine.",
)

weekly_retraining = dg.ScheduleDefinition(
    name="weekly_retraining",
    job=train,
    cron_schedule="0 3 * * 0",
    default_status=dg.DefaultScheduleStatus.RUNNING,
    description="Sundays at 03:00 UTC, while `onnx-eta ui` or a Dagster daemon runs.",
)
