"""An ensemble of PyTorch MLPs that correct the roofline's terms."""

import logging
from dataclasses import asdict, dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

from onnx_eta.training import roofline
from onnx_eta.training.candidates.base import SEED, Candidate
from onnx_eta.training.candidates.chains import draw_chains
from onnx_eta.training.candidates.networks import AdditiveEnsemble
from onnx_eta.training.samples import Samples

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recipe:
    members: int = 6
    width: int = 128
    rank: int = 1
    steps: int = 6000
    graphs_per_step: int = 96
    settings_per_step: int = 16
    learning_rate: float = 0.01
    weight_decay: float = 0.05
    share_of_chains: float = 0.8
    seed: int = SEED


AVERAGE = Recipe()
# Ratios depend mostly on the machine, and don't add up along a chain.
RATIO = Recipe(members=2, width=32, rank=4, steps=1000, share_of_chains=0.0)

_STEPS_PER_GRAPH = 12
_CHAINS_PER_STEP = 5


class Mlp(Candidate):
    name = "mlp"

    def _fit(self, samples: Samples, base: Candidate | None) -> None:
        recipe = RATIO if self.is_ratio else AVERAGE
        recipe = replace(recipe, steps=min(recipe.steps, 200 + _STEPS_PER_GRAPH * len(samples.graphs)))
        self.parameters = asdict(recipe)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(recipe.seed)
            self.module = self._train(samples, recipe).eval().requires_grad_(False)

    def _train(self, samples: Samples, recipe: Recipe) -> AdditiveEnsemble:
        chains = draw_chains(samples, _CHAINS_PER_STEP * recipe.steps, recipe.share_of_chains, recipe.seed)
        raw_settings = torch.tensor(samples.settings)
        graphs, settings = self.encoder.graph(chains.graphs), self.encoder.setting(raw_settings)
        log_times, log_slowdowns = (
            roofline.log_times(chains.graphs).float(),
            roofline.log_slowdowns(raw_settings).float(),
        )
        labels = samples.labels(self.target)
        if self.is_ratio:
            log_times, log_slowdowns = torch.zeros(len(graphs), 1), torch.zeros(len(settings), 1)
        measured = torch.tensor(samples.grid(labels, torch.nan)).float()

        network = AdditiveEnsemble(
            graphs.shape[1],
            settings.shape[1],
            terms=log_times.shape[1],
            members=recipe.members,
            width=recipe.width,
            rank=recipe.rank,
        )
        optimiser = torch.optim.AdamW(network.parameters(), weight_decay=recipe.weight_decay, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(
            optimiser, recipe.learning_rate, recipe.steps, pct_start=0.1
        )
        for step in range(1, recipe.steps + 1):
            rows = torch.randint(len(graphs), (recipe.members, recipe.graphs_per_step))
            columns = torch.randperm(len(settings))[: recipe.settings_per_step]
            predicted = network.grid(graphs[rows], log_times[rows], settings[columns], log_slowdowns[columns])
            optimiser.zero_grad()
            _robust_loss(predicted, chains.labels(measured[:, columns], rows)).backward()
            optimiser.step()
            schedule.step()
            if step % 1500 == 0:
                log.info("  step %d of %d", step, recipe.steps)
        return network


def _robust_loss(predicted: Tensor, labels: Tensor) -> Tensor:
    """Grows ever more slowly with the error: some weights are denormal, and triple a time for no visible reason."""
    known = ~labels.isnan()
    errors = functional.smooth_l1_loss(predicted, labels.nan_to_num(), beta=0.05, reduction="none")
    return ((errors / 0.15).log1p() * known).sum() / known.sum().clamp(min=1)
