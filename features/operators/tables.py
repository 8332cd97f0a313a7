"""Operators that read only some rows of their tables: of angles, of experts, or of packed embeddings."""

from collections.abc import Iterable, Mapping
from math import prod

from onnx import TensorProto

from onnx_eta.features.graph.ir import ABSENT, Node, Tensor
from onnx_eta.features.operators.rule import Rule, elementwise, same_shape, shaped


def bytes_with(node: Node, parts: Mapping[Tensor, int]) -> int:
    """Count what a node reads and writes, if it touches only the given bytes of some operands."""
    return sum(parts.get(tensor, tensor.bytes) for tensor in (*node.inputs, *node.outputs))


def rows_of(tables: Iterable[Tensor], rows: int, axis: int = 0) -> dict[Tensor, int]:
    """Return the bytes in so many rows of each table, or in all that it has."""
    return {
        table: min(-(-table.bytes * rows // table.static_shape[axis]), table.bytes)
        for table in tables
        if table.static_shape and table.numel
    }


def _rotation_bytes(node: Node) -> int:
    """Count a row of each table for each token. The standard's operator has its tables one place earlier."""
    source, tables = node.inputs[0], node.inputs[2:4] if "::" in node.op else node.inputs[1:3]
    tokens = source.static_shape[0] * source.static_shape[-2]
    return bytes_with(node, rows_of((table for table in tables if len(table.static_shape) == 2), tokens))


def _gathered_blocks(node: Node) -> list[Tensor]:
    table, indices, scales = node.inputs[:3]
    shape, axis = list(table.static_shape), node.attributes.get("gather_axis", 0) % len(table.static_shape)
    if table.dtype == TensorProto.UINT8:
        shape[-1] *= 8 // node.attributes.get("bits", 4)
    return [shaped(scales, *shape[:axis], *indices.ranked_shape, *shape[axis + 1 :])]


def _gathered_bytes(node: Node) -> int:
    table, indices, *scales = node.inputs
    return bytes_with(node, rows_of([table, *scales], indices.numel, node.attributes.get("gather_axis", 0)))


def _choices(node: Node) -> int:
    return prod(node.inputs[0].static_shape[:-1]) * int(node.attributes.get("k", 1))


def _expert_macs(node: Node) -> int:
    """Count the chosen experts' products. Quantised weights are packed in bytes, at each layer's width."""
    is_packed, weights = "::Q" in node.op, 0
    usual_bits = node.attributes.get("expert_weight_bits", 4) if is_packed else 8
    for layer, matrices in enumerate(map(node.operand, (2, 5, 8) if is_packed else (2, 4, 6)), 1):
        if matrices is not ABSENT:
            bits = node.attributes.get(f"fc{layer}_expert_weight_bits", usual_bits)
            weights += prod(matrices.static_shape[1:-1]) * (matrices.static_shape[-1] * 8 // bits)
    return _choices(node) * weights


def _expert_bytes(node: Node) -> int:
    """Count the most that is read: no two tokens choose the same expert while there is another."""
    experts = node.inputs[1].static_shape[-1:]
    own = (tensor for tensor in node.inputs[2:] if tensor.static_shape[:1] == experts)
    return bytes_with(node, rows_of(own, _choices(node)))


ROTARY = Rule(operations=elementwise(3).operations, bytes=_rotation_bytes, outputs=same_shape)
PACKED_LOOKUP = Rule(bytes=_gathered_bytes, outputs=_gathered_blocks)
EXPERTS = Rule(macs=_expert_macs, bytes=_expert_bytes, outputs=same_shape)
