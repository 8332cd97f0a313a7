"""Write a per-operator predictor as one ONNX file, and check that the file is the predictor."""

from collections.abc import Iterator, Mapping

import onnx
import onnxruntime
import pandas as pd
import torch
from torch import Tensor

from onnx_eta.columns import ESTIMATES
from onnx_eta.features.per_operator.kernel_rows import AMOUNTS, FEATURES_VERSION, KERNEL_COLUMNS
from onnx_eta.inference.per_operator.adapting.pretrained_file import set_defaults
from onnx_eta.training.common.export import largest_difference, session_of, set_metadata, to_onnx
from onnx_eta.training.common.trees import near_a_border
from onnx_eta.training.per_operator import starting
from onnx_eta.training.per_operator.encoding import FLAG_VALUES, Encoded, Raw
from onnx_eta.training.per_operator.kernel_models import on_host, tree_features
from onnx_eta.training.per_operator.predictor import FittedParts, KernelSums, MachineInputs
from onnx_eta.training.per_operator.table import OperatorTable
from onnx_eta.training.per_operator.whole_models import RATIOS, ratio_features

_OUTPUTS = [*ESTIMATES, "kernel_ms", "kernel_excess", "kernel_doubt"]
_MEMORY = [AMOUNTS.index(name) for name in ("read_bytes", "weight_bytes", "written_bytes")]
_LOG_SIZES = torch.arange(11.0, 20.0, 1.2)  # 60 KB to 270 MB, which spans every level of cache
_LONG_LOG_US = 3.5
_COMMON_OPERATORS = 150  # a fingerprint has none of the others


class _Calibrated(KernelSums):
    """The module that is exported for one machine."""

    def __init__(self, parts: FittedParts) -> None:
        super().__init__(parts)
        self.machine = self.inputs_of(next(iter(self.cpus)))

    def forward(
        self, kernels: Tensor, operators: Tensor, runs: Tensor, setting: Tensor, start: Tensor, doubt: Tensor
    ) -> tuple[Tensor, ...]:
        zeros = torch.zeros_like(runs)
        rows = self.encoder(Raw(kernels, operators, setting[:1] + zeros, zeros, start))
        log_us = self.by_host(rows) @ self.machine.hosts
        *others, own_doubt = self.outputs(rows, log_us, runs, setting, self.machine).values()
        return *others, torch.minimum(own_doubt, doubt)  # a kernel may be near the bank's, or near its own


class _Pretrained(KernelSums):
    """The module that is exported for any machine, which its last four inputs describe."""

    def forward(
        self,
        kernels: Tensor,
        operators: Tensor,
        runs: Tensor,
        setting: Tensor,
        hosts: Tensor,
        overheads: Tensor,
        reaches: Tensor,
        remainder: Tensor,
    ) -> tuple[Tensor, ...]:
        known, zeros = len(self.encoder.operators), torch.zeros_like(runs)
        # A calibration adds its own operators after these.
        raw = Raw(kernels, torch.where(operators > known, 0, operators), setting[:1] + zeros, zeros)
        by_host = self.by_host(rows := self.encoder(raw))
        basis = _basis_of(raw, rows, by_host, known)
        log_us = by_host @ hosts + (basis * remainder).sum(1)
        machine = MachineInputs(hosts, overheads, reaches, remainder)
        return *self.outputs(rows, log_us, runs, setting, machine).values(), log_us, basis


def export(parts: FittedParts, start: bytes | None, metadata: Mapping[str, object]) -> onnx.ModelProto:
    """Make the ONNX file: a calibration's with a `start`, or else the pretrained one for its first CPU."""
    example = {
        "kernels": torch.ones(2, len(KERNEL_COLUMNS)),
        "operators": torch.ones(2, dtype=torch.long),
        "runs": torch.ones(2),
        "setting": torch.ones(3),
    }
    description = {
        "kernel_features": FEATURES_VERSION,
        "columns": KERNEL_COLUMNS,
        "operators": parts.encoder.operators,
    }
    if start:
        example |= {name: torch.ones(2) for name in starting.HANDED_ON}
        model = to_onnx(_Calibrated(parts), example, _OUTPUTS, fixed=["setting"])
        starting.put_before(start, model.graph)
    else:
        module, cpu = _Pretrained(parts), next(iter(parts.cpus))
        columns = module(**example, **module.inputs_of(cpu, 1)._asdict())[-1].shape[1]
        machine = module.inputs_of(cpu, columns)._asdict()
        outputs = [*_OUTPUTS, "kernel_log_us", "basis"]
        model = to_onnx(module, example | machine, outputs, fixed=["setting", *machine])
        set_defaults(model.graph, parts.cpus[cpu].inputs(columns))
        description |= {"basis_columns": columns, "largest": parts.encoder.largest[1:].tolist()}
    set_metadata(model, {**metadata, **description})
    return model


def parity(model: onnx.ModelProto, parts: FittedParts, table: OperatorTable) -> float:
    """Give the largest relative difference from the trained models, for any kernel or network."""
    session, predictor = session_of(model), KernelSums(parts)
    settings = table.networks[["threads", "edges", "entries"]]
    with torch.no_grad():
        pairs = [
            pair
            for network, kernels in table.kernels.groupby("network")
            for pair in _both_answers(session, predictor, kernels, settings.loc[[network]])
        ]
    return largest_difference(*map(torch.cat, zip(*pairs, strict=True)))


def _both_answers(
    session: onnxruntime.InferenceSession,
    predictor: KernelSums,
    kernels: pd.DataFrame,
    settings: pd.DataFrame,
) -> Iterator[tuple[Tensor, Tensor]]:
    """Pair the file's answers for one network with the trained ones, but for what rounding decides."""
    raw, cpu = predictor.encoder.raw(kernels.assign(busy=False)), kernels["cpu"].iloc[0]
    runs, setting = torch.tensor(kernels["runs"].to_numpy("f")), torch.tensor(settings.to_numpy("f")[0])
    machine = predictor.inputs_of(cpu)
    inputs = {"kernels": raw.kernels, "operators": raw.operators, "runs": runs, "setting": setting}
    if raw.start is None:
        inputs |= {"hosts": machine.hosts, "overheads": machine.overheads, "reaches": machine.reaches}
    feeds = {name: each.numpy() for name, each in inputs.items()}
    exported = dict(zip(_OUTPUTS, map(torch.tensor, session.run(_OUTPUTS, feeds)), strict=True))
    rows = predictor.encoder(raw)
    trained = predictor.outputs(rows, predictor.by_host(rows) @ machine.hosts, runs, setting, machine)
    undecided = near_a_border(
        predictor.models["min_ms"], lambda nudge: on_host(tree_features(rows, nudge), 0, 0)
    )
    yield exported["kernel_ms"][~undecided & (runs > 0)], trained["kernel_ms"][~undecided & (runs > 0)]

    if raw.start is None:  # a calibration's is the lower of its own and its start's
        yield exported["kernel_doubt"], trained["kernel_doubt"]

    # From the file's own kernel times, so that one which went down another branch is not counted here.
    sums = exported["kernel_ms"].sum(0, keepdim=True), runs.sum(0, keepdim=True)
    estimates = predictor.estimates(*sums, setting[:, None], machine)
    features = ratio_features(estimates["min_ms"], sums[1], setting[:1])
    ratios = torch.nn.ModuleList(predictor.models[target] for target in RATIOS)
    if not near_a_border(ratios, features.add):
        yield from ((exported[name], estimates[name]) for name in ESTIMATES)


def _basis_of(raw: Raw, rows: Encoded, by_host: Tensor, operators: int) -> Tensor:
    """Give the ways in which a new CPU may differ from the bank's, as columns for a ridge regression.

    Each is scaled by how far CPUs usually differ in that way, in log time. `by_host` has a column for each
    recorded host's log time.
    """

    def column(name: str) -> Tensor:
        return raw.kernels[:, KERNEL_COLUMNS.index(name), None]

    def near_each_size(amount: Tensor) -> Tensor:
        return (-(((amount + 1).log() - _LOG_SIZES) / 1.2).square() / 2).exp()

    typical = by_host.mean(1, keepdim=True)
    is_long, doublings = (typical - _LONG_LOG_US).sigmoid(), raw.threads[:, None].log2()
    shares, kinds = rows.log_terms.softmax(1), (column("kind") == torch.arange(FLAG_VALUES)).float()
    computing, reading_weights = (shares[:, AMOUNTS.index(name), None] for name in ("macs", "weight_bytes"))
    moved = raw.kernels[:, _MEMORY].sum(1, keepdim=True)
    is_integer = ((column("bits_in") <= 8) | (column("constant_second") > 1)).float()
    scaled = [
        (0.5, torch.ones_like(typical)),
        (0.4, by_host - typical),
        (0.1, is_long),
        (0.1, doublings),
        (0.1, doublings * is_long),
        (0.1, shares),
        (0.05, shares * doublings),
        (0.05, kinds),
        (0.03, kinds * doublings),
        (0.05, (rows.operators[:, None] == torch.arange(1, min(operators, _COMMON_OPERATORS) + 1)).float()),
        (0.2, is_integer * computing),
        (0.2, is_integer * is_long),
        (0.1, near_each_size(column("model_weight_bytes")) * reading_weights),
        (0.1, near_each_size(moved) * shares[:, _MEMORY].sum(1, keepdim=True)),
    ]
    return torch.cat([scale * columns for scale, columns in scaled], 1)
