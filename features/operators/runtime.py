"""The rules of ONNX Runtime's own fused and quantised operators."""

from dataclasses import replace
from math import prod

from onnx import TensorProto

from onnx_eta.features.graph import ABSENT, Node, Tensor
from onnx_eta.features.operators import attention, products, standard
from onnx_eta.features.operators.rule import (
    COPY,
    LOOKUP,
    VIEW,
    Count,
    Rule,
    each,
    elementwise,
    like,
    over_input,
    require_equal,
    same_shape,
    shaped,
    with_outputs,
)
from onnx_eta.features.operators.standard import CHEAP, COSTLY, FIRST_TWO, POOL, QUANTISED_PAIR

_DOMAIN, _BLOCKED = "com.microsoft", "com.microsoft.nchwc"


def _floats(node: Node) -> int:
    return TensorProto.FLOAT


def _standard(op: str, version: int) -> Rule:
    """For an operator that ONNX Runtime had before the standard did."""
    rule = standard.RULES[op]
    return with_outputs(rule, lambda node: rule.outputs(replace(node, op=op, version=version)))


def _untransposed(node: Node) -> Node:
    operands = []
    for tensor, side in zip(node.inputs, "AB", strict=False):
        shape = list(tensor.axes)
        if node.attributes.get(f"transBatch{side}"):
            shape.insert(-1, shape.pop(0))
        if node.attributes.get(f"trans{side}"):
            shape[-2:] = reversed(shape[-2:])
        operands.append(shaped(tensor, *shape))
    return Node("MatMul", operands, node.outputs, version=13)


def _packed_product(node: Node) -> list[Tensor]:
    *rows, features = node.inputs[0].axes
    require_equal("features", features, node.attributes["K"])
    return [shaped(node.inputs[0], *rows, node.attributes["N"])]


def _embedded(node: Node) -> list[Tensor]:
    ids, words = node.inputs[0].axes, node.inputs[2]
    dtype = TensorProto.FLOAT if "::Q" in node.op else words.dtype
    return [
        shaped(dtype, *ids, words.axes[1]),
        shaped(TensorProto.INT32, ids[0]),
        shaped(dtype, *ids, words.axes[1]),
    ]


def _normalised_sum(node: Node) -> list[Tensor]:
    require_equal("features", node.inputs[0].axes[-1], node.inputs[2].axes[-1])
    statistics = [shaped(TensorProto.FLOAT, *node.inputs[0].axes[:-1], 1) for _ in range(2)]
    return [*same_shape(node), *statistics, *same_shape(node)]


def _gathered_blocks(node: Node) -> list[Tensor]:
    table, indices, scales = node.inputs[:3]
    shape, axis = list(table.sizes), node.attributes.get("gather_axis", 0) % len(table.sizes)
    if table.dtype == TensorProto.UINT8:
        shape[-1] *= 8 // node.attributes.get("bits", 4)
    return [shaped(scales, *shape[:axis], *indices.axes, *shape[axis + 1 :])]


def _experts(*operands: int) -> Count:
    def macs(node: Node) -> int:
        packed = 8 // node.attributes.get("expert_weight_bits", 4) if "::Q" in node.op else 1
        weights = sum(prod(node.operand(i).sizes[1:]) for i in operands if node.operand(i) is not ABSENT)
        return int(prod(node.inputs[0].sizes[:-1]) * node.attributes.get("k", 1) * weights * packed)

    return macs


def _reordered(node: Node) -> list[Tensor]:
    source, last = node.inputs[0], node.attributes.get("channels_last")
    if "channels" in node.attributes:
        (batch, _, *space), channels = source.axes, node.attributes["channels"]
        return [shaped(source, batch, *space, channels) if last else shaped(source, batch, channels, *space)]
    sizes = source.sizes
    batch, channels, *sides = (sizes[0], sizes[-1], *sizes[1:-1]) if last else sizes
    # The size of a block is the machine's, so a file doesn't say it.
    return [shaped(source, batch, channels + -channels % node.attributes.get("block", 1), *sides)]


def _upsampled(node: Node) -> list[Tensor]:
    sizes = zip(node.inputs[0].sizes, node.attributes["scales"], strict=True)
    return [shaped(node.inputs[0], *(size * scale for size, scale in sizes))]


def _with_new_axis(node: Node) -> list[Tensor]:
    shape = list(node.inputs[0].axes)
    shape.insert(node.inputs[1].integers[0] % (len(shape) + 1), 1)
    return [shaped(node.inputs[0], *shape)]


def _channels_last(rule: Rule) -> Rule:
    def flagged(node: Node) -> Node:
        return replace(node, attributes={**node.attributes, "channels_last": 1})

    return Rule(
        operations=lambda node: rule.operations(flagged(node)),
        outputs=lambda node: rule.outputs(flagged(node)),
    )


# A blocked convolution's weights are padded to whole blocks, so they say nothing of its input's channels.
_BLOCKED_CONV = like("Conv", Rule(macs=products.CONV.macs), FIRST_TWO)

_OWN = {
    # Attention and its surroundings
    **each("Attention QAttention", attention.WITH_PROJECTION),
    "GroupQueryAttention": attention.GROUPED_QUERY,
    "MultiHeadAttention": attention.MULTI_HEAD,
    **each(
        "EmbedLayerNormalization QEmbedLayerNormalization",
        Rule(
            operations=elementwise(8).operations, bytes=lambda node: 4 * node.output.bytes, outputs=_embedded
        ),
    ),
    **each(
        "SkipLayerNormalization SkipSimplifiedLayerNormalization",
        with_outputs(elementwise(7), _normalised_sum),
    ),
    "RotaryEmbedding": Rule(
        operations=elementwise(3).operations, bytes=lambda node: 3 * node.output.bytes, outputs=same_shape
    ),
    # Products
    "FusedConv": like("Conv", products.CONV, FIRST_TWO),
    "FusedGemm": like("Gemm", products.GEMM, FIRST_TWO),
    **each(
        "FusedMatMul TransposeMatMul",
        Rule(
            macs=lambda node: products.MATMUL.macs(_untransposed(node)),
            outputs=lambda node: products.MATMUL.outputs(_untransposed(node)),
        ),
    ),
    "CDist": Rule(
        macs=lambda node: node.inputs[0].size * node.inputs[1].sizes[0],
        outputs=lambda node: [shaped(node.inputs[0], node.inputs[0].axes[0], node.inputs[1].axes[0])],
    ),
    "MoE": Rule(macs=_experts(2, 4, 6), outputs=same_shape),
    # Quantised
    "DynamicQuantizeLSTM": products.RECURRENT,
    **each("DynamicQuantizeMatMul MatMulIntegerToFloat", like("MatMul", products.MATMUL, FIRST_TWO, _floats)),
    "GatherBlockQuantized": with_outputs(LOOKUP, _gathered_blocks),
    **each("MatMulBnb4 MatMulNBits", with_outputs(products.MATMUL, _packed_product)),
    "MatMulInteger16": standard.RULES["MatMulInteger"],
    "NhwcMaxPool": _channels_last(like("MaxPool", POOL)),
    "QGemm": like(
        "Gemm", products.GEMM, QUANTISED_PAIR, lambda node: node.operand(8).dtype or TensorProto.FLOAT
    ),
    "QLinearAdd": like("Add", elementwise(3), QUANTISED_PAIR),
    "QLinearAveragePool": like("AveragePool", POOL),
    "QLinearConcat": like("Concat", CHEAP, slice(2, None, 3)),
    "QLinearConv": standard.RULES["QLinearConv"],
    "QLinearGlobalAveragePool": like("GlobalAveragePool", over_input(1)),
    "QLinearMul": like("Mul", elementwise(3), QUANTISED_PAIR),
    "QLinearWhere": Rule(
        operations=CHEAP.operations,
        outputs=lambda node: CHEAP.outputs(
            Node("Where", [node.inputs[i] for i in (0, 1, 4)], node.outputs, version=16)
        ),
    ),
    "QMoE": Rule(macs=_experts(2, 5, 8), outputs=same_shape),
    # The rest
    **each(
        "BiasGelu BiasSoftmax FastGelu Gelu GroupNorm QLinearSoftmax QuickGelu",
        with_outputs(COSTLY, same_shape),
    ),
    **each("BiasAdd QLinearLeakyRelu QLinearSigmoid", with_outputs(CHEAP, same_shape)),
    "ExpandDims": with_outputs(VIEW, _with_new_axis),
    "Inverse": Rule(operations=lambda node: node.output.size * node.output.sizes[-1], outputs=same_shape),
    **{
        op: _standard(op, 21)
        for op in ("DequantizeLinear", "GatherND", "GridSample", "Pad", "QuantizeLinear", "Range", "Trilu")
    },
}
_IN_BLOCKS = {
    "Conv": _BLOCKED_CONV,
    **{
        op: like(op, standard.RULES[op])
        for op in ("AveragePool", "GlobalAveragePool", "GlobalMaxPool", "MaxPool")
    },
    **each("ReorderInput ReorderOutput", with_outputs(COPY, _reordered)),
    "Upsample": with_outputs(CHEAP, _upsampled),
}
RULES = {
    f"{domain}::{op}": rule
    for domain, rules in ((_DOMAIN, _OWN), (_BLOCKED, _IN_BLOCKS))
    for op, rule in rules.items()
}
