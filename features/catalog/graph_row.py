"""A graph's row of the 133 published features, by their published definitions, flaws included."""

from math import prod

from onnx_eta.columns import BYTES_PER_MB, CONVOLUTIONS, GRAPH_COLUMNS, PRODUCTS, SIZE_COLUMNS, SIZE_OPERATORS
from onnx_eta.features.graph.ir import Graph, Node

_SIZE_COLUMN_OF = {op: column for column, ops in SIZE_OPERATORS.items() for op in ops}


def graph_row(graph: Graph) -> dict[str, float]:
    """Count a graph's features. Each node counts once, in a subgraph too, and an unknown size as 1."""
    row: dict[str, float] = dict.fromkeys(GRAPH_COLUMNS, 0) | dict.fromkeys(SIZE_COLUMNS, 0.0)
    for node in graph.all_nodes():
        if node.op in row:
            row[node.op] += 1
        if node.op in CONVOLUTIONS:
            row["conv_flops"] += _conv_flops(node)
        elif node.op in PRODUCTS:
            row["matmul_flops"] += _matmul_flops(node)
        elif node.op in _SIZE_COLUMN_OF:
            moved = sum(tensor.assumed_bytes for tensor in (*node.inputs, *node.outputs))
            row[_SIZE_COLUMN_OF[node.op]] += moved / BYTES_PER_MB
    return row


def _conv_flops(node: Node) -> int:
    """Apply Conv's formula to every convolution, so ConvTranspose is overcounted by its strides."""
    weights = node.operand(3 if node.op == "QLinearConv" else 1).assumed_shape
    channels = prod(node.inputs[0].assumed_shape[1:2]) // int(node.attributes.get("group", 1))
    if node.attributes.get("channels_last"):
        channels = prod(weights[1:2])
    return 2 * prod(node.output.assumed_shape) * max(channels, 1) * prod(weights[2:])


def _matmul_flops(node: Node) -> int:
    """Apply MatMul's formula, which is only rough for Einsum and the recurrent layers."""
    output, left = node.output.assumed_shape, node.inputs[0].assumed_shape
    if node.op == "Attention":
        length, width = (1, 1, *output)[-2:]
        return 4 * length * width * (length + 2 * width)
    return 2 * prod(output) * prod(left[:1] if node.attributes.get("transA") else left[-1:])
