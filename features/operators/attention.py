"""Attention in its fused forms. The whole score matrix counts, whatever a mask or a window leaves of it."""

from math import prod
from typing import NamedTuple

from onnx import TensorProto

from onnx_eta.features.graph import ABSENT, Node, Tensor, UnknownSizeError
from onnx_eta.features.operators.rule import Rule, require_equal, shaped

_SOFTMAX_OPERATIONS = 8


def _past_length(past: Tensor) -> int:
    return 0 if past is ABSENT else past.sizes[-2]


def _standard_macs(node: Node) -> int:
    query, key = node.inputs[:2]
    return (query.size + node.output.size) * (key.sizes[-2] + _past_length(node.operand(4)))


def _linear_macs(node: Node) -> int:
    """The state is updated and read at each step, and read once more for a delta rule."""
    key_width = node.inputs[0].sizes[-1] // node.attributes["q_num_heads"]
    updates = 2 if b"delta" in node.attributes.get("update_rule", b"gated_delta") else 1
    return int(key_width * (updates * node.inputs[2].size + node.output.size))


class _Heads(NamedTuple):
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


def _projected_heads(node: Node) -> _Heads:
    (batch, length, features), (depth, width) = node.inputs[0].sizes, node.inputs[1].sizes
    require_equal("features", features, depth)
    count, past = node.attributes["num_heads"], node.operand(8 if node.op.endswith("QAttention") else 4)
    _, keys, values = node.attributes.get("qkv_hidden_sizes") or [width // 3] * 3
    return _Heads(batch, length, length + _past_length(past), count, keys // count, values // count)


def _projected_outputs(node: Node) -> list[Tensor]:
    heads, bias = _projected_heads(node), node.operand(2)
    dtype = node.inputs[0] if bias is ABSENT else bias
    return [heads.result(dtype), shaped(dtype, 2, heads.batch, heads.number, heads.keys, heads.key_width)]


def _separate_heads(node: Node) -> _Heads:
    query, key, value = (node.operand(index).sizes for index in range(3))
    count, past = node.attributes["num_heads"], _past_length(node.operand(6))
    if len(query) == 5:  # all three are packed in one
        return _Heads(query[0], query[1], query[1] + past, count, query[4], query[4])
    keys = key[2 if len(key) == 4 else 1]
    value_width = key[4] if len(key) == 5 else value[3] if len(key) == 4 else value[2] // count
    return _Heads(query[0], query[1], keys + past, count, query[2] // count, value_width)


def _separate_outputs(node: Node) -> list[Tensor]:
    heads, query = _separate_heads(node), node.inputs[0]
    widths = heads.key_width, heads.value_width, heads.keys
    lengths = heads.keys, heads.keys, heads.queries
    others = [shaped(query, heads.batch, heads.number, *last) for last in zip(lengths, widths, strict=True)]
    return [heads.result(query), *others]


def _grouped_heads(node: Node, keys: int) -> _Heads:
    batch, length, features = node.inputs[0].sizes
    count, packed = node.attributes["num_heads"], node.operand(1) is ABSENT
    width = features // (count + 2 * packed * node.attributes["kv_num_heads"])
    return _Heads(batch, length, keys, count, width, width)


def _grouped_outputs(node: Node) -> list[Tensor]:
    heads, query = _grouped_heads(node, 0), node.inputs[0]
    try:  # the past may be a buffer with room for more
        kept = max(_past_length(node.operand(3)), *node.inputs[6].integers)
    except UnknownSizeError:
        kept = None
    cache = heads.batch, node.attributes["kv_num_heads"], kept, heads.key_width
    return [heads.result(query), shaped(query, *cache), shaped(query, *cache)]


def _flex_outputs(node: Node) -> list[Tensor]:
    query, _, value = node.inputs[:3]
    return [shaped(query.dtype or TensorProto.FLOAT, *query.axes[:-1], value.axes[-1])]


STANDARD = Rule(macs=_standard_macs)
FLEX = Rule(macs=_standard_macs, outputs=_flex_outputs)
LINEAR = Rule(macs=_linear_macs)
WITH_PROJECTION = Rule(
    macs=lambda node: prod(node.inputs[0].sizes[:2]) * node.inputs[1].size + _projected_heads(node).macs,
    operations=lambda node: _SOFTMAX_OPERATIONS * _projected_heads(node).scores,
    outputs=_projected_outputs,
)
MULTI_HEAD = Rule(
    macs=lambda node: _separate_heads(node).macs,
    operations=lambda node: _SOFTMAX_OPERATIONS * _separate_heads(node).scores,
    outputs=_separate_outputs,
)
GROUPED_QUERY = Rule(
    macs=lambda node: _grouped_heads(node, *node.inputs[6].integers).macs, outputs=_grouped_outputs
)
