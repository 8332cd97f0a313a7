"""Attention in its fused forms. The whole score matrix counts, whatever a mask or a window leaves of it."""

from collections.abc import Mapping
from dataclasses import replace
from math import prod
from typing import Any, NamedTuple

from onnx import TensorProto

from onnx_eta.features.graph.ir import ABSENT, MisfitError, Node, Tensor
from onnx_eta.features.operators.rule import Rule, on_twin, require_equal, shaped
from onnx_eta.features.operators.tables import bytes_with, rows_of

_SOFTMAX_OPERATIONS = 8


def _past_length(past: Tensor) -> int:
    return 0 if past is ABSENT else past.static_shape[-2]


def _standard_macs(node: Node) -> int:
    query, key = node.inputs[:2]
    return (query.numel + node.output.numel) * (key.static_shape[-2] + _past_length(node.operand(4)))


class Heads(NamedTuple):
    batch: int
    queries: int
    keys: int  # with those of the past
    number: int
    key_width: int  # of one head
    value_width: int

    @property
    def scores(self) -> int:
        return self.batch * self.number * self.queries * self.keys

    @property
    def macs(self) -> int:
        return self.scores * (self.key_width + self.value_width)

    def result(self, like: Tensor | int) -> Tensor:
        return shaped(like, self.batch, self.queries, self.number * self.value_width)


def projected_heads(node: Node) -> Heads:
    (batch, length, features), (depth, width) = node.inputs[0].static_shape, node.inputs[1].static_shape
    require_equal("features", features, depth)
    count, past = node.attributes["num_heads"], node.operand(8 if node.op.endswith("QAttention") else 4)
    _, keys, values = node.attributes.get("qkv_hidden_sizes") or [width // 3] * 3
    return Heads(batch, length, length + _past_length(past), count, keys // count, values // count)


def _projected_outputs(node: Node) -> list[Tensor]:
    heads, bias = projected_heads(node), node.operand(2)
    dtype = node.inputs[0] if bias is ABSENT else bias
    return [heads.result(dtype), shaped(dtype, 2, heads.batch, heads.number, heads.keys, heads.key_width)]


def separate_heads(node: Node) -> Heads:
    """Size a MultiHeadAttention's heads. A past that comes with its length is a buffer with room for more."""
    query, key, value = (node.operand(index).static_shape for index in range(3))
    count, filled = node.attributes["num_heads"], node.operand(8)
    past = _past_length(node.operand(6)) if filled is ABSENT else filled.integers[0]
    if node.operand(1) is ABSENT:  # all three are packed in one
        width = prod(query[2:]) // (3 * count)
        return Heads(query[0], query[1], query[1] + past, count, width, width)
    keys = key[2 if len(key) == 4 else 1]
    value_width = key[4] if len(key) == 5 else value[3] if len(key) == 4 else value[2] // count
    return Heads(query[0], query[1], keys + past, count, query[2] // count, value_width)


def _separate_outputs(node: Node) -> list[Tensor]:
    heads, query = separate_heads(node), node.inputs[0]
    kept = heads.keys if node.operand(8) is ABSENT else _past_length(node.operand(6))
    lasts = (kept, heads.key_width), (kept, heads.value_width), (heads.queries, heads.keys)
    return [heads.result(query), *(shaped(query, heads.batch, heads.number, *last) for last in lasts)]


def _grouped_heads(node: Node, keys: int) -> Heads:
    batch, length, features = node.inputs[0].static_shape
    count, packed = node.attributes["num_heads"], node.operand(1) is ABSENT
    width = features // (count + 2 * node.attributes["kv_num_heads"] if packed else count)
    return Heads(batch, length, keys, count, width, width)


def attending_heads(node: Node) -> Heads:
    """Size a GroupQueryAttention's heads. A window's cache drops old tokens only after a run."""
    heads = _grouped_heads(node, *node.inputs[6].integers)
    if node.attributes.get("sliding_window_cache"):
        return heads._replace(keys=min(heads.keys, _past_length(node.operand(3)) + heads.queries - 1))
    return heads


def has_untiled_softmax(attributes: Mapping[str, Any], sinks: object) -> bool:
    """Say whether a GroupQueryAttention's softmax has a feature that ONNX Runtime's tiled kernel lacks."""
    return bool(attributes.get("softcap") or attributes.get("smooth_softmax") == 1 or sinks)


def _require_angles(node: Node, total: int) -> None:
    """Check that the rotary tables have a row for each token, unless the node is told the positions."""
    angles = node.operand(7)
    shape = angles.static_shape_or_none
    if angles is not ABSENT and node.operand(9) is ABSENT and shape and total > (most := shape[0]):
        raise MisfitError(f"it has angles for {most:,} positions, and {total:,} are past that limit")


def _grouped_outputs(node: Node) -> list[Tensor]:
    """Shape the results. A cache keeps the past's type and packing, and any room that it has for more."""
    heads, query, past = _grouped_heads(node, 0), node.inputs[0], node.operand(3)
    total = None if node.inputs[6].value is None else node.inputs[6].integers[0]
    *_, room, width = (0, None) if past is ABSENT else past.shape or (None, None)
    if past.dtype == query.dtype and width not in (None, heads.key_width):  # a quantised one may be packed
        raise MisfitError(f"its heads are {heads.key_width} wide, so its cache can't have a width of {width}")
    _require_angles(node, total or 0)
    width = width or heads.key_width // (2 if node.attributes.get("kv_cache_bit_width") == 4 else 1)
    if not node.attributes.get("sliding_window_cache"):
        room = None if room is None or total is None else max(room, total)
    cache = heads.batch, node.attributes["kv_num_heads"], room, width
    return [
        heads.result(query),
        *(shaped(past.dtype or query.dtype, *cache) for _ in range(2)),
        shaped(query, heads.batch, heads.number, heads.queries, total),
    ]


def _grouped_bytes(node: Node) -> int:
    """Count a cache with room as read only as far as it is filled, and written only for the new tokens."""
    heads, pasts = attending_heads(node), node.inputs[3:5]
    parts = rows_of(node.inputs[7:9], heads.batch * heads.queries)
    if _past_length(pasts[0]) >= heads.keys:
        parts |= rows_of(pasts, heads.keys, axis=2) | rows_of(node.outputs[1:3], heads.queries, axis=2)
    return bytes_with(node, parts)


def _flex_outputs(node: Node) -> list[Tensor]:
    query, _, value = node.inputs[:3]
    return [shaped(query.dtype or TensorProto.FLOAT, *query.ranked_shape[:-1], value.ranked_shape[-1])]


def _reordered(rule: Rule, *order: int) -> Rule:
    """Make the rule of an operator that has another's operands in the places that `order` lists."""
    return on_twin(rule, lambda node: replace(node, inputs=[node.operand(index) for index in order]))


STANDARD = Rule(macs=_standard_macs)
FLEX = Rule(macs=_standard_macs, outputs=_flex_outputs)
WITH_PROJECTION = Rule(
    macs=lambda node: (
        prod(node.inputs[0].static_shape[:2]) * node.inputs[1].numel + projected_heads(node).macs
    ),
    operations=lambda node: _SOFTMAX_OPERATIONS * projected_heads(node).scores,
    outputs=_projected_outputs,
)
MULTI_HEAD = Rule(
    macs=lambda node: separate_heads(node).macs,
    operations=lambda node: _SOFTMAX_OPERATIONS * separate_heads(node).scores,
    outputs=_separate_outputs,
)
GROUPED_QUERY = Rule(
    macs=lambda node: attending_heads(node).macs,
    operations=lambda node: _SOFTMAX_OPERATIONS * attending_heads(node).scores,
    bytes=_grouped_bytes,
    outputs=_grouped_outputs,
)
DECODER_MASKED = _reordered(MULTI_HEAD, 0, 1, 2, 10, 3, 4, 5, 6, 7)
SPARSE = _reordered(GROUPED_QUERY, 0, 1, 2, 3, 4, 8, 7, 9, 10)
