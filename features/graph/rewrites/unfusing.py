"""Take the operators of a file that ONNX Runtime has optimised apart again, into the standard ones.

Training knows a model by its graph at the `basic` level, which has neither fusions nor layouts.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from onnx import TensorProto

from onnx_eta.features.graph.ir import ABSENT, Graph, Node, Shape, Tensor, UnknownSizeError
from onnx_eta.features.operators import attention
from onnx_eta.features.operators.domains.layouts import BLOCKED, CHANNELS_LAST, POOLS
from onnx_eta.features.operators.domains.runtime import untransposed


@dataclass
class _Parts:
    """The nodes that stand for a fused one. Unless told otherwise, each has its shape and type."""

    graph: Graph
    fused: Node

    def add(
        self, op: str, *inputs: Tensor, shape: Shape | None = None, dtype: int = 0, **attributes: Any
    ) -> Tensor:
        whole = self.fused.output
        result = Tensor("", dtype or whole.dtype, whole.shape if shape is None else shape)
        self.graph.add(Node(op, list(inputs), [result], attributes, name=self.fused.name))
        return result

    def plus(self, x: Tensor, operand: int) -> Tensor:
        addend = self.fused.operand(operand)
        return x if addend is ABSENT else self.add("Add", x, addend, shape=x.shape)

    def activated(self, x: Tensor) -> Tensor:
        activation = self.fused.attributes.get("activation")
        return self.add(activation.decode(), x) if activation else x

    def constant(self, *shape: int) -> Tensor:
        return Tensor("", self.fused.output.dtype, shape, constant=True)

    def reshaped(self, x: Tensor, shape: Shape) -> Tensor:
        return self.add("Reshape", x, Tensor("", TensorProto.INT64, (len(shape),), True), shape=shape)


_Unfuse = Callable[[_Parts, Node], Tensor]


def _renamed(op: str, **attributes: Any) -> _Unfuse:
    return lambda parts, node: parts.add(op, *node.inputs, **node.attributes | attributes)


def _convolution(parts: _Parts, node: Node) -> Tensor:
    layout: dict[str, Any] = {"channels_last": 1} if "nhwc" in node.op.lower() else {}
    return parts.activated(parts.plus(parts.add("Conv", *node.inputs[:3], **node.attributes | layout), 3))


def _blocked_convolution(parts: _Parts, node: Node) -> Tensor:
    """Unfuse a blocked Conv. A depthwise one with a window of one was a normalisation or a scaling."""
    if node.inputs[1].assumed_shape[1:] != (1, 1, 1) or node.attributes.get("group", 1) == 1:
        return _convolution(parts, node)
    op = "Mul" if node.operand(2) is ABSENT else "BatchNormalization"
    return parts.activated(parts.plus(parts.add(op, *node.inputs[:3]), 3))


def _reordering(parts: _Parts, node: Node) -> Tensor:
    if not node.attributes.get("channels_last"):
        return node.inputs[0]
    return parts.add("Transpose", *node.inputs, perm=[0, 3, 1, 2] if "Input" in node.op else [0, 2, 3, 1])


def _gemm(parts: _Parts, node: Node) -> Tensor:
    return parts.activated(parts.add("Gemm", *node.inputs, **node.attributes))


def _scaled_product(parts: _Parts, node: Node) -> Tensor:
    operands = [
        given if given.shape == wanted.shape else _moved(parts, given, wanted.ranked_shape)
        for given, wanted in zip(node.inputs, untransposed(node).inputs, strict=True)
    ]
    product = parts.add("MatMul", *operands)
    return product if node.attributes.get("alpha", 1) == 1 else parts.add("Mul", product, parts.constant())


def _moved(parts: _Parts, x: Tensor, shape: Shape) -> Tensor:
    """Swap the last two axes. A transpose before it takes this one in."""
    *batch, rows, columns = range(len(shape))
    return parts.add("Transpose", x, shape=shape, perm=[*batch, columns, rows])


def _integer_product(parts: _Parts, node: Node) -> Tensor:
    x, weights = node.inputs[:2]
    is_dynamic = "Dynamic" in node.op
    if is_dynamic:
        x = parts.add("DynamicQuantizeLinear", x, shape=x.ranked_shape, dtype=TensorProto.UINT8)
    sums = parts.add("Cast", parts.add("MatMulInteger", x, weights, dtype=TensorProto.INT32))
    scale = parts.add("Mul", node.inputs[2], parts.constant(), shape=node.inputs[2].ranked_shape)
    return parts.plus(parts.add("Mul", sums, scale), 4 if is_dynamic else 6)


def _biased(op: str) -> _Unfuse:
    return lambda parts, node: parts.add(op, parts.plus(node.inputs[0], 1))


def _quick_gelu(parts: _Parts, node: Node) -> Tensor:
    (x,) = node.inputs
    scaled = x if node.attributes.get("alpha") == 1 else parts.add("Mul", x, parts.constant())
    return parts.add("Mul", x, parts.add("Sigmoid", scaled))


def _normalised_sum(parts: _Parts, node: Node) -> Tensor:
    op, bias = node.op.rpartition("::Skip")[2], 3 if "Simplified" in node.op else 4
    return parts.add(op, parts.plus(parts.plus(node.inputs[0], bias), 1), *node.inputs[2:bias])


def _embedding(parts: _Parts, node: Node) -> Tensor:
    total = parts.add("Gather", node.inputs[2], node.inputs[0])
    for table, ids in (node.operand(4), node.operand(1)), (node.inputs[3], node.operand(8)):
        if table is not ABSENT:
            rows = (
                parts.constant(*node.output.static_shape)
                if ids is ABSENT
                else parts.add("Gather", table, ids)
            )
            total = parts.add("Add", total, rows)
    return parts.add("LayerNormalization", total, *node.inputs[5:7])


def _attended(parts: _Parts, heads: attention.Heads, operands: list[Tensor], mask: int) -> Tensor:
    batch, queries, keys, number, key_width, value_width = heads
    shapes = (queries, key_width), (key_width, keys), (keys, value_width)
    query, key, value = (
        parts.add("Transpose", parts.reshaped(x, (batch, number, *last)), shape=(batch, number, *last))
        for x, last in zip(operands, shapes, strict=True)
    )
    square, result = (batch, number, queries, keys), (batch, number, queries, value_width)
    scores = parts.add("Div", parts.add("MatMul", query, key, shape=square), parts.constant(), shape=square)
    weights = parts.add("Softmax", parts.plus(scores, mask), shape=square)
    mixed = parts.add("MatMul", weights, value, shape=result)
    return parts.reshaped(parts.add("Transpose", mixed, shape=result), parts.fused.output.ranked_shape)


def _projected_attention(parts: _Parts, node: Node) -> Tensor:
    heads, x = attention.projected_heads(node), node.inputs[0]
    projections = []
    for width in heads.key_width, heads.key_width, heads.value_width:
        shape = heads.batch, heads.queries, heads.number * width
        product = parts.add("MatMul", x, parts.constant(x.static_shape[-1], shape[-1]), shape=shape)
        projections.append(parts.add("Add", product, parts.constant(shape[-1]), shape=shape))
    return _attended(parts, heads, projections, mask=3)


def _separate_attention(parts: _Parts, node: Node) -> Tensor:
    given = [tensor for tensor in node.inputs[:3] if tensor is not ABSENT]
    return _attended(parts, attention.separate_heads(node), (given + given[-1:] * 2)[:3], mask=4)


UNFUSED: dict[str, _Unfuse] = {
    **{f"{domain}::{op}": _renamed(op) for domain in (BLOCKED, CHANNELS_LAST) for op in POOLS},
    f"{BLOCKED}::Conv": _blocked_convolution,
    f"{BLOCKED}::ReorderInput": _reordering,
    f"{BLOCKED}::ReorderOutput": _reordering,
    f"{BLOCKED}::Upsample": _renamed("Resize"),
    f"{CHANNELS_LAST}::Conv": _convolution,
    "com.microsoft::Attention": _projected_attention,
    "com.microsoft::BiasGelu": _biased("Gelu"),
    "com.microsoft::BiasSoftmax": _biased("Softmax"),
    "com.microsoft::DynamicQuantizeMatMul": _integer_product,
    "com.microsoft::EmbedLayerNormalization": _embedding,
    "com.microsoft::FastGelu": _biased("Gelu"),
    "com.microsoft::FusedConv": _convolution,
    "com.microsoft::FusedGemm": _gemm,
    "com.microsoft::FusedMatMul": _scaled_product,
    "com.microsoft::Gelu": _biased("Gelu"),
    "com.microsoft::MatMulIntegerToFloat": _integer_product,
    "com.microsoft::MultiHeadAttention": _separate_attention,
    "com.microsoft::NhwcFusedConv": _convolution,
    "com.microsoft::NhwcMaxPool": _renamed("MaxPool"),
    "com.microsoft::QLinearConv": _renamed("QLinearConv"),
    "com.microsoft::QuickGelu": _quick_gelu,
    "com.microsoft::SkipLayerNormalization": _normalised_sum,
    "com.microsoft::SkipSimplifiedLayerNormalization": _normalised_sum,
    "com.microsoft::TransposeMatMul": _scaled_product,
}


def unfuse(graph: Graph) -> None:
    """Take each fused node apart. One whose parts have sizes that are not known stays whole."""
    for node in graph.nodes:
        for subgraph in node.subgraphs:
            unfuse(subgraph)
        if node.op in UNFUSED and not node.removed:
            with suppress(UnknownSizeError):
                _replace(node, UNFUSED[node.op](_Parts(graph, node), node))
    graph.remove_unused()


def _replace(node: Node, result: Tensor) -> None:
    """Put `result` in the node's place. Its further outputs, such as a cache, need no part to make them."""
    result.pinned |= node.output.pinned or any(each.pinned or each.consumers for each in node.outputs[1:])
    for output in node.outputs:
        output.pinned = False
    node.replace_all_uses_with(result, *(output.copy() for output in node.outputs[1:]))
