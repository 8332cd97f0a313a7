"""How a network's other targets relate to `min_ms`."""

from graphlib import TopologicalSorter

import numpy as np
import torch
from torch import Tensor, nn

from onnx_eta import targets
from onnx_eta.training.common import SEED
from onnx_eta.training.common.trees import ObliviousTrees, fit_catboost
from onnx_eta.training.per_operator.kernel_models import Fit, quantile_loss
from onnx_eta.training.per_operator.table import OperatorTable

_TRANSFORMS = {name: each.from_kernels for name, each in targets.BY_NAME.items() if each.from_kernels}
_BASES = {name: each.ratio_to for name, each in _TRANSFORMS.items() if each.ratio_to}
# "min_ms", the sum of the kernels, comes first, and each other target after the one that it is a ratio to.
ORDER = list(TopologicalSorter({name: [base] for name, base in _BASES.items()}).static_order())
RATIOS = {name: (_BASES[name], _TRANSFORMS[name].least, _TRANSFORMS[name].most) for name in ORDER[1:]}

_QUIET_QUANTILE = 0.35
_LONGEST_MS = 15  # a longer network runs so few times in a round that its average is nearly its minimum


def ratio_features(min_ms: Tensor, kernel_runs: Tensor, threads: Tensor) -> Tensor:
    logs = [
        min_ms.clamp(1e-3, _LONGEST_MS / 2).log(),
        (kernel_runs + 1).clamp(max=1e3).log() - 4,
        threads.log(),
    ]
    return torch.stack(logs, 1) / 2


def _quantile(table: OperatorTable) -> float:
    """A calibration describes its own host. The bank's hosts had neighbours that many users' have not."""
    return _QUIET_QUANTILE if table.networks["recording"].ne("").any() else 0.5


def _ratio_examples(target: str, table: OperatorTable) -> tuple[Tensor, Tensor]:
    times = table.timed_whole.networks["min_ms"]
    timed = table.timed_whole.only(times <= max(_LONGEST_MS, times.median()))
    networks = timed.networks
    columns = networks["min_ms"].to_numpy(), timed.totals(1), networks["threads"].to_numpy()
    labels = np.log((networks[target] / networks[RATIOS[target][0]]).clip(lower=1e-3).to_numpy(np.float32))
    features = ratio_features(*(torch.tensor(each, dtype=torch.float32) for each in columns))
    return features, torch.tensor(labels)


def fit_ratio_trees(target: str, table: OperatorTable) -> Fit:
    features, labels = _ratio_examples(target, table)
    loss = f"Quantile:alpha={_quantile(table)}"
    parameters = {"iterations": 40, "depth": 2, "learning_rate": 0.1, "loss_function": loss}
    model = fit_catboost(features.numpy(), labels.numpy(), np.ones(len(labels)), parameters)
    return Fit("catboost", target, ObliviousTrees(model), parameters)


def fit_ratio_mlp(target: str, table: OperatorTable) -> Fit:
    features, labels = _ratio_examples(target, table)
    with torch.random.fork_rng():
        torch.manual_seed(SEED)
        network = nn.Sequential(nn.Linear(features.shape[1], 8), nn.Tanh(), nn.Linear(8, 1), nn.Flatten(0))
    optimiser = torch.optim.AdamW(network.parameters(), 0.03, weight_decay=0.3)
    for _ in range(150):
        optimiser.zero_grad()
        quantile_loss(network(features), labels, _quantile(table)).backward()
        optimiser.step()
    return Fit("mlp", target, network.eval(), {"steps": 150, "width": 8})
