"""A first estimate of each target: the footprint's amounts, each at a rate of its own.

Such a sum holds for models far larger than any that were measured. The candidates only correct it.
"""

import pandas as pd
import torch
from torch import Tensor, nn

from onnx_eta.inference.footprint.exported import COLUMNS

_STEPS = 400
_LEAST_MB = 1e-3


def rows_of(table: pd.DataFrame) -> Tensor:
    return torch.tensor(table[COLUMNS].to_numpy("f"))


def _named(rows: Tensor) -> dict[str, Tensor]:
    return dict(zip(COLUMNS, rows.unbind(1), strict=True))


def amounts(rows: Tensor) -> Tensor:
    """A weight that is mapped from a file of external data costs less than one that is parsed."""
    given = _named(rows)
    mapped = given["mapped"] / (given["mapped"] + given["inside"] + _LEAST_MB)
    of_weights = [given[name] * share for name in ("kept", "repacked") for share in (mapped, 1 - mapped)]
    as_they_are = [given[name] for name in ("inside", "rewritten", "largest_copied", "listed")]
    counts = [given["nodes"] / 100, given["kernels"] / 100]
    return torch.stack([torch.ones_like(mapped) * 50, *of_weights, *as_they_are, *counts], 1)


class _Sum(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.log_rates = nn.Parameter(torch.full(amounts(torch.ones(1, len(COLUMNS))).shape[1:], -0.7))

    def forward(self, rows: Tensor) -> Tensor:
        return (amounts(rows) * self.log_rates.exp()).sum(1)


class PeakMemory(nn.Module):
    """The peak comes while the model loads, or else when the arena has grown beside what is left of that."""

    def __init__(self) -> None:
        super().__init__()
        self.loading, self.left = _Sum(), _Sum()

    def forward(self, rows: Tensor) -> Tensor:
        given = _named(rows)
        running = self.left(rows) + given["inputs"] + given["arena"]
        return torch.maximum(self.loading(rows) + given["inputs"], running)


class LoadTime(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.usual = _Sum()

    def forward(self, rows: Tensor) -> Tensor:
        milliseconds: Tensor = self.usual(rows) * _named(rows)["slowness"]
        return milliseconds


def fit_sum(target: str, table: pd.DataFrame) -> nn.Module:
    rows, labels, weights = rows_of(table), torch.tensor(table[target].to_numpy("f")), weights_of(table)
    module = PeakMemory() if target == "peak_memory_mb" else LoadTime()
    optimiser = torch.optim.Adam(module.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.15, total_steps=_STEPS)
    for _ in range(_STEPS):
        optimiser.zero_grad()
        loss = log_loss((module(rows) / labels).log(), weights)
        if isinstance(module, PeakMemory):
            loaded = torch.tensor(table["loaded_memory_mb"].to_numpy("f"))
            loss = loss + log_loss(((module.loading(rows) + _named(rows)["inputs"]) / loaded).log(), weights)
        loss.backward()
        optimiser.step()
        schedule.step()
    return module.requires_grad_(False)


def weights_of(table: pd.DataFrame) -> Tensor:
    """Each network counts once, whatever the hosts that ran it, and a large one more: most are tiny."""
    hosts = table.groupby("name")["name"].transform("size")
    weights = torch.tensor((table["peak_memory_mb"].clip(upper=400) / hosts).to_numpy("f"))
    return weights / weights.mean()


def log_loss(errors: Tensor, weights: Tensor) -> Tensor:
    return (nn.functional.smooth_l1_loss(errors, errors * 0, reduction="none", beta=0.03) * weights).mean()


def with_slowness(table: pd.DataFrame) -> pd.DataFrame:
    """How much longer each recording's host took to load than the usual one. CPUs and their loads differ."""
    table = table.assign(slowness=1.0)
    for _ in range(2):
        off_by = table["load_ms"] / fit_sum("load_ms", table)(rows_of(table)).numpy()
        table["slowness"] *= off_by.groupby(table["recording"]).transform("median")
    return table
