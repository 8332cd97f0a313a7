"""The predictors that a CPU of the bank would have had if the bank lacked it. They are kept between calls."""

import tempfile
from collections.abc import Iterable
from datetime import datetime, timedelta
from pathlib import Path

import onnx
import pandas as pd
import platformdirs
from checkout import BANK

from accuracy.sittings import beside_the_real_models
from onnx_eta.collection.store.runs import short_digest
from onnx_eta.features.per_operator.kernel_rows import FEATURES_VERSION
from onnx_eta.hardware.machines import Machine
from onnx_eta.inference.per_operator.exported import CalibratedFile
from onnx_eta.inference.per_operator.for_machines import nearest_file
from onnx_eta.inference.predictor_files import FORMAT_VERSION
from onnx_eta.orchestration.assets.calibration import effort_of, measuring_seconds
from onnx_eta.training.common.trials import winner
from onnx_eta.training.per_operator import describing, export, selection, starting
from onnx_eta.training.per_operator.table import OperatorTable
from onnx_eta.training.per_operator.whole_models import RATIOS

_CONTENT = short_digest(
    f"{FEATURES_VERSION} {sorted(each.parent.name for each in BANK.folder.glob('*/*/timings*'))}"
)
FOLDER = platformdirs.user_cache_path("onnx-eta") / "left-out" / _CONTENT


def trained(table: OperatorTable, cpu: str, candidates: Iterable[str], effort: float) -> onnx.ModelProto:
    """Train as the assets do, but without their records."""
    first = trial = winner([selection.try_for_kernels(name, table, effort) for name in candidates])
    for target in RATIOS:
        trial = winner(
            [selection.try_for_ratio(name, target, table, trial.parts) for name in selection.FOR_RATIOS]
        )
    parts = selection.refit(table, trial.parts, effort)
    metadata = {"format_version": FORMAT_VERSION} | describing.metadata_of(
        table, BANK.profile(cpu), first, parts
    )
    if not table.start:
        metadata |= describing.bank_metadata_of(
            table, {each: BANK.profile(each) for each in BANK.cpus()}, parts
        )
    return export.export(parts, table.start, metadata)


def pretrained_without(cpu: str) -> Path:
    """Train on the other CPUs the candidate that wins on the whole bank."""
    if not (file := FOLDER / f"without-{cpu}.onnx").exists():
        rows = (row for other in BANK.cpus() if other != cpu for row in BANK.timings(other))
        FOLDER.mkdir(parents=True, exist_ok=True)
        onnx.save(trained(OperatorTable.of(pd.DataFrame(rows)), cpu, ["mlp"], effort_of(30 * 60)), file)
    return file


def calibrated(cpu: str, minutes: float) -> CalibratedFile:
    """Calibrate the pretrained file in use, on as much of the recording as that budget would measure."""
    rows = pd.DataFrame(beside_the_real_models(cpu, BANK.timings(cpu)))
    times = rows["measured_at"].map(datetime.fromisoformat)
    rows = rows[times < times.min() + timedelta(seconds=measuring_seconds(60 * minutes))].assign(recording="")
    table = starting.with_start(OperatorTable.of(rows), nearest_file(Machine.of(BANK.profile(cpu))))
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(
            trained(table, cpu, selection.FOR_KERNELS, effort_of(60 * minutes)),
            file := Path(folder, "f.onnx"),
        )
        return CalibratedFile(file)
