"""The rules of `com.microsoft`: ONNX Runtime's own operators, most of which are fused or quantised."""

from dataclasses import replace

from onnx import TensorProto

from onnx_eta.features.graph.ir import ABSENT, Node, Tensor, UnknownSizeError
from onnx_eta.features.operators import attention, open_sizes, products, tables
from onnx_eta.features.operators.domains import standard
from onnx_eta.features.operators.domains.standard import CHEAP, COSTLY, FIRST_TWO, POOL, QUANTISED_PAIR
from onnx_eta.features.operators.rule import (
    COPY,
    VIEW,
    Rule,
    each,
    elementwise,
    like,
    nothing,
    over_input,
    require_equal,
    same_shape,
    same_shape_as,
    shaped,
    with_outputs,
)
from onnx_eta.features.operators.windows import spread

_OPERATIONS_PER_WORD = 12  # a softmax, and a search for the best


def _floats(node: Node) -> int:
    return TensorProto.FLOAT


def _standard(op: str, version: int) -> Rule:
    """Make the rule of an operator that ONNX Runtime had before the standard did."""
    rule = standard.RULES[op]
    return with_outputs(rule, lambda node: rule.outputs(replace(node, op=op, version=version)))


def untransposed(node: Node) -> Node:
    """Return the MatMul that a FusedMatMul stands for."""
    operands = []
    for tensor, side in zip(node.inputs, "AB", strict=False):
        shape = list(tensor.ranked_shape)
        if node.attributes.get(f"transBatch{side}"):
            shape.insert(-1, shape.pop(0))
        if node.attributes.get(f"trans{side}"):
            shape[-2:] = reversed(shape[-2:])
        operands.append(shaped(tensor, *shape))
    return Node("MatMul", operands, node.outputs, version=13)


def _packed_product(node: Node) -> list[Tensor]:
    *rows, features = node.inputs[0].ranked_shape
    require_equal("features", features, node.attributes["K"])
    return [shaped(node.inputs[0], *rows, node.attributes["N"])]


def _embedded(node: Node) -> list[Tensor]:
    ids, words = node.inputs[0].ranked_shape, node.inputs[2]
    dtype = TensorProto.FLOAT if "::Q" in node.op else words.dtype
    shape = *ids, words.ranked_shape[1]
    return [shaped(dtype, *shape), shaped(TensorProto.INT32, ids[0]), shaped(dtype, *shape)]


def _normalised_sum(node: Node) -> list[Tensor]:
    require_equal("features", node.inputs[0].ranked_shape[-1], node.inputs[2].ranked_shape[-1])
    statistics = [shaped(TensorProto.FLOAT, *node.inputs[0].ranked_shape[:-1], 1) for _ in range(2)]
    return [*same_shape(node), *statistics, *same_shape(node)]


def _with_new_axis(node: Node) -> list[Tensor]:
    shape = list(node.inputs[0].ranked_shape)
    shape.insert(node.inputs[1].integers[0] % (len(shape) + 1), 1)
    return [shaped(node.inputs[0], *shape)]


def _unfolded(node: Node) -> list[Tensor]:
    shape, axis, size = (
        list(node.inputs[0].static_shape),
        node.attributes.get("dim", -1),
        node.attributes["size"],
    )
    shape[axis] = (shape[axis] - size) // node.attributes.get("step", 1) + 1
    return [shaped(node.inputs[0], *shape, size)]


def _crops(node: Node) -> list[Tensor]:
    image, boxes, _, size = node.inputs
    sides = (None, None) if size.value is None else size.integers
    return [shaped(image, boxes.ranked_shape[0], image.ranked_shape[1], *sides)]


def _spread_by_given_pads(node: Node) -> list[Tensor]:
    pads = {} if node.operand(2) is ABSENT else {"pads": node.inputs[2].integers}
    return spread(replace(node, attributes=node.attributes | pads))


def _hash_type(node: Node) -> int:
    return TensorProto.UINT32 if node.attributes.get("positive", 1) else TensorProto.INT32


def _word_macs(node: Node) -> int:
    """Count the most that it can take, since a word may be shorter than its row."""
    (words, letters), filters = node.inputs[0].static_shape, node.inputs[1]
    return words * (letters - filters.static_shape[2] + 1) * filters.numel


def _choosing_operations(node: Node) -> int:
    """Count what a search does itself, between the runs of its decoder: it chooses the next tokens."""
    steps = [each.runs for each in node.passes if each.runs is not None]
    if not steps or len(steps) < len(node.passes):
        raise UnknownSizeError
    return _OPERATIONS_PER_WORD * sum(steps) * node.passes[0].graph.outputs[0].numel


_EMBEDDING = replace(elementwise(8), bytes=lambda node: 4 * node.output.bytes, outputs=_embedded)
_SKIP_NORM = with_outputs(elementwise(7), _normalised_sum)
_SEARCH = Rule(operations=_choosing_operations, bytes=nothing)
SEARCHES = each("BeamSearch GreedySearch Sampling WhisperBeamSearch", _SEARCH, "com.microsoft")

_OWN = {
    # Attention and its surroundings
    **each("Attention QAttention", attention.WITH_PROJECTION),
    "DecoderMaskedMultiHeadAttention": attention.DECODER_MASKED,
    "SparseAttention": attention.SPARSE,
    "GroupQueryAttention": attention.GROUPED_QUERY,
    "MultiHeadAttention": attention.MULTI_HEAD,
    **each("EmbedLayerNormalization QEmbedLayerNormalization", _EMBEDDING),
    **each("SkipLayerNormalization SkipSimplifiedLayerNormalization", _SKIP_NORM),
    **each("MRotaryEmbedding RotaryEmbedding", tables.ROTARY),
    # Recurrences
    "AttnLSTM": products.ATTENDING_LSTM,
    "GatedDeltaNet": products.GATED_DELTA,
    "CausalConvWithState": _standard("CausalConvWithState", 1),
    "LinearAttention": products.RUNTIME_LINEAR_ATTENTION,
    # Products
    "ConvTransposeWithDynamicPads": with_outputs(products.CONV_TRANSPOSE, _spread_by_given_pads),
    "FusedConv": like("Conv", products.CONV, FIRST_TWO),
    "FusedGemm": like("Gemm", products.GEMM, FIRST_TWO),
    **each(
        "FusedMatMul TransposeMatMul",
        Rule(
            macs=lambda node: products.MATMUL.macs(untransposed(node)),
            outputs=lambda node: products.MATMUL.outputs(untransposed(node)),
        ),
    ),
    "CDist": Rule(
        macs=lambda node: node.inputs[0].numel * node.inputs[1].static_shape[0],
        outputs=lambda node: [
            shaped(node.inputs[0], node.inputs[0].ranked_shape[0], node.inputs[1].ranked_shape[0])
        ],
    ),
    **each("MoE QMoE", tables.EXPERTS),
    # Quantised
    "DynamicQuantizeLSTM": products.RECURRENT,
    **each("DynamicQuantizeMatMul MatMulIntegerToFloat", like("MatMul", products.MATMUL, FIRST_TWO, _floats)),
    "GatherBlockQuantized": tables.PACKED_LOOKUP,
    **each("MatMulBnb4 MatMulNBits", with_outputs(products.MATMUL, _packed_product)),
    "MatMulFpQ4": with_outputs(
        products.MATMUL,
        lambda node: [shaped(node.inputs[0], *node.inputs[0].ranked_shape[:-1], node.inputs[2].integers[-1])],
    ),
    "MatMulInteger16": standard.RULES["MatMulInteger"],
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
    # Preparing a model's input, and finishing its output
    "CropAndResize": with_outputs(elementwise(4), _crops),
    "DynamicTimeWarping": replace(
        over_input(4),
        outputs=lambda node: [shaped(TensorProto.INT32, 2, None)],
        at_most=lambda node: [(2, sum(node.inputs[0].static_shape[-2:]) - 1)],
    ),
    "MurmurHash3": with_outputs(elementwise(16), same_shape_as(_hash_type)),
    "NGramRepeatBlock": with_outputs(
        COPY, lambda node: [shaped(node.inputs[1], *node.inputs[1].ranked_shape)]
    ),
    "Tokenizer": with_outputs(
        over_input(256), lambda node: [shaped(TensorProto.STRING, *node.inputs[0].ranked_shape, None)]
    ),
    "UnfoldTensor": with_outputs(COPY, _unfolded),
    "Unique": open_sizes.UNIQUE_WITH_COUNTS,
    "WordConvEmbedding": Rule(
        macs=_word_macs,
        outputs=lambda node: [
            shaped(node.inputs[1], node.inputs[0].ranked_shape[0], node.inputs[1].ranked_shape[0])
        ],
    ),
    # The rest
    **each("BiasAdd GatedAdd QLinearLeakyRelu QLinearSigmoid", with_outputs(CHEAP, same_shape)),
    **each("BiasGelu BiasSoftmax FastGelu Gelu QLinearSoftmax QuickGelu", with_outputs(COSTLY, same_shape)),
    **each("BranchwiseRMSNorm GatedRMSNorm GroupNorm ScaledSiLU", with_outputs(COSTLY, same_shape)),
    "LinearAttentionGate": with_outputs(COSTLY, lambda node: [*same_shape(node), *same_shape(node)]),
    "MaxpoolWithMask": like("MaxPool", POOL),
    "ExpandDims": with_outputs(VIEW, _with_new_axis),
    "Inverse": Rule(
        operations=lambda node: node.output.numel * node.output.static_shape[-1], outputs=same_shape
    ),
    **{
        op: _standard(op, 21)
        for op in ("DequantizeLinear", "GatherND", "GridSample", "Pad", "QuantizeLinear", "Range", "Trilu")
    },
}
RULES = {f"com.microsoft::{op}": rule for op, rule in _OWN.items()} | SEARCHES
