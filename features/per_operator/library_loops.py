"""The work of kernels that are plain loops, or Eigen's or the C++ library's, by ONNX Runtime's source."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from math import ceil, log2, prod

from onnx import TensorProto

from onnx_eta.features.operators.attention import has_untiled_softmax
from onnx_eta.features.per_operator import walks
from onnx_eta.features.per_operator.executed_work import UNEXPECTED_SHAPE
from onnx_eta.features.per_operator.geometry import Geometry, KernelWork, along, geometry_of, transposition
from onnx_eta.features.per_operator.kernels import VERSION, Kernel

_COMPARISON, _STRING, _TAP = 60, 400, 20  # in simple operations
_HEAP_UP_TO = 0.725
_POOLED_ROW = 2040  # elements, which MLAS has room for
_AVERAGES_WITH_DILATIONS = 19  # the version


def _top(kernel: Kernel, work: KernelWork) -> KernelWork:
    """Count a TopK's comparisons. A small k is kept in a heap, and a large one is selected and sorted."""
    loops, axis = work.geometry, kernel.attributes.get("axis", -1)
    length, k = loops.depth, kernel.outputs[0].shape[axis]
    is_heap = k < 4 or log2(k) / log2(length) < _HEAP_UP_TO
    found = length / 6 + k * log2(k + 1) * log2(length / k + 1) if is_heap else 3 * length
    ordered = k * log2(k) if kernel.attributes.get("sorted", 1) else 0
    return work._replace(
        geometry=loops._replace(window=k, form=(k > 1) + (not is_heap)),
        operations=_COMPARISON * loops.rows * loops.columns * (found + ordered),
    )


def _sampled(kernel: Kernel, work: KernelWork) -> KernelWork:
    """Count that the weights of a point's neighbours are worked out again for each channel."""
    (batch, channels, *sides), mode = kernel.outputs[0].shape, kernel.attributes.get("mode", "linear")
    taps = (4 if "cubic" in mode else 2 if "linear" in mode else 1) ** len(sides)
    loops = Geometry(batch, prod(sides), channels, prod(kernel.inputs[0].shape[2:]), sides[-1], window=taps)
    return work._replace(geometry=loops, operations=_TAP * taps * prod(kernel.outputs[0].shape))


def _resized(kernel: Kernel, work: KernelWork) -> KernelWork:
    before, after = kernel.inputs[0].shape, kernel.outputs[0].shape
    scales = [new / old for old, new in zip(before, after, strict=True)]
    changed = [axis for axis, scale in enumerate(scales) if scale != 1] or [0]
    loops = work.geometry._replace(
        batch=prod(after[: changed[0]]),
        groups=prod(after[changed[-1] + 1 :]),
        window=max(scales),
        window_width=1 + all(scale.is_integer() for scale in scales),
        dilation=1 / min(scales),
        stride=len(after),
        axes=len(changed),
        form=work.geometry.form + 4 * _is_doubled_in_blocks(kernel, scales) + 8 * (len(after) > 4),
    )
    taps = {"linear": 2, "cubic": 4}.get(kernel.attributes.get("mode", ""), 1) ** len(changed)
    size = max(prod(before), prod(after)) if kernel.attributes.get("antialias") else prod(after)
    return work._replace(geometry=loops, operations=3 * taps * size)


def _is_doubled_in_blocks(kernel: Kernel, scales: list[float]) -> bool:
    """Say whether a resize just writes each pixel four times, which has a loop of its own."""
    how = [kernel.attributes.get(name) for name in ("coordinate_transformation_mode", "nearest_mode")]
    return scales == [1, 1, 2, 2] and (kernel.op == "Upsample" or how == ["asymmetric", "floor"])


def _pooled(kernel: Kernel, work: KernelWork) -> KernelWork:
    """Count each tap that is in the image, unless MLAS has a quicker way for the window."""
    loops, (_, _, *sides) = work.geometry, kernel.inputs[0].shape
    if "::" in kernel.op:  # blocks of channels fill the vectors
        return work
    window, strides = kernel.attributes["kernel_shape"], kernel.attributes.get("strides") or [1]
    is_in_mlas, rows = not is_plain_pool(kernel), prod(kernel.outputs[0].shape[:-1])
    if is_in_mlas and len(sides) > 1 and strides[-1] <= 2 and max(window) <= 32 and sides[-1] <= _POOLED_ROW:
        form, operations = 2, rows * sides[-1] * (prod(window[:-1]) + window[-1])  # down, and then along
    elif is_in_mlas and len(sides) == 1 and kernel.op == "MaxPool" and window[0] >= 32:
        form, operations = 4, 32 * rows * sides[0]  # a running maximum, whatever the window
    else:
        form, operations = 0, round(4 * work.operations * taps_inside(kernel)[0])
    return work._replace(geometry=loops._replace(form=loops.form + form), operations=operations)


def is_plain_pool(kernel: Kernel) -> bool:
    """Say whether a pool needs something that MLAS lacks."""
    attributes = kernel.attributes
    if kernel.op == "AveragePool":
        counts_overhang = attributes.get("ceil_mode") and attributes.get("count_include_pad")
        return bool(attributes.get(VERSION, 0) >= _AVERAGES_WITH_DILATIONS or counts_overhang)
    is_dilated = max(attributes.get("dilations") or [1]) > 1
    return is_dilated or len(kernel.outputs) > 1 or kernel.inputs[0].dtype != TensorProto.FLOAT


def _scattered_windows(kernel: Kernel, work: KernelWork) -> KernelWork:
    """Describe a transposed convolution's product, which has a row for each position of its input."""
    _, _, *sides = kernel.inputs[0].shape
    loops = work.geometry._replace(rows=prod(sides), run=sides[-1])
    return work._replace(geometry=loops, runs_of_elements=work.operations / sides[-1])


def _product(kernel: Kernel, work: KernelWork) -> KernelWork:
    """Tell whether the second operand is packed on each run. Only a constant matrix is packed ahead."""
    second, loops = kernel.inputs[1], work.geometry
    if second.constant and len(second.shape) == 2:
        return work
    if len(second.shape) <= 2 and kernel.attributes.get("transA"):  # each matrix is then a product of its own
        *batch, rows, _ = kernel.outputs[0].shape
        loops = loops._replace(batch=prod(batch), rows=rows)
    packed = loops.batch * loops.depth * loops.columns
    return work._replace(geometry=loops._replace(form=loops.form + 4), operations=work.operations + packed)


def _regions(kernel: Kernel, work: KernelWork) -> KernelWork:
    count, channels, *sides = kernel.outputs[0].shape
    # Without a ratio the region's size decides, and a region is taken as a quarter of the image's side.
    ratio = kernel.attributes.get("sampling_ratio") or ceil(kernel.inputs[0].shape[-1] / 4 / sides[-1])
    samples = ratio**2
    loops = Geometry(count, prod(sides), channels, prod(kernel.inputs[0].shape[2:]), window=samples)
    return work._replace(geometry=loops, operations=_TAP * samples * prod(kernel.outputs[0].shape))


def _blocks(kernel: Kernel, work: KernelWork) -> KernelWork:
    """Describe the moving of blocks as a transpose of six axes."""
    (batch, channels, height, width), block = kernel.inputs[0].shape, kernel.attributes["blocksize"]
    if kernel.op == "SpaceToDepth":
        shape, order = (batch, channels, height // block, block, width // block, block), (0, 3, 5, 1, 2, 4)
    else:
        shape, order = (batch, block, block, channels // block**2, height, width), (0, 3, 4, 1, 5, 2)
    loops = transposition(shape, order)._replace(window=block)
    return work._replace(geometry=loops, operations=8 * prod(kernel.inputs[0].shape))


def _on_an_axis(kernel: Kernel, work: KernelWork) -> KernelWork:
    given = kernel.number_at(1) if kernel.op.startswith("Cum") else None
    shape = max(kernel.inputs[0].shape, kernel.outputs[0].shape, key=prod)
    loops = along(shape, [int(kernel.attributes.get("axis", -1 if given is None else given))])
    return work._replace(geometry=loops, runs_of_elements=prod(shape) / loops.run)


def _ordered(kernel: Kernel, work: KernelWork) -> KernelWork:
    """Count the insertion of each item into a tree."""
    count = prod(kernel.inputs[0].shape)
    return work._replace(operations=_COMPARISON * count * log2(count + 1))


def _factorised(kernel: Kernel, work: KernelWork) -> KernelWork:
    *matrices, _, side = kernel.inputs[0].shape
    loops = Geometry(prod(matrices), side, side, side, side)
    return work._replace(geometry=loops, runs_of_elements=(100 + side**2) * prod(matrices))


def _looked_up(kernel: Kernel, work: KernelWork) -> KernelWork:
    """Count a map with every word of the vocabulary. Each is converted, stored and found again."""
    words = prod(kernel.outputs[0].shape)
    return work._replace(operations=_STRING * words * log2(words + 1))


def _support_vectors(kernel: Kernel, work: KernelWork) -> KernelWork:
    """Count the radial kernel as a plain loop over the features, since it is no matrix product."""
    if kernel.attributes.get("kernel_type") != "RBF":
        return work
    return work._replace(macs=0, operations=8 * work.macs + 8 * work.operations)


def _comparisons(kernel: Kernel, work: KernelWork) -> KernelWork:
    tracked = kernel.attributes.get("nodes_missing_value_tracks_true")
    has_missing = isinstance(tracked, dict) and bool(tracked.get("largest"))
    return work._replace(geometry=work.geometry._replace(form=int(has_missing)))


def is_untiled(kernel: Kernel) -> bool:
    """Say whether a GroupQueryAttention of several tokens keeps all its scores, for a soft cap or sinks."""
    return kernel.outputs[0].shape[1] > 1 and has_untiled_softmax(kernel.attributes, kernel.input_at(11))


def _all_scores(kernel: Kernel, work: KernelWork) -> KernelWork:
    """Count every pair of tokens if there are no tiles, and a soft cap's tanh of each score."""
    loops = work.geometry
    scores = loops.batch * loops.groups * loops.rows * loops.columns
    if is_untiled(kernel):
        work = work._replace(macs=kernel.macs, read_bytes=work.read_bytes + 12 * scores)
    return (
        work._replace(operations=work.operations + 70 * scores) if kernel.attributes.get("softcap") else work
    )


def _unpacked_whole(kernel: Kernel, work: KernelWork) -> KernelWork:
    return work._replace(operations=8 * kernel.attributes["K"] * kernel.attributes["N"])


def taps_inside(kernel: Kernel) -> tuple[float, float]:
    """Give the share of a window's taps that are in the image, and of a row's windows that are wholly so."""
    attributes, share, whole = kernel.attributes, 1.0, 1.0
    if not isinstance(pads := attributes.get("pads"), list) or not any(pads) or "Transpose" in kernel.op:
        return share, whole
    rank = len(pads) // 2
    sides = slice(1, -1) if attributes.get("channels_last") else slice(2, None)
    with suppress(ArithmeticError, LookupError, ValueError):
        window = attributes.get("kernel_shape") or kernel.inputs[3 if "QLin" in kernel.op else 1].shape[2:]
        steps = (attributes.get(name) or [1] * rank for name in ("strides", "dilations"))
        axes = kernel.inputs[0].shape[sides], kernel.outputs[0].shape[sides], window, pads[:rank], *steps
        for sizes in zip(*axes, strict=True):
            inside, whole = _inside_one_axis(*sizes)
            share *= inside
    return share, whole


@lru_cache(1024)
def _inside_one_axis(
    side: int, outputs: int, taps: int, pad: int, stride: int, dilation: int
) -> tuple[float, float]:
    # For each tap, the first and the last window in which it is inside.
    firsts = [max(ceil((pad - tap * dilation) / stride), 0) for tap in range(taps)]
    lasts = [min((side - 1 + pad - tap * dilation) // stride, outputs - 1) for tap in range(taps)]
    inside = sum(max(last - first + 1, 0) for first, last in zip(firsts, lasts, strict=True))
    return inside / (taps * outputs), max(lasts[-1] - firsts[0] + 1, 0) / outputs


_KINDS: dict[Callable[[Kernel, KernelWork], KernelWork], str] = {
    walks.flat: """Abs Acos Acosh Affine Asin Asinh Atan Atanh BitwiseNot Cast Ceil Celu Clip Cos Cosh
        Dropout DynamicQuantizeLinear Elu Erf Exp FastGelu Floor Gelu HardSigmoid IsInf IsNaN LeakyRelu
        Log MurmurHash3 Neg Not ParametricSoftplus QLinearLeakyRelu QLinearSigmoid QuickGelu
        RandomNormalLike RandomUniformLike Reciprocal Relu Round ScaledTanh Selu Shrink Sigmoid Sign Sin
        Sinh Softplus Softsign Sqrt Tan Tanh ThresholdedRelu""",
    walks.reduced: """ArgMax ArgMin ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean
        ReduceMin ReduceProd ReduceSum ReduceSumSquare""",
    walks.broadcast: """Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual
        Less LessOrEqual Max Mean Min Mod Mul Or Pow PRelu Sub Sum Where Xor""",
    walks.sliced: "Slice",
    walks.tiled: "Tile",
    walks.transposed: "Transpose",
    walks.swapped_to_the_end: "Hardmax LogSoftmax QLinearSoftmax Softmax",
    walks.expanded: "Expand",
    walks.reversed_by_step: "ReverseSequence",
    walks.split_to_sequence: "SplitToSequence",
    _pooled: "AveragePool MaxPool",
    _scattered_windows: "ConvTranspose",
    _product: "FusedGemm FusedMatMul Gemm MatMul",
    _top: "TopK",
    _sampled: "GridSample",
    _resized: "Resize Upsample",
    _regions: "RoiAlign",
    _blocks: "DepthToSpace SpaceToDepth",
    _on_an_axis: "Compress CumProd CumSum LpNormalization OneHot",
    _ordered: "Unique",
    _factorised: "Det Inverse",
    _looked_up: "DictVectorizer",
    _support_vectors: "SVMClassifier SVMRegressor",
    _comparisons: "TreeEnsembleClassifier TreeEnsembleRegressor",
    _all_scores: "GroupQueryAttention",
    _unpacked_whole: "MatMulBnb4",
}
_REFINED = {op: refine for refine, ops in _KINDS.items() for op in ops.split()}
# These have the loops of another operator.
_LIKE = {
    **dict.fromkeys(["BitShift", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "Mean", "Xor"], "Add"),
    **dict.fromkeys(["ReduceLogSum", "ReduceLogSumExp"], "ReduceSum"),
    **dict.fromkeys(["CDist", "MatMulBnb4", "MatMulInteger16"], "MatMul"),
    "DeformConv": "Conv",
}


def in_library_loops(kernel: Kernel, work: KernelWork) -> KernelWork:
    op = kernel.op_type
    with suppress(*UNEXPECTED_SHAPE):
        if op in _LIKE:
            kind, loops = geometry_of(kernel, _LIKE[op])
            work = work._replace(kind=kind, geometry=loops)
            work = work._replace(runs_of_elements=prod(kernel.outputs[0].shape) / max(loops.run, 1))
        work = _REFINED[op](kernel, work) if op in _REFINED else work
    if kernel.op in ("Flatten", "Reshape", "Squeeze", "Unsqueeze", "Identity") and kernel.outputs[0].at_edge:
        copied = kernel.outputs[0].bytes  # an output of the model can't share another tensor's memory
        work = work._replace(read_bytes=copied, written_bytes=copied)
    operands = (*kernel.inputs, *kernel.outputs)
    strings = sum(prod(each.shape) for each in operands if each.dtype == TensorProto.STRING)
    return work._replace(operations=work.operations + _STRING * strings) if strings else work
