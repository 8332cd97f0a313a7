"""The rules of `ai.onnx`. ONNX itself knows most of their shapes, in each version's form."""

from math import log2, prod

from onnx import TensorProto

from onnx_eta.features.graph.ir import ABSENT, Node, Tensor
from onnx_eta.features.graph.shapes.standard_inference import infer_outputs
from onnx_eta.features.operators import (
    attention,
    lenient_forms,
    open_sizes,
    products,
    sequences,
    tables,
    windows,
)
from onnx_eta.features.operators.rule import (
    COPY,
    LOOKUP,
    VIEW,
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

FIRST_TWO = slice(2)
QUANTISED_PAIR = slice(0, 4, 3)  # each operand is followed by its scale and zero point


def _pooling_operations(node: Node) -> int:
    """Count each window's taps, of which no more are read than the image has."""
    return node.output.numel * prod(
        map(min, node.attributes["kernel_shape"], node.inputs[0].static_shape[2:])
    )


def _normalised_by_channel(node: Node) -> list[Tensor]:
    source, scale = node.inputs[:2]
    if source.shape and len(source.shape) > 1 and scale.shape:
        require_equal("channels", source.shape[1], scale.shape[0])
    return [*same_shape(node), *(Tensor("", scale.dtype, scale.shape) for _ in range(4))]


def _normalised_by_layer(node: Node) -> list[Tensor]:
    source, scale = node.inputs[:2]
    if not source.shape:
        return same_shape(node)
    if scale.shape and scale.shape[-1] != 1 and len(scale.shape) > (node.attributes.get("axis", -1) != -1):
        require_equal("features", source.shape[-1], scale.shape[-1])
    axis = node.attributes.get("axis", -1) % len(source.shape)
    statistics = (*source.shape[:axis], *[1] * (len(source.shape) - axis))
    return [*same_shape(node), shaped(TensorProto.FLOAT, *statistics), shaped(TensorProto.FLOAT, *statistics)]


def _dropped_out(node: Node) -> list[Tensor]:
    return [*same_shape(node), Tensor("", TensorProto.BOOL, node.inputs[0].shape)]


def _cropped(node: Node) -> list[Tensor]:
    batch, channels, height, width = node.inputs[0].static_shape
    left, top, right, bottom = node.attributes["border"]
    size = node.attributes.get("scale") or (height - top - bottom, width - left - right)
    return [shaped(node.inputs[0], batch, channels, *size)]


def _unpooled(node: Node) -> list[Tensor]:
    shape = node.operand(2)
    return infer_outputs(node) if shape is ABSENT else [shaped(node.inputs[0], *shape.integers)]


def _fourier_operations(node: Node) -> int:
    return round(node.output.numel * log2(max(node.output.static_shape[-2], 2)) * 2.5)


def _updated_weights(node: Node) -> list[Tensor]:
    """Shape an optimiser's weights and states. It takes a rate, a step, weights, gradients and states."""
    count = len(node.inputs) - 2 - len(node.outputs)
    kept = *node.inputs[2 : 2 + count], *node.inputs[2 + 2 * count :]
    return [Tensor("", tensor.dtype, tensor.shape) for tensor in kept]


def _gradients(node: Node) -> list[Tensor]:
    return [Tensor("", t.dtype, t.shape) for t in node.inputs[: len(node.outputs)]]


def _quantised_type(node: Node) -> int:
    return node.inputs[7].dtype  # of the result's zero point


CHEAP, COSTLY = elementwise(1), elementwise(8)
POOL = Rule(operations=_pooling_operations, outputs=windows.pooled)
_LAYER_NORM = with_outputs(elementwise(6), _normalised_by_layer)
_OTHER_NORM = with_outputs(elementwise(6), same_shape)
_SIGNAL_TABLE = with_outputs(COSTLY, lenient_forms.with_scalars)

RULES: dict[str, Rule] = {
    # Products
    "Attention": attention.STANDARD,
    "CausalConvWithState": Rule(macs=products.CONV.macs),
    "Conv": products.CONV,
    "ConvInteger": like("Conv", products.CONV, FIRST_TWO, lambda node: TensorProto.INT32),
    "ConvTranspose": products.CONV_TRANSPOSE,
    "DeformConv": products.CONV,
    "Einsum": products.EINSUM,
    "Gemm": products.GEMM,
    "GroupedMatMul": Rule(macs=products.MATMUL.macs),
    "LinearAttention": products.LINEAR_ATTENTION,
    "MatMul": products.MATMUL,
    "MatMulInteger": like("MatMul", products.MATMUL, FIRST_TWO, lambda node: TensorProto.INT32),
    "QLinearConv": like("Conv", products.CONV, QUANTISED_PAIR, _quantised_type),
    "QLinearMatMul": like("MatMul", products.MATMUL, QUANTISED_PAIR, _quantised_type),
    **each("GRU LSTM RNN", products.RECURRENT),
    "ai.onnx.preview::FlexAttention": attention.FLEX,
    # Elementwise
    **each(
        """Abs Add And BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Cast CastLike Ceil Clip Div Equal
        Floor Greater GreaterOrEqual IsInf IsNaN LeakyRelu Less LessOrEqual Mod Mul Neg Not Or
        Reciprocal Relu Round Shrink Sign Sub ThresholdedRelu Where Xor""",
        CHEAP,
    ),
    **each(
        """Acos Acosh Asin Asinh Atan Atanh Bernoulli Celu Cos Cosh Elu Erf Exp Expm1 GeGLU Gelu Log Log1p
        Mish Multinomial Pow RandomNormal RandomNormalLike RandomUniform RandomUniformLike Selu Sigmoid Sin
        Sinh Softplus SwiGLU Swish Tan Tanh""",
        COSTLY,
    ),
    **each(
        """AffineGrid DequantizeLinear DequantizePacked DynamicQuantizeLinear HardSigmoid HardSwish
        QuantizeLinear Softsign Sqrt""",
        elementwise(3),
    ),
    "RotaryEmbedding": tables.ROTARY,
    "PRelu": with_outputs(CHEAP, lenient_forms.broadcast),
    **each("BlackmanWindow HammingWindow HannWindow MelWeightMatrix", _SIGNAL_TABLE),
    **each("Max Mean Min Sum", Rule(operations=lambda node: (len(node.inputs) - 1) * node.output.numel)),
    # Reductions and pooling
    **each(
        """ArgMax ArgMin CumProd CumSum GlobalAveragePool GlobalLpPool GlobalMaxPool Hardmax
        NegativeLogLikelihoodLoss ReduceL1 ReduceL2 ReduceLogSum ReduceMax ReduceMean ReduceMin ReduceProd
        ReduceSum ReduceSumSquare""",
        over_input(1),
    ),
    **each("LogCumSumExp LogSoftmax ReduceLogSumExp Softmax SoftmaxCrossEntropyLoss", over_input(8)),
    **each("AveragePool LpPool MaxPool", POOL),
    **each("MaxRoiPool RoiAlign", elementwise(16)),
    "DFT": Rule(operations=_fourier_operations, outputs=lenient_forms.spectrum),
    "STFT": Rule(operations=_fourier_operations, outputs=windows.framed),
    "Det": Rule(operations=lambda node: node.inputs[0].numel * node.inputs[0].static_shape[-1] // 3),
    # Normalisation
    "BatchNormalization": with_outputs(elementwise(2), _normalised_by_channel),
    "InstanceNormalization": with_outputs(elementwise(6), _normalised_by_channel),
    **each("LayerNormalization RMSNormalization", _LAYER_NORM),
    **each("GroupNormalization LpNormalization MeanVarianceNormalization", _OTHER_NORM),
    "LRN": Rule(operations=lambda node: (2 * node.attributes["size"] + 8) * node.output.numel),
    # Moving data
    **each("BitCast Constant Shape Size", VIEW),
    **each("Flatten Unsqueeze", with_outputs(VIEW, lenient_forms.with_any_axis)),
    "Squeeze": with_outputs(VIEW, lenient_forms.squeezed),
    "Concat": with_outputs(COPY, lenient_forms.joined),
    **each(
        """CenterCropPad Col2Im DepthToSpace EyeLike OneHot Pack ReverseSequence Scatter
        ScatterElements ScatterND SpaceToDepth Split TensorScatter Tile Transpose Trilu Unpack""",
        COPY,
    ),
    **each("Gather GatherElements GatherND", LOOKUP),
    "GridSample": open_sizes.GRID_SAMPLE,
    **each("Resize Upsample", open_sizes.RESIZE),
    "Dropout": with_outputs(VIEW, _dropped_out),
    "MaxUnpool": with_outputs(COPY, _unpooled),
    # Sizes that follow from values
    "Compress": open_sizes.COMPRESS,
    "ConstantOfShape": open_sizes.CONSTANT_OF_SHAPE,
    "Expand": open_sizes.EXPAND,
    "NonMaxSuppression": open_sizes.NON_MAX_SUPPRESSION,
    "NonZero": open_sizes.NON_ZERO,
    "Pad": open_sizes.PAD,
    "Range": open_sizes.RANGE,
    "Reshape": open_sizes.RESHAPE,
    "Slice": open_sizes.SLICE,
    "TopK": open_sizes.TOP_K,
    "Unique": open_sizes.UNIQUE,
    # Text and images
    **each("RegexFullMatch StringConcat StringSplit TfIdfVectorizer", over_input(32)),
    "StringNormalizer": open_sizes.STRING_NORMALIZER,
    "ImageDecoder": elementwise(32),
    # Their bodies hold the work
    **each("If Loop Scan SequenceMap", VIEW),
    **sequences.RULES,
    # Training
    **each("Adagrad Adam Momentum", with_outputs(COSTLY, _updated_weights), "ai.onnx.preview.training"),
    "ai.onnx.preview.training::Gradient": with_outputs(COPY, _gradients),
    # Never or no longer in the standard, but in its domain and in files
    **each("Affine ImageScaler Scale", with_outputs(elementwise(2), same_shape)),
    **each("ParametricSoftplus ScaledTanh", with_outputs(COSTLY, same_shape)),
    **each("MemcpyFromHost MemcpyToHost", with_outputs(COPY, same_shape)),
    "Crop": with_outputs(LOOKUP, _cropped),
    "DynamicSlice": open_sizes.SLICE,
    "SimplifiedLayerNormalization": _LAYER_NORM,
}
