"""The jobs that the command line, the UI and the schedule all run."""

import dagster as dg

train = dg.define_asset_job(
    "train",
    dg.AssetSelection.all() - dg.AssetSelection.assets("published_runs"),
    description="From whatever the run store holds to a champion.",
)

weekly_retraining = dg.ScheduleDefinition(
    name="weekly_retraining",
    job=train,
    cron_schedule="0 3 * * 0",
    default_status=dg.DefaultScheduleStatus.RUNNING,
    description="Sundays at 03:00 UTC, while `onnx-eta ui` or a Dagster daemon runs.",
)
