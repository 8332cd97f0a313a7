"""Run an exported predictor. This needs ONNX Runtime and nothing of the pipeline."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import onnxruntime

from onnx_eta.errors import InputError, NoChampionError
from onnx_eta.features.columns import DOUBTS, NUMERIC_INPUTS, PROBE_COLUMNS, TEXT_INPUTS
from onnx_eta.home import Home

FORMAT_VERSION = 1
Row = Mapping[str, Any]

_BATCH_ROWS = 1024
_REASONS = {
    "unfamiliar_cpu": "Training had no run on this CPU, so the estimate can be off by a factor of two.",
    "unfamiliar_threads": "A thread count of {num_cores:g} is outside what training had for such a CPU.",
    "unfamiliar_variant": "Training had no run with the variant {variant}.",
    "unfamiliar_operators": "Training had no model with {unseen}.",
    "unfamiliar_size": "The model's size is outside the range that training had.",
    "unfamiliar_graph": "The model is unlike the architectures that training had.",
}
_THIN = "Training had too few architectures to calibrate on."


def open_predictor(path: Path) -> tuple[onnxruntime.InferenceSession, dict[str, Any]]:
    """With its metadata."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # its default ignores a container's CPU quota
    options.log_severity_level = 3
    try:
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    except Exception:  # ONNX Runtime's errors have no base class of their own
        raise InputError(f"{path} is damaged. Restore it with `onnx-eta models promote VERSION`.") from None
    metadata = {key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()}
    if metadata.get("format_version") != FORMAT_VERSION:
        raise InputError(f"{path} is not in a format that this onnx-eta reads. Upgrade, or train again.")
    return session, metadata


class ExportedPredictor:
    def __init__(self, path: Path) -> None:
        self._session, self.metadata = open_predictor(path)

    @classmethod
    def champion(cls, home: Home) -> "ExportedPredictor":
        if not home.champion.exists():
            raise NoChampionError
        return cls(home.champion)

    def run(self, columns: Mapping[str, npt.ArrayLike]) -> dict[str, npt.NDArray[Any]]:
        """Each output for each row, from a column for each input."""
        feeds = {name: np.asarray(columns[name], object)[:, None] for name in TEXT_INPUTS}
        feeds["features"] = np.column_stack([np.asarray(columns[name], float) for name in NUMERIC_INPUTS])
        if "probe_columns" in self.metadata and PROBE_COLUMNS[0] in columns:  # both are optional
            feeds["probes"] = np.column_stack([np.asarray(columns[name], float) for name in PROBE_COLUMNS])
        batches = [
            self._session.run(
                None, {name: values[start : start + _BATCH_ROWS] for name, values in feeds.items()}
            )
            for start in range(0, len(feeds["features"]), _BATCH_ROWS)
        ]
        names = [output.name for output in self._session.get_outputs()]
        return dict(zip(names, map(np.concatenate, zip(*batches, strict=True)), strict=True))

    def answer(self, rows: Sequence[Row]) -> list[dict[str, Any]]:
        """For each row, the estimates and intervals, and the doubts in words."""
        columns = {name: [row[name] for row in rows] for name in NUMERIC_INPUTS + TEXT_INPUTS}
        outputs = self.run(columns | {name: [row.get(name, 0) for row in rows] for name in PROBE_COLUMNS})
        return [
            {name: float(values[index]) for name, values in outputs.items() if name not in DOUBTS}
            | {"warnings": self._warnings(row, [doubt for doubt in DOUBTS if outputs[doubt][index]])}
            for index, row in enumerate(rows)
        ]

    def _warnings(self, row: Row, doubts: Sequence[str]) -> list[str]:
        unseen = ", ".join(column for column in self.metadata["unseen_columns"] if row[column])
        reasons = [_REASONS[doubt].format(unseen=unseen, **row) for doubt in doubts]
        reasons += [_THIN] if self.metadata["thin_calibration"] else []
        return [f"{reason} The interval is wider for it." for reason in reasons]
