"""A first estimate of where the time goes, from typical rates. The candidates learn to correct it."""

import math

import torch
from torch import Tensor

from onnx_eta.features.columns import GRAPH_COLUMNS, OPERATOR_COLUMNS, SIZE_OPERATORS
from onnx_eta.training.samples import SETTING_COLUMNS

# Round figures for one core at the reference clock. Only their order of magnitude matters.
_FLOPS_PER_MS = 6e7
_MB_PER_MS = 10.0
_MS_PER_NODE = 2e-3
_MS_PER_LAYER = 1e-2
_REFERENCE_MHZ = 2400.0
_THREAD_EXPONENT = 0.95
_SERIAL_SHARE = 0.135
_SECONDARY = 0.37  # a term that only overlaps a main one starts small
_NO_TIME = 1e-9  # a floor, never a summand: the ONNX exporter drops so small an addition

CONVOLUTIONS = ["Conv", "ConvTranspose", "QLinearConv"]
PRODUCTS = ["Gemm", "MatMul", "QLinearMatMul"]
_FUSABLE = {"Add", "Clip", "Relu"}


def count(graph: Tensor, operators: list[str]) -> Tensor:
    """How many nodes of each graph are one of `operators`, as a column."""
    chosen = [[float(column in operators)] for column in GRAPH_COLUMNS]
    return graph @ torch.tensor(chosen, dtype=graph.dtype)


def main_times(graph: Tensor) -> Tensor:
    """Milliseconds for the two FLOP counts, the four sizes, and the nodes' overhead."""
    overhead = (count(graph, OPERATOR_COLUMNS) * _MS_PER_NODE).clamp(min=_NO_TIME)
    return torch.cat([graph[:, :2] / _FLOPS_PER_MS, graph[:, 2:6] / _MB_PER_MS, overhead], 1)


def log_times(graph: Tensor) -> Tensor:
    """The main times, and those of work that the columns only imply."""
    main = main_times(graph)
    conv, matmul, elementwise, _, _, movement, _ = main.split(1, 1)
    pointwise, moving = SIZE_OPERATORS["elementwise_mb"], SIZE_OPERATORS["movement_mb"]
    sized = {*CONVOLUTIONS, *PRODUCTS}.union(*SIZE_OPERATORS.values())
    one_tensor = (elementwise + 1e-4) / (count(graph, pointwise) + 1)

    def share(part: list[str], whole: list[str]) -> Tensor:
        return count(graph, part) / count(graph, whole).clamp(min=1)

    implied = [
        elementwise * _SECONDARY,
        # Thin layers, such as depthwise ones, are bound by neither their FLOPs nor their bytes alone.
        (conv * (elementwise + 1e-3)).sqrt() * _SECONDARY,
        (matmul * (elementwise + 1e-3)).sqrt() * _SECONDARY,
        count(graph, CONVOLUTIONS) * _MS_PER_LAYER,
        count(graph, PRODUCTS) * _MS_PER_LAYER,
        # No column has the bytes that convolutions touch, or those of operators such as LRN and Sum.
        count(graph, CONVOLUTIONS) * one_tensor * _SECONDARY,
        count(graph, [op for op in OPERATOR_COLUMNS if op not in sized]) * one_tensor,
        # A Transpose copies where a Reshape is free, and a Sigmoid runs where a Relu is fused away.
        movement * share(["Transpose"], moving),
        elementwise * share([op for op in pointwise if op not in _FUSABLE], pointwise),
    ]
    times = torch.cat([main, *implied], 1).clamp(min=_NO_TIME).log()
    return torch.cat([times, times], 1)


TERMS = log_times(torch.zeros(1, len(GRAPH_COLUMNS))).shape[1]


def log_slowdowns(setting: Tensor) -> Tensor:
    """Amdahl's law: each time comes twice, once shared among the threads and once serial."""
    threads, mhz = (setting[:, [SETTING_COLUMNS.index(name)]] for name in ("num_cores", "base_clock_mhz"))
    clock = (_REFERENCE_MHZ / mhz).log().expand(-1, TERMS // 2)
    return torch.cat([clock - _THREAD_EXPONENT * threads.log(), clock + math.log(_SERIAL_SHARE)], 1)
