"""How far an input lies from what was trained on."""

import torch
from torch import Tensor, nn

from onnx_eta.features.columns import CPU_COLUMNS, VARIANTS
from onnx_eta.training import roofline
from onnx_eta.training.encoding import Encoder, distances, split_inputs
from onnx_eta.training.samples import CATEGORIES, SETTING_COLUMNS, Samples

_CPU = [SETTING_COLUMNS.index(column) for column in CPU_COLUMNS]
_VENDOR = [SETTING_COLUMNS.index(f"cpu_provider={vendor}") for vendor in CATEGORIES["cpu_provider"]]
_THREADS = SETTING_COLUMNS.index("num_cores")
_SAME_CPU_WITHIN = 0.05  # of each figure: spec sheets round differently
_MOST_GRAPHS = 4096


def _cpu(setting: Tensor) -> Tensor:
    return torch.cat([setting[:, _CPU].log(), setting[:, _VENDOR]], 1)


def _sizes(graph: Tensor) -> Tensor:
    """Each kind of work, and the reciprocal of the total, so that too large is the only way out of range."""
    times = roofline.main_times(graph)
    return torch.cat([times + 1e-2, 1 / times.sum(1, keepdim=True)], 1).log()


class Familiarity(nn.Module):
    graphs: Tensor
    unseen_columns: Tensor
    unseen_variants: Tensor
    largest: Tensor
    cpus: Tensor
    log_threads: Tensor

    def __init__(self, samples: Samples, encoder: Encoder) -> None:
        super().__init__()
        graphs, settings = torch.tensor(samples.graphs), torch.tensor(samples.settings)
        self.register_buffer("graphs", encoder.graph(graphs[:_MOST_GRAPHS]))
        self.register_buffer("unseen_columns", (graphs.amax(0) == 0).double())
        self.register_buffer("unseen_variants", (settings[:, -len(VARIANTS) :].amax(0) == 0).double())
        self.register_buffer("largest", _sizes(graphs).amax(0))
        self.register_buffer("cpus", _cpu(settings))
        self.register_buffer("log_threads", settings[:, _THREADS].log())

    def distance(self, encoded_graph: Tensor) -> Tensor:
        """To the nearest graph that was trained on."""
        return distances(encoded_graph, self.graphs).amin(1)

    def forward(self, inputs: Tensor) -> dict[str, Tensor]:
        """For each doubt: 0 if there is none, else 1, or the log of how far a range is overstepped."""
        graph, setting = split_inputs(inputs)
        same_cpu = ((_cpu(setting)[:, None] - self.cpus).abs().amax(2) < _SAME_CPU_WITHIN).double()
        new_cpu = 1 - same_cpu.amax(1)
        # A known CPU is held to its own thread counts, and a new one to those of any CPU.
        elsewhere = 100 * (1 - same_cpu - new_cpu[:, None])
        above = setting[:, [_THREADS]].log() - self.log_threads
        beyond = torch.maximum((above + elsewhere).amin(1), (elsewhere - above).amin(1))
        variant = setting[:, -len(VARIANTS) :]
        excess = {
            "unfamiliar_cpu": new_cpu,
            "unfamiliar_threads": beyond,
            "unfamiliar_variant": 1 - (variant * (1 - self.unseen_variants)).sum(1),
            "unfamiliar_operators": ((graph > 0).double() * self.unseen_columns).amax(1),
            "unfamiliar_size": (_sizes(graph) - self.largest).amax(1),
        }
        return {doubt: (amount - 1e-6).clamp(min=0).float() for doubt, amount in excess.items()}
