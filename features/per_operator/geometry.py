"""The loops of a kernel by its kind of operator, and the amounts of work that its rule counts."""

from collections.abc import Callable, Sequence
from itertools import groupby, pairwise
from math import prod
from typing import NamedTuple

from onnx_eta.features.per_operator.kernels import Kernel, Operand

_RESIZE_MODES = {"nearest": 1, "linear": 2, "cubic": 3}


class Geometry(NamedTuple):
    """A kernel as `batch` products of `rows` by `depth` and `depth` by `columns`, or as near as it comes."""

    batch: float = 1
    rows: float = 1
    columns: float = 1
    depth: float = 1
    run: float = 1
    """The elements that its innermost loop gets in a row."""
    groups: float = 1
    window: float = 1
    window_width: float = 1
    stride: float = 1
    dilation: float = 1
    axes: float = 1
    form: int = 0
    """Which of the operator's code paths it takes."""


class KernelWork(NamedTuple):
    """A kernel's loops and amounts. Its time is taken to be a sum of the amounts, each at its own rate."""

    kind: int
    geometry: Geometry
    macs: float
    operations: float
    read_bytes: float
    weight_bytes: float
    written_bytes: float
    runs_of_elements: float


def _has_channels_last(kernel: Kernel) -> bool:
    return bool(kernel.attributes.get("channels_last")) or "nhwc" in kernel.op.lower()


def _windowed(kernel: Kernel, window: Sequence[int], depth: int, groups: int) -> Geometry:
    attributes, (batch, *rest) = kernel.attributes, kernel.outputs[0].shape
    channels, *space = (rest[-1], *rest[:-1]) if _has_channels_last(kernel) else rest
    return Geometry(
        batch=batch,
        rows=prod(space),
        columns=channels / groups,
        depth=depth,
        run=space[-1],
        groups=groups,
        window=prod(window),
        window_width=window[-1],
        stride=prod(attributes.get("strides") or [1]),
        dilation=prod(attributes.get("dilations") or [1]),
        axes=len(space),
        form=int(any(attributes.get("pads") or []) or "SAME" in attributes.get("auto_pad", "")),
    )


def _convolution(kernel: Kernel) -> Geometry:
    weights = kernel.inputs[3 if "QLinear" in kernel.op else 1].shape
    groups = kernel.attributes.get("group", 1)
    depth = weights[0] // groups if "Transpose" in kernel.op else weights[1]
    return _windowed(kernel, weights[2:], depth, groups)


def _pool(kernel: Kernel) -> Geometry:
    shape = kernel.inputs[0].shape
    whole = shape[1:-1] if _has_channels_last(kernel) else shape[2:]
    return _windowed(kernel, list(map(min, kernel.attributes.get("kernel_shape", whole), whole)), 1, 1)


def _product(kernel: Kernel) -> Geometry:
    right = kernel.inputs[3 if "QLinear" in kernel.op or "QGemm" in kernel.op else 1]
    *batch, rows, columns = (1, 1, *kernel.outputs[0].shape)
    if len(right.shape) <= 2 or "K" in kernel.attributes:
        batch, rows = [], rows * prod(batch)
    depth = kernel.macs / max(prod(kernel.outputs[0].shape), 1)
    form = kernel.attributes.get("transA", 0) + 2 * kernel.attributes.get("transB", 0)
    return Geometry(
        prod(batch), rows, columns, depth, columns,
        window=kernel.attributes.get("block_size", 1),
        stride=kernel.attributes.get("bits", 1),
        form=kernel.attributes.get("accuracy_level", form),
    )  # fmt: skip


def _attention(kernel: Kernel) -> Geometry:
    (batch, *_, length, width), attributes = kernel.outputs[0].shape, kernel.attributes
    heads = attributes.get("num_heads") or attributes.get("q_num_heads") or 1
    return Geometry(batch, length, width, kernel.macs / max(prod(kernel.outputs[0].shape), 1), groups=heads)


def _recurrent(kernel: Kernel) -> Geometry:
    (steps, batch, features), directions = kernel.inputs[0].shape, kernel.inputs[1].shape[0]
    return Geometry(batch, steps, kernel.attributes["hidden_size"], features, groups=directions)


def _forest(kernel: Kernel) -> Geometry:
    *rows, features = kernel.inputs[0].shape
    ids = kernel.attributes.get("nodes_treeids")
    nodes, trees = (ids["length"], ids["distinct"]) if isinstance(ids, dict) else (1, 1)
    depth = kernel.operations / max(prod(rows) * trees, 1)
    return Geometry(1, prod(rows), kernel.outputs[-1].shape[-1], depth, features, trees, nodes)


def with_rank(shape: Sequence[int], rank: int) -> tuple[int, ...]:
    return (1,) * (rank - len(shape)) + tuple(shape)


def _broadcast(kernel: Kernel) -> Geometry:
    """Find the innermost loop: the last axes along which each operand keeps either moving or still."""
    shape = kernel.outputs[0].shape
    padded = [with_rank(each.shape, len(shape)) for each in kernel.inputs if each.dtype]
    axes = [(size, tuple(each[axis] > 1 for each in padded)) for axis, size in enumerate(shape) if size > 1]
    spans = [(prod(size for size, _ in span), moves) for moves, span in groupby(axes, lambda axis: axis[1])]
    run, moves = spans[-1] if spans else (1, ())
    exponent = kernel.inputs[1].value if kernel.op == "Pow" else None
    form = 4 * (exponent in ([2], [3])) + sum(moves)
    return Geometry(rows=prod(shape) / run, run=run, depth=min(map(prod, padded)), axes=len(spans), form=form)


def _transpose(kernel: Kernel) -> Geometry:
    shape = kernel.inputs[0].shape
    return transposition(shape, kernel.attributes.get("perm") or list(reversed(range(len(shape)))))


def transposition(shape: Sequence[int], order: Sequence[int]) -> Geometry:
    long_axes = sorted(axis for axis in order if shape[axis] > 1)
    blocks: list[list[int]] = []  # of axes that stay together
    for axis in (axis for axis in order if shape[axis] > 1):
        if not blocks or long_axes.index(axis) != long_axes.index(blocks[-1][-1]) + 1:
            blocks.append([])
        blocks[-1].append(axis)
    sizes = [1, 1, *(prod(shape[axis] for axis in block) for block in blocks)]
    keeps_last = not blocks or blocks[-1][-1] == long_axes[-1]
    run = sizes.pop() if keeps_last and blocks else 1
    # Moving one axis, inwards or outwards, has code of its own.
    moves = [order.index(axis) - axis for axis in order if _is_ascending_without(order, axis)]
    form = any(move > 0 for move in moves) + 2 * any(move < 0 for move in moves)
    return Geometry(prod(sizes[:-2]), sizes[-2], sizes[-1], run=run, axes=len(blocks), form=form)


def _is_ascending_without(order: Sequence[int], axis: int) -> bool:
    return all(a < b for a, b in pairwise(each for each in order if each != axis))


def along(shape: Sequence[int], axes: Sequence[int], form: int = 0) -> Geometry:
    chosen = sorted(axis % max(len(shape), 1) for axis in axes) or [0]
    length = prod(shape[axis] for axis in chosen if shape)
    before, after = prod(shape[: chosen[0]]), prod(shape[chosen[-1] + 1 :])
    is_split = before * length * after != prod(shape)
    return Geometry(1, before, after, length, length if after == 1 else after, axes=1 + is_split, form=form)


def _reduction(kernel: Kernel) -> Geometry:
    shape = kernel.inputs[0].shape
    return along(shape, kernel.listed("axes", 1) or range(len(shape)))


def _on_axis(default: int) -> Callable[[Kernel], Geometry]:
    return lambda kernel: along(kernel.inputs[0].shape, [kernel.attributes.get("axis", default)])


def _by_channel(kernel: Kernel) -> Geometry:
    return along(kernel.inputs[0].shape, [1])._replace(window=kernel.attributes.get("size", 1))


def _gather(kernel: Kernel) -> Geometry:
    table = _on_axis(0)(kernel)
    return table._replace(batch=prod(kernel.inputs[1].shape), run=table.columns)


def _copy(kernel: Kernel) -> Geometry:
    """Find the run of elements that is copied at once, which ends at the last axis whose size changes."""
    after = kernel.outputs[0].shape
    before = with_rank(kernel.inputs[0].shape, len(after))
    changed = (axis for axis, (old, new) in enumerate(zip(before, after, strict=False)) if old != new)
    last = max(changed, default=0)
    run = prod(map(min, before[last:], after[last:]))
    mode = kernel.attributes.get("mode", "")
    steps = kernel.listed("steps", 4) if kernel.op == "Slice" else None
    return Geometry(
        rows=prod(after) / max(run, 1),
        columns=after[-1] if after else 1,
        run=run,
        stride=max(map(abs, steps or [1])),
        axes=len(after),
        form=_RESIZE_MODES.get(mode, mode not in ("", "constant")),
    )


def _last_axis(kernel: Kernel) -> Geometry:
    return along(kernel.outputs[0].shape, [-1])


_KINDS = {
    _convolution: "Conv ConvInteger ConvTranspose FusedConv NhwcFusedConv QLinearConv",
    _pool: """AveragePool GlobalAveragePool GlobalMaxPool LpPool MaxPool NhwcMaxPool QLinearAveragePool
        QLinearGlobalAveragePool""",
    _product: """DynamicQuantizeMatMul Einsum FusedGemm FusedMatMul Gemm MatMul MatMulInteger
        MatMulIntegerToFloat MatMulNBits QGemm QLinearMatMul""",
    _attention: "Attention GroupQueryAttention MultiHeadAttention QAttention",
    _recurrent: "DynamicQuantizeLSTM GRU LSTM RNN",
    _forest: "TreeEnsembleClassifier TreeEnsembleRegressor",
    _broadcast: """Add And Div Equal Greater GreaterOrEqual Less LessOrEqual Max Min Mod Mul Or Pow PRelu
        QLinearAdd QLinearMul Sub Sum Where""",
    _transpose: "Transpose",
    _reduction: "ReduceL1 ReduceL2 ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare",
    _on_axis(-1): "LayerNormalization LogSoftmax RMSNormalization SimplifiedLayerNormalization Softmax TopK",
    _on_axis(0): "ArgMax ArgMin",
    _by_channel: "BatchNormalization InstanceNormalization LRN ReorderInput ReorderOutput",
    _gather: "Gather",
    _copy: "Concat Expand Pad Resize Slice Split Tile Upsample",
}
_KIND_OF = {op: (index, kind) for index, (kind, ops) in enumerate(_KINDS.items(), 1) for op in ops.split()}


def geometry_of(kernel: Kernel, as_op: str = "") -> tuple[int, Geometry]:
    """Return a number for a kernel's kind, and its loops. It can be taken for another operator's kernel."""
    index, kind = _KIND_OF.get(as_op or kernel.op_type, (0, _last_axis))
    try:
        return index, kind(kernel)
    except (LookupError, TypeError, ValueError):  # a rank that is unknown, or that the kind doesn't expect
        return index, Geometry()


def bytes_of(operands: Sequence[Operand]) -> float:
    return sum(each.bytes for each in operands)


def counted_work(kernel: Kernel) -> KernelWork:
    kind, geometry = geometry_of(kernel)
    # A lookup reads only a part of its table.
    weights = min(bytes_of([each for each in kernel.inputs if each.constant]), kernel.bytes)
    written = bytes_of(kernel.outputs) if kernel.bytes else 0
    runs = prod(kernel.outputs[0].shape) / max(geometry.run, 1) if kernel.bytes else 0
    read = max(kernel.bytes - weights - written, 0)
    return KernelWork(kind, geometry, kernel.macs, kernel.operations, read, weights, written, runs)
