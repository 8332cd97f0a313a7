"""How a network's other targets relate to `min_ms`."""

import math
from graphlib import TopologicalSorter

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from onnx_eta import targets
from onnx_eta.features.per_operator.timing_form import NODES
from onnx_eta.inference.per_operator.host_spread import HostSpread
from onnx_eta.training.common.fitting import minimise, quantile_loss, seeded
from onnx_eta.training.common.trees import ObliviousTrees, fit_catboost
from onnx_eta.training.common.trials import Fit
from onnx_eta.training.per_operator.table import OperatorTable

_TRANSFORMS = {name: each.from_kernels for name, each in targets.BY_NAME.items() if each.from_kernels}
_BASES = {name: each.ratio_to for name, each in _TRANSFORMS.items() if each.ratio_to}
# "min_ms", the sum of the kernels, comes first, and each other target after the one that it is a ratio to.
ORDER = list(TopologicalSorter({name: [base] for name, base in _BASES.items()}).static_order())
RATIOS = {name: (_BASES[name], _TRANSFORMS[name].least, _TRANSFORMS[name].most) for name in ORDER[1:]}

_LONGEST_MS = 40  # a longer network runs so few times in a round that its average is nearly its minimum
_PRIOR_HOSTS = 0.5


def ratio_features(min_ms: Tensor, kernel_runs: Tensor, threads: Tensor) -> Tensor:
    log_ms, log_runs = min_ms.clamp(1e-3, _LONGEST_MS / 2).log(), (kernel_runs + 1).clamp(max=1e3).log()
    return torch.stack([log_ms, log_runs - 4, threads.log()], 1) / 2


def _timed_on_any_host(table: OperatorTable) -> OperatorTable:
    """Give the networks that were timed whole, on busy hosts as on quiet ones: users will meet both."""
    times = table.networks["min_ms"].where(table.networks["family"] != NODES)
    return table.only(times <= max(_LONGEST_MS, times.median()))


def _powers(table: OperatorTable, estimates: pd.DataFrame) -> "pd.Series[float]":
    """Give each network's ratio of `average_ms` to `min_ms`, as a power of the estimated one."""
    networks = _timed_on_any_host(table).networks
    measured, usual = (np.log(each["average_ms"] / each["min_ms"]) for each in (networks, estimates))
    powers: pd.Series[float] = measured / usual.clip(lower=0.01)
    return powers.dropna()


def contention_by_cpu(table: OperatorTable, estimates: pd.DataFrame) -> dict[str, float]:
    """Find the power that each CPU's hosts usually have. The fewer they are, the nearer it stays to 1."""
    by_host = _powers(table, estimates).groupby([table.networks["cpu"], table.networks["source"]]).median()
    logs = by_host.clip(lower=0.1).map(math.log).groupby(level="cpu")
    return {str(cpu): math.exp(own.sum() / (len(own) + _PRIOR_HOSTS)) for cpu, own in logs}


def host_spread(table: OperatorTable, estimates: pd.DataFrame) -> HostSpread:
    """Find how far the measured ratios of `average_ms` to `min_ms` lie from the estimated ones."""
    quiet, busy = _powers(table, estimates).quantile([0.05, 0.95])
    return HostSpread(round(min(quiet, 1), 3), round(max(busy, 1), 3))


def _ratio_examples(target: str, table: OperatorTable) -> tuple[Tensor, Tensor]:
    timed = _timed_on_any_host(table)
    networks = timed.networks
    columns = networks["min_ms"].to_numpy(), timed.totals(1), networks["threads"].to_numpy()
    labels = np.log((networks[target] / networks[RATIOS[target][0]]).clip(lower=1e-3).to_numpy(np.float32))
    features = ratio_features(*(torch.tensor(each, dtype=torch.float32) for each in columns))
    return features, torch.tensor(labels)


def fit_ratio_trees(target: str, table: OperatorTable) -> Fit:
    features, labels = _ratio_examples(target, table)
    parameters = {"iterations": 40, "depth": 2, "learning_rate": 0.1, "loss_function": "MAE"}
    model = fit_catboost(features.numpy(), labels.numpy(), np.ones(len(labels)), parameters)
    return Fit("catboost", target, ObliviousTrees(model), parameters)


def fit_ratio_mlp(target: str, table: OperatorTable) -> Fit:
    features, labels = _ratio_examples(target, table)
    with seeded():
        network = nn.Sequential(nn.Linear(features.shape[1], 8), nn.Tanh(), nn.Linear(8, 1), nn.Flatten(0))
    optimiser = torch.optim.AdamW(network.parameters(), 0.03, weight_decay=0.3)
    minimise(lambda: 2 * quantile_loss(network(features), labels, 0.5).mean(), optimiser, steps=150)
    return Fit("mlp", target, network.eval(), {"steps": 150, "width": 8})
