"""The winners and their intervals, as one module from a model's kernel rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from onnx_eta.columns import ESTIMATES, TARGETS
from onnx_eta.inference.per_operator.adapting.overheads import SHORT_US, Overheads, amounts_of, fit_overheads
from onnx_eta.inference.per_operator.adapting.pretrained_file import Adaptation
from onnx_eta.inference.per_operator.host_spread import HostSpread
from onnx_eta.training.common.trials import Fit
from onnx_eta.training.per_operator.doubt import Doubt
from onnx_eta.training.per_operator.encoding import Encoded, KernelEncoder, Raw
from onnx_eta.training.per_operator.table import OperatorTable
from onnx_eta.training.per_operator.whole_models import RATIOS, contention_by_cpu, host_spread, ratio_features

_SHORTEST_US = 0.15
_LEAST_IF_SLOW, _IN_THE_BANK = 0.3, 0.5  # the weight of a whole timing that is slower than the fit
_BATCH_ROWS = 4096
_SETTING = ["threads", "edges", "entries"]


@dataclass(frozen=True)
class FittedParts:
    """All that has been fitted of a per-operator predictor so far."""

    encoder: KernelEncoder
    cpus: Mapping[str, Adaptation]
    fits: Mapping[str, Fit] = field(default_factory=dict)
    """Each target's fit. A target that has none is taken to equal what it is a ratio to."""
    doubt: Doubt | None = None
    contention: Mapping[str, float] = field(default_factory=dict)
    """Each CPU's ratio of `average_ms` to `min_ms`, as a power of the one that is fitted to all."""
    spread: HostSpread = field(default_factory=HostSpread)

    def with_fit(self, fit: Fit, table: OperatorTable) -> "FittedParts":
        """Add a target's fit. The overheads are fitted with that for kernels, and make up for its bias."""
        parts = replace(self, fits={**self.fits, fit.target: fit})
        if fit.target == "average_ms":
            timed = table.only(table.networks["min_ms"].notna())
            pooled = KernelSums(replace(parts, contention={})).of_table(timed)
            parts = replace(parts, contention=contention_by_cpu(timed, pooled))
            return replace(parts, spread=host_spread(timed, KernelSums(parts).of_table(timed)))
        if fit.target != "min_ms":
            return parts
        sums, if_slow = (
            KernelSums(parts),
            max(table.quietness, _LEAST_IF_SLOW) if table.start else _IN_THE_BANK,
        )
        fitted = {
            cpu: sums.overheads_of(timed, cpu, if_slow) for cpu, timed in table.timed_whole.by_cpu.items()
        }
        cpus = {
            cpu: each._replace(overheads=fitted.get(cpu, each.overheads)) for cpu, each in self.cpus.items()
        }
        return replace(parts, cpus=cpus)


class MachineInputs(NamedTuple):
    """An `Adaptation`, as tensors."""

    hosts: Tensor
    overheads: Tensor
    reaches: Tensor
    remainder: Tensor


class KernelSums(nn.Module):
    """Adds kernels' times up to estimates."""

    def __init__(self, parts: FittedParts) -> None:
        super().__init__()
        self.encoder, self.cpus, self.doubt = parts.encoder, parts.cpus, parts.doubt
        self.spread = parts.spread
        # A CPU has a share of its own hosts alone.
        by_cpu = [np.sign(own.hosts) * parts.contention.get(cpu, 1) for cpu, own in parts.cpus.items()]
        self.contention = torch.tensor(np.sum(by_cpu, 0), dtype=torch.float32)
        self.models = nn.ModuleDict({target: fit.module for target, fit in parts.fits.items()})

    def inputs_of(self, cpu: str, basis_columns: int = 0) -> MachineInputs:
        arrays = self.cpus[cpu].inputs(basis_columns)
        return MachineInputs(**{name: torch.tensor(each) for name, each in arrays.items()})

    def by_host(self, rows: Encoded) -> Tensor:
        """Give the log of each kernel's microseconds in the profiler, on each recorded host."""
        is_learnt = self.encoder.is_learnt[rows.operators]
        return torch.where(is_learnt[:, None], self.models["min_ms"](rows), rows.start[:, None])

    def kernel_ms(self, log_us: Tensor, threads: Tensor, overheads: Tensor) -> Tensor:
        scale, scale_in_a_pool, scale_if_short, profiler = overheads[:4].split(1)
        short = log_us.exp().clamp(max=SHORT_US)
        long = (log_us.exp() - short) * torch.where(threads > 1, scale_in_a_pool, scale)
        return torch.clamp(long + scale_if_short * short - profiler, min=_SHORTEST_US) / 1e3

    def estimates(
        self, kernel_ms: Tensor, runs: Tensor, setting: Tensor, machine: MachineInputs
    ) -> dict[str, Tensor]:
        """Estimate networks from the sums over their kernels. `setting` has a column for each network."""
        (threads, edges, entries), (call, edge, entry) = setting.unbind(), machine.overheads[4:].split(1)
        estimates = {"min_ms": kernel_ms + (call + edge * edges + entry * entries) / 1e3}
        features = ratio_features(estimates["min_ms"], runs, threads)
        for target, (base, least, most) in RATIOS.items():
            power = machine.hosts @ self.contention if target == "average_ms" else 1
            ratio = self.models[target](features).clamp(least, most).exp() if target in self.models else 1
            estimates[target] = estimates[base] * ratio**power
        usual = (estimates["average_ms"] / estimates["min_ms"]).log()
        of_hosts = (1 - self.spread.quiet) * usual, (self.spread.busy - 1) * usual
        for target, own in zip(TARGETS, machine.reaches.unbind(), strict=True):
            down, up = own.unbind()
            if target == "average_ms":
                down, up = (
                    (a.square() + b.square()).sqrt() for a, b in zip((down, up), of_hosts, strict=True)
                )
            estimates[f"low_{target}"] = estimates[target] / down.exp()
            estimates[f"high_{target}"] = estimates[target] * up.exp()
        return estimates

    def outputs(
        self, rows: Encoded, log_us: Tensor, runs: Tensor, setting: Tensor, machine: MachineInputs
    ) -> dict[str, Tensor]:
        """Give a network's outputs. `setting` has the threads, its edges, and its entries to subgraphs."""
        kernel_ms = self.kernel_ms(log_us, setting[:1], machine.overheads) * runs
        sums = kernel_ms.sum(0, keepdim=True), runs.sum(0, keepdim=True)
        estimates = self.estimates(*sums, setting[:, None], machine)
        assert self.doubt
        excess = self.encoder.excess(rows)
        of_kernels = {
            "kernel_ms": kernel_ms,
            "kernel_excess": excess,
            "kernel_doubt": self.doubt(rows, excess),
        }
        return {name: estimates[name] for name in ESTIMATES} | of_kernels

    @torch.no_grad()
    def log_us(self, kernels: pd.DataFrame, cpu: str) -> Tensor:
        """Predict the kernels on a typical host with that CPU, while it is quiet."""
        raw, hosts = self.encoder.raw(kernels.assign(busy=False)), self.inputs_of(cpu).hosts
        batches = zip(*(column.split(_BATCH_ROWS) for column in raw if column is not None), strict=True)
        return torch.cat([self.by_host(self.encoder(Raw(*batch))) @ hosts for batch in batches])

    def overheads_of(self, timed: OperatorTable, cpu: str, if_slow: float) -> Overheads:
        kernels = timed.kernels.assign(us=self.log_us(timed.kernels, cpu).exp().double().numpy())
        networks = timed.networks.loc[kernels["network"].unique()]
        by_network = zip(kernels.groupby("network", sort=False), networks[_SETTING].values, strict=True)
        amounts = [
            amounts_of(own["us"].to_numpy(), own["runs"].to_numpy(float), *setting)
            for (_, own), setting in by_network
        ]
        return fit_overheads(amounts, networks["min_ms"], Overheads(), if_slow)

    @torch.no_grad()
    def of_table(self, table: OperatorTable) -> pd.DataFrame:
        """Give the `ESTIMATES` of each network."""
        parts = []
        for cpu, own in table.by_cpu.items():
            inputs, threads = self.inputs_of(cpu), torch.tensor(own.kernels["threads"].to_numpy("f"))
            kernel_ms = self.kernel_ms(self.log_us(own.kernels, cpu), threads, inputs.overheads)
            columns = own.totals(kernel_ms.numpy()), own.totals(1), own.networks[_SETTING].to_numpy().T
            sums, runs, settings = (torch.tensor(np.asarray(each, np.float32)) for each in columns)
            estimates = self.estimates(sums, runs, settings, inputs)
            arrays = {name: each.double().numpy() for name, each in estimates.items()}
            parts.append(pd.DataFrame(arrays, own.networks.index))
        return pd.concat(parts).reindex(table.networks.index)
