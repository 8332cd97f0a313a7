"""Runs, into the store and out of it."""

import dagster as dg

from onnx_eta.collection import published
from onnx_eta.collection.importing import import_into
from onnx_eta.collection.runs import Runs
from onnx_eta.collection.store import RunStore
from onnx_eta.errors import InputError
from onnx_eta.features.tables import is_steady
from onnx_eta.home import Home


@dg.asset
def published_runs() -> dg.MaterializeResult[None]:
    """Imports the ONNX-Predict runs at the path or URL in ONNX_ETA_PUBLISHED. Empty without one."""
    location = published.configured_location()
    if location is None:
        return dg.MaterializeResult(metadata={"dagster/row_count": 0})
    report = import_into(RunStore(Home.current()), location)
    return dg.MaterializeResult(metadata={"dagster/row_count": report.kept, "report": str(report)})


@dg.asset(deps=[published_runs])
def collected_runs() -> dg.Output[Runs]:
    """Everything in the run store, as this training sees it."""
    runs = RunStore(Home.current()).read()
    if runs.rows.empty:
        raise InputError(
            "The run store is empty. Add runs with `onnx-eta import PATH` or `onnx-eta import --published`, "
            "or set ONNX_ETA_PUBLISHED and materialize published_runs."
        )
    noisy = int((~is_steady(runs.rows)).sum())
    if noisy == len(runs.rows):
        raise InputError(
            "Every stored run has a stddev_ms of 10% of its average or more. Import steadier runs."
        )
    return dg.Output(runs, metadata={"dagster/row_count": len(runs.rows), "too noisy to train on": noisy})
