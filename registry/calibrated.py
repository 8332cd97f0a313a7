"""Run an exported calibrated predictor. This needs ONNX Runtime and nothing of the pipeline."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import numpy.typing as npt

from onnx_eta.features.columns import ESTIMATES
from onnx_eta.registry.exported import open_predictor

Values = npt.NDArray[np.float64]


@dataclass(frozen=True)
class KernelAnswer:
    estimates: dict[str, float]
    shares: Values
    """Each kernel's, of the time of all."""
    unseen: npt.NDArray[np.bool_]
    """Whether training lacked its operator, so that it got a roofline estimate."""
    excess: Values
    """The log of how many times larger it is than any of its operator in training."""


class CalibratedFile:
    def __init__(self, path: Path) -> None:
        self._session, self.metadata = open_predictor(path)
        positions = {op: index for index, op in enumerate(self.metadata["operators"], 1)}
        # ONNX Runtime has some operators under two domains, with the same code.
        self._positions = {
            op.rpartition("::")[2]: index for op, index in positions.items() if "nchwc" not in op
        } | positions

    def answer(
        self,
        rows: npt.NDArray[np.float32],
        operators: Sequence[str],
        runs: Sequence[float],
        setting: Sequence[float],
    ) -> KernelAnswer:
        """`setting` has the threads, the model's inputs and outputs, and how often a subgraph is entered."""
        positions = np.array([self._position(op) for op in operators], np.int64)
        # Networks repeat their layers, and the trees need memory for each row.
        distinct, which = np.unique(np.column_stack([rows, positions]), axis=0, return_inverse=True)
        distinct_runs = np.bincount(which, runs, len(distinct))
        feeds = {
            "kernels": distinct[:, :-1].astype(np.float32),
            "operators": distinct[:, -1].astype(np.int64),
            "runs": distinct_runs.astype(np.float32),
            "setting": np.array(setting, np.float32),
        }
        *estimates, kernel_ms, excess = self._session.run([*ESTIMATES, "kernel_ms", "kernel_excess"], feeds)
        shares = (kernel_ms / distinct_runs)[which] * runs
        named = {name: float(value[0]) for name, value in zip(ESTIMATES, estimates, strict=True)}
        return KernelAnswer(named, shares / shares.sum(), positions == 0, excess[which] * (positions > 0))

    def _position(self, op: str) -> int:
        domain, _, name = op.rpartition("::")
        return self._positions.get(op, self._positions.get(name, 0) if domain in ("", "com.microsoft") else 0)
