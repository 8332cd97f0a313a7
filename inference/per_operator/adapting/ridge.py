"""Fit how a machine differs from the CPU that it starts from, by ridge regression on its kernels."""

from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from onnx_eta.inference.per_operator.exported import Values

Numbers = npt.NDArray[np.int64]

# In log time: what the basis can't explain of one long kernel, and of all the kernels of one trace alike.
_KERNEL_NOISE, _TRACE_NOISE = 0.06, 0.06
_LONG_US = 300
_OUTLIER = 0.2
_SLOWER_COUNTS = 3  # times as far out, since a busy host only ever slows a kernel
_ROUNDS, _FOLDS = 8, 8


class KernelTimings(NamedTuple):
    """A row for each kernel that was timed. Those of a trace (a network at a thread count) are adjacent."""

    basis: npt.NDArray[np.float32]
    predicted_log_us: Values
    traced_us: Values
    traces: Numbers

    @property
    def gaps(self) -> Values:
        # The profiler cuts times down to whole microseconds.
        return np.log(self.traced_us + 0.5) - self.predicted_log_us


def fit_ridge(seen: KernelTimings) -> Values:
    """Return a coefficient for each column of the basis, whose scale makes them about 1 between CPUs."""
    coef = np.zeros(seen.basis.shape[1])
    for _ in range(_ROUNDS):
        coef = _solved(_normal_equations(seen, coef))
    return coef


def held_out_log_us(seen: KernelTimings, coef: Values, networks: Numbers) -> Values:
    """Return what each kernel would get from a fit without its network."""
    folds, predicted = networks % _FOLDS, seen.predicted_log_us.copy()
    parts = {
        fold: _normal_equations(KernelTimings(*(column[folds == fold] for column in seen)), coef)
        for fold in np.unique(folds)
    }
    whole = np.sum(list(parts.values()), axis=0)
    for fold, part in parts.items():
        predicted[folds == fold] += seen.basis[folds == fold] @ _solved(whole - part)
    return predicted


def _normal_equations(seen: KernelTimings, so_far: Values) -> Values:
    """Return the equations, with the gaps as the last column. A kernel far from the fit counts less."""
    errors = seen.gaps - seen.basis @ so_far
    distances = errors * np.where(errors > 0, _SLOWER_COUNTS, 1) / _OUTLIER
    weights = np.minimum((seen.traced_us + 0.5) / _LONG_US, 1) ** 0.7 / _KERNEL_NOISE**2 / (1 + distances**2)
    table = np.column_stack([seen.basis, seen.gaps])
    weighted, firsts = table * weights[:, None], np.flatnonzero(np.diff(seen.traces, prepend=-1))
    # A trace's kernels share its luck, so many of them say little more about a level than one does.
    sums, totals = np.add.reduceat(weighted, firsts), np.add.reduceat(weights, firsts)
    equations: Values = weighted.T @ table - (sums.T / (totals + _TRACE_NOISE**-2)) @ sums
    return equations[:-1]


def _solved(equations: Values) -> Values:
    return np.linalg.solve(equations[:, :-1] + np.eye(len(equations)), equations[:, -1]).astype(float)
