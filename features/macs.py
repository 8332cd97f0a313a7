"""The true number of multiply-accumulates in one run: convolutions and matrix products, without bias."""

from collections.abc import Callable, Sequence
from math import prod

import onnx

from onnx_eta.features.graph import ABSENT, Graph, Node
from onnx_eta.features.standard_forms import standard_form

Dims = tuple[int, ...]
Rule = Callable[[Node, Sequence[Dims], Dims], int]  # the node, its operands' shapes, its output's shape


def _einsum(node: Node, operands: Sequence[Dims], output: Dims) -> int:
    if len(operands) < 2:
        return 0
    terms = node.attributes["equation"].decode().replace(" ", "").partition("->")[0].split(",")
    sizes: dict[str | int, int] = {}
    for term, dims in zip(terms, operands, strict=True):
        before, _, after = term.partition("...")
        broadcast_axes = range(len(before) + len(after) - len(dims), 0)
        for label, size in zip([*before, *broadcast_axes, *after], dims, strict=True):
            sizes[label] = max(size, sizes.get(label, 0))
    return prod(sizes.values())


def _recurrent(node: Node, operands: Sequence[Dims], output: Dims) -> int:
    sequence, weights, recurrence = operands[:3]
    return prod(sequence[:2]) * (prod(weights) + prod(recurrence))


def _attention(node: Node, operands: Sequence[Dims], output: Dims) -> int:
    query, key = operands[:2]
    past = node.operand(4).assumed_dims[-2] if node.operand(4) is not ABSENT else 0
    return (prod(query) + prod(output)) * (key[-2] + past)


RULES: dict[str, Rule] = {
    "Attention": _attention,
    "Conv": lambda node, operands, output: prod(output) * prod(operands[1][1:]),
    "ConvTranspose": lambda node, operands, output: prod(operands[0]) * prod(operands[1][1:]),
    "DeformConv": lambda node, operands, output: prod(output) * prod(operands[1][1:]),
    "Einsum": _einsum,
    "Gemm": lambda node, operands, output: prod(operands[0]) * output[-1],
    "GRU": _recurrent,
    "LSTM": _recurrent,
    "MatMul": lambda node, operands, output: prod(output) * operands[0][-1],
    "RNN": _recurrent,
}


def is_understood(op: str) -> bool:
    """Whether an operator's cost is in the totals: it is a standard one, or has a standard form."""
    return onnx.defs.has(standard_form(op).op)


def count_macs(graph: Graph) -> int | None:
    """None where a shape, a branch or a trip count that matters depends on the data."""
    counts = [_node_macs(node) for node in graph.nodes]
    return None if None in counts else sum(filter(None, counts))


def _node_macs(node: Node) -> int | None:
    if node.subgraphs:
        per_trip, *disagreeing = {count_macs(subgraph) for subgraph in node.subgraphs}
        if disagreeing or per_trip is None:
            return None
        return per_trip and (None if node.trips is None else per_trip * node.trips)
    form = standard_form(node.op)
    if form.op not in RULES:
        return 0
    operands = node.inputs[form.operands]
    if any(tensor.dims is None for tensor in (*operands, node.output)):
        return None
    return RULES[form.op](node, [tensor.assumed_dims for tensor in operands], node.output.assumed_dims)
