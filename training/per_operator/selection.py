"""Fit the candidates, validate them on networks that they have not seen, and fit the winners again on all."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch

from onnx_eta.errors import OnnxEtaError
from onnx_eta.inference.per_operator.adapting.pretrained_file import Adaptation
from onnx_eta.training.common.trials import Fit, Trial
from onnx_eta.training.per_operator import starting
from onnx_eta.training.per_operator.doubt import Doubt
from onnx_eta.training.per_operator.encoding import KernelEncoder
from onnx_eta.training.per_operator.kernel_models import Mean, Shrinkage, fit_mlp, fit_trees
from onnx_eta.training.per_operator.predictor import FittedParts, KernelSums
from onnx_eta.training.per_operator.table import OperatorTable
from onnx_eta.training.per_operator.whole_models import RATIOS, fit_ratio_mlp, fit_ratio_trees

log = logging.getLogger(__name__)

MOST_MEDIAN_ERROR = 0.35
_FEWEST_VALIDATED = 20
# Real models differ more from the generated ones than those do from each other. In log time, in quadrature.
# The bank's errors hold much of that already, since they include the differences between its hosts.
_REAL_MODELS, _REAL_MODELS_IN_THE_BANK = 0.13, 0.06
# Among few networks a single wild one would set the quantile, so a width is held to this many median errors.
_MOST_MEDIANS = 6
FOR_KERNELS = {"mlp": fit_mlp, "catboost": fit_trees}
FOR_RATIOS = {"catboost": fit_ratio_trees, "mlp": fit_ratio_mlp}


@dataclass(frozen=True)
class NetworkTrial(Trial[Fit]):
    networks: "pd.Index[int]"
    """The networks that it was validated on."""
    parts: FittedParts
    """The predictor so far: this candidate and its interval, on top of the earlier targets' winners."""

    @property
    def errors(self) -> "pd.Series[float]":
        return pd.Series(np.abs(self.predicted["unseen"] / self.measured["unseen"] - 1), self.networks)


def try_for_kernels(name: str, table: OperatorTable, effort: float) -> NetworkTrial:
    """Fit and validate a candidate for the kernels' times. `effort` is 1 for the default budget."""
    train, validation = table.split()
    if validation.networks.empty or train.timed_whole.networks.empty:
        raise OnnxEtaError(
            "Too few networks were timed to validate on. Calibrate again, with a larger --budget."
        )
    log.info("Fitting %s on %s timings of operators", name, f"{len(train.kernels):,}")
    encoder = KernelEncoder(train.kernels.dropna(), starting.operators_of(table))
    fit = _fit_kernels(name, train, encoder, _cpu_of_host(table), effort)
    held_out = table.only(table.is_held_out).kernels
    doubt = Doubt(train.kernels, encoder, fit.module).fitted(held_out, encoder, fit.module)
    return _validate(fit, FittedParts(encoder, _typical_hosts(table), doubt=doubt), train, validation)


def _fit_kernels(
    name: str, table: OperatorTable, encoder: KernelEncoder, cpu_of_host: torch.Tensor, effort: float
) -> Fit:
    fit = FOR_KERNELS[name](table.kernels, encoder, cpu_of_host, effort)
    return replace(fit, module=Shrinkage(fit.module, table.quietness)) if table.start else fit


def _cpu_of_host(table: OperatorTable) -> torch.Tensor:
    return torch.tensor(table.networks.groupby("source")["cpu"].first().factorize()[0])


def _typical_hosts(table: OperatorTable) -> dict[str, Adaptation]:
    """Describe each CPU as a mean of its recorded hosts, which count by their quietly timed kernels."""
    kernels = table.kernels.assign(quiet=~table.kernels["busy"])
    quiet = kernels.pivot_table("quiet", "source", "cpu", "sum").add(1).fillna(0)
    return {str(cpu): Adaptation((counts / counts.sum()).tolist()) for cpu, counts in quiet.items()}


def try_for_ratio(name: str, target: str, table: OperatorTable, earlier: FittedParts) -> NetworkTrial:
    """Fit and validate a candidate for a ratio, on top of the `earlier` targets' winners."""
    train, validation = table.split()
    return _validate(FOR_RATIOS[name](target, train), earlier, train, validation)


def _validate(
    fit: Fit, earlier: FittedParts, train: OperatorTable, validation: OperatorTable
) -> NetworkTrial:
    parts = earlier.with_fit(fit, train)
    predicted = KernelSums(parts).of_table(validation)[fit.target]
    measured = validation.networks[fit.target].clip(lower=1e-6)
    # A smaller network's errors cancel less, and its kernels' doubts then widen its interval.
    is_like_a_model = validation.networks["min_ms"].gt(1) & validation.networks["runs"].map(len).gt(20)
    cpus = {}
    for cpu, adaptation in parts.cpus.items():
        # The noise of a short timing on a busy host is no error of the predictor's.
        is_own = validation.networks["cpu"] == cpu
        choices = is_own & validation.is_steady & is_like_a_model, is_own & validation.is_steady, is_own
        chosen = next((each for each in choices if each.sum() >= _FEWEST_VALIDATED), measured.notna())
        least = _REAL_MODELS if train.start else _REAL_MODELS_IN_THE_BANK
        widths: Sequence[float] = log_interval_widths(predicted[chosen], measured[chosen], least)
        if fit.target == "average_ms":  # our own error. The hosts' spread is added to it
            widths = adaptation.reaches["min_ms"]
        cpus[cpu] = adaptation._replace(reaches={**adaptation.reaches, fit.target: widths})
    splits = {"unseen": predicted.to_numpy()}, {"unseen": measured.to_numpy()}
    return NetworkTrial(fit, *splits, validation.networks.index, replace(parts, cpus=cpus))


def log_interval_widths(
    predicted: "pd.Series[float]", measured: "pd.Series[float]", least: float
) -> tuple[float, float]:
    """Give how far a 90% interval goes down and up, in log time, with `least` added in quadrature."""
    errors = np.log(measured / predicted)
    farthest = _MOST_MEDIANS * np.median(np.abs(errors))
    low, high = np.quantile(errors, [0.05, 0.95]).clip(-farthest, farthest)
    least = least if len(measured) >= _FEWEST_VALIDATED else math.log(1.25)
    return math.hypot(min(low, 0), least), math.hypot(max(high, 0), least)


def refit(table: OperatorTable, validated: FittedParts, effort: float) -> FittedParts:
    """Fit the winners on all rows. For kernels it is averaged with the first fit, as two err differently."""
    log.info("Fitting the winners on all %s timings", f"{len(table.kernels):,}")
    first = validated.fits["min_ms"]
    second = _fit_kernels(first.name, table, validated.encoder, _cpu_of_host(table), effort)
    parts = validated.with_fit(replace(second, module=Mean(first.module, second.module)), table)
    assert validated.doubt
    doubt = Doubt(table.kernels, parts.encoder, second.module).with_weights(validated.doubt.weights)
    parts = replace(parts, doubt=doubt)
    for target in RATIOS:
        parts = parts.with_fit(FOR_RATIOS[validated.fits[target].name](target, table), table)
    return parts


def require_valid(winner: NetworkTrial) -> None:
    """Raise if the winner is far off. A median of few networks is luck, so its range's low end decides."""
    errors = winner.errors.to_numpy()
    if not np.quantile(errors, max(0.5 - len(errors) ** -0.5, 0)) <= MOST_MEDIAN_ERROR:
        raise OnnxEtaError(
            f"The new predictor misses unseen networks by {np.median(errors):.0%} in the median, and "
            f"{MOST_MEDIAN_ERROR:.0%} is the most allowed, so it was not promoted. The timings are kept. "
            "Calibrate again on an idle host, or with a larger --budget."
        )


def validation_rows(table: OperatorTable, winner: NetworkTrial) -> pd.DataFrame:
    """Give the validation networks with what the winner predicts, which the release gate compares."""
    rows = table.networks.loc[winner.networks, ["name", "threads", "onnxruntime", "min_ms"]]
    keys = pd.util.hash_pandas_object(rows, index=False)
    rows = rows.assign(key=keys, network=rows.index, predicted_min_ms=winner.predicted["unseen"])
    rows = rows.assign(architecture=rows["name"], split="unseen", machine="")
    return rows.drop_duplicates("key").set_index("key")
