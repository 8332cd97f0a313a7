"""Kernel rows as the candidates see them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from onnx_eta.features.per_operator.kernel_rows import AMOUNTS, FIRST_FLAG, KERNEL_COLUMNS

# Microseconds for each of the `AMOUNTS` on one core. Only their order of magnitude matters.
_USUAL_COSTS = [3, 1.5e-5, 5e-5, 1.5e-5, 2e-5, 2e-5, 1e-3]
FEWEST_TIMINGS = 4
_LONG_US = 20
FLAG_VALUES = 16
# In standard deviations of each of the `sizes`, of which the thread count is the last. A model's own sizes
# identify it best, but its weights either fit in a cache or don't, and more blur would hide where.
_BLUR_OF_A_MODEL = {"model_weight_bytes": 0.08, "model_largest_bytes": 0.25, "model_kernels": 0.25}
_BLUR = [*(_BLUR_OF_A_MODEL.get(name, 0.05) for name in KERNEL_COLUMNS[1:FIRST_FLAG]), 0]


class Raw(NamedTuple):
    kernels: Tensor
    operators: Tensor
    """Positions in the encoder's `operators`, from 1. One that it lacks is 0."""
    threads: Tensor
    busy: Tensor
    start: Tensor | None = None
    """The log of the microseconds that the pretrained predictor gives, in a calibration."""


class Encoded(NamedTuple):
    sizes: Tensor
    """Logarithms, standardised, and held to the range of training."""
    flags: Tensor
    operators: Tensor
    log_terms: Tensor
    """The log of each amount's time at its usual cost."""
    log_roofline: Tensor
    """The terms' sum, scaled to what the operator took in training, or else to what long kernels took."""
    start: Tensor
    """What a candidate corrects: the pretrained predictor's answer, or else the roofline."""


class KernelEncoder(nn.Module):
    centre: Tensor
    spread: Tensor
    least: Tensor
    most: Tensor
    offsets: Tensor
    largest: Tensor
    is_learnt: Tensor

    def __init__(self, kernels: pd.DataFrame, pretrained: Mapping[str, float]) -> None:
        """Learn the scales. `pretrained` has the operators that it starts from, with their `largest`."""
        super().__init__()
        counts = kernels["operator"].sort_values().value_counts()
        learnt = set(counts.index[counts >= FEWEST_TIMINGS])
        new = learnt - pretrained.keys()  # the most common come first
        self.operators: list[str] = [*pretrained, *(op for op in counts.index if op in new)]
        self.register_buffer("is_learnt", torch.tensor([False, *(op in learnt for op in self.operators)]))
        raw = self.raw(kernels)
        logs = _logs(raw)
        self.register_buffer("centre", logs.mean(0))
        self.register_buffer("spread", logs.std(0).clamp(min=0.3))
        self.register_buffer("least", logs.amin(0))
        self.register_buffer("most", logs.amax(0))
        log_totals = pd.Series(_log_terms(raw).logsumexp(1).numpy())
        gaps = np.log(kernels["traced_us"].to_numpy().clip(1)) - log_totals
        by_operator, slots = raw.operators.numpy(), range(len(self.operators) + 1)
        offsets = gaps.groupby(by_operator).median().reindex(slots)
        offsets[0] = gaps[kernels["traced_us"].to_numpy() > _LONG_US].median()
        self.register_buffer("offsets", torch.tensor(offsets.fillna(0).to_numpy(np.float32)))
        of_pretrained = pd.Series(pretrained.values(), range(1, len(pretrained) + 1), float)
        largest = log_totals.groupby(by_operator).max().reindex(slots).combine(of_pretrained, np.fmax)
        self.register_buffer("largest", torch.tensor(largest.fillna(0).to_numpy(np.float32)))

    def raw(self, kernels: pd.DataFrame) -> Raw:
        positions = pd.Index(self.operators).get_indexer(pd.Index(kernels["operator"])) + 1
        columns = [kernels[name].to_numpy("f") for name in ("threads", "busy", "start") if name in kernels]
        return Raw(*map(torch.tensor, [kernels[KERNEL_COLUMNS].to_numpy("f"), positions, *columns]))

    def forward(self, raw: Raw) -> Encoded:
        sizes = (_logs(raw).clamp(self.least, self.most) - self.centre) / self.spread
        flags = torch.cat([raw.kernels[:, FIRST_FLAG:], raw.busy[:, None]], 1).clamp(max=FLAG_VALUES - 1)
        terms = _log_terms(raw)
        roofline = terms.logsumexp(1) + self.offsets[raw.operators]
        start = roofline if raw.start is None else raw.start
        return Encoded(sizes, flags, raw.operators, terms, roofline, start)

    def blurred(self, rows: Encoded, times: Tensor) -> Encoded:
        """Add noise for training: by its exact sizes a candidate could learn one timing's luck."""
        noise = times[:, None] * torch.tensor(_BLUR) * torch.randn_like(rows.sizes)
        return rows._replace(sizes=rows.sizes + noise)

    def excess(self, rows: Encoded) -> Tensor:
        """Give the log of how many times larger a kernel is than any of its operator in training."""
        return (rows.log_terms.logsumexp(1) - self.largest[rows.operators]).clamp(min=0)


def _logs(raw: Raw) -> Tensor:
    return torch.cat([(raw.kernels[:, 1:FIRST_FLAG] + 1).log(), raw.threads[:, None].log()], 1)


def _log_terms(raw: Raw) -> Tensor:
    terms = (raw.kernels[:, : len(AMOUNTS)] * torch.tensor(_USUAL_COSTS)).clamp(min=1e-6).log()
    is_shared = torch.tensor([0.0] + [0.7] * (len(AMOUNTS) - 1))
    return terms - is_shared * raw.threads[:, None].log()
