"""Operators whose output sizes follow from values. Where one is unknown, the other sizes are still given."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from math import ceil, prod

from onnx import TensorProto

from onnx_eta.features.graph import ABSENT, OPEN, MisfitError, Node, Shape, Tensor
from onnx_eta.features.inference import infer_outputs
from onnx_eta.features.operators.rule import COPY, LOOKUP, VIEW, Rule, over_input, shaped
from onnx_eta.features.reading.constants import LARGEST_INTEGER_TENSOR

_OVERLAP_OPERATIONS = 16  # of two boxes


def _as_shape(tensor: Tensor) -> Shape:
    known = tensor.partial if tensor.value is None else tensor.value
    if known is not None:
        return tuple(None if size == OPEN else int(size) for size in known.flat)
    if tensor.size > LARGEST_INTEGER_TENSOR:
        raise MisfitError(f"a shape can't have {tensor.size:,} axes")
    return (None,) * tensor.size


def _opened(tensor: Tensor, axes: Sequence[int]) -> Tensor:
    opened = {axis % len(tensor.axes) for axis in axes}
    return shaped(tensor, *(None if axis in opened else size for axis, size in enumerate(tensor.axes)))


def _reshaped(node: Node) -> list[Tensor]:
    source = node.inputs[0]
    target = list(node.attributes.get("shape") or _as_shape(node.inputs[1]))
    for axis, size in enumerate(target):
        if size == 0 and not node.attributes.get("allowzero"):
            target[axis] = source.shape[axis] if source.shape and axis < len(source.shape) else None
    rest: list[int] = [size for size in target if size is not None and size != -1]
    others = prod(rest)
    if source.dims is not None and len(target) - len(rest) == 1 and others:
        target = [source.size // others if size in (None, -1) else size for size in target]
    result = shaped(source, *(None if size == -1 else size for size in target))
    if source.dims is not None and result.dims is not None and result.size != source.size:
        raise MisfitError(f"the file reshapes it to {list(_as_shape(node.operand(1)))}")
    return [result]


def _expanded(node: Node) -> list[Tensor]:
    source, target = node.inputs
    if target.value is not None:
        return infer_outputs(node)
    pairs = zip_longest(reversed(source.axes), reversed(_as_shape(target)), fillvalue=1)
    return [
        shaped(
            source,
            *reversed([wanted if size in (1, None) and wanted != 1 else size for size, wanted in pairs]),
        )
    ]


def _filled(node: Node) -> list[Tensor]:
    return [shaped(node.attributes.get("value", TensorProto.FLOAT), *_as_shape(node.inputs[0]))]


def _ranged(node: Node) -> list[Tensor]:
    """Unlike the standard, ONNX Runtime takes vectors of one element for the scalars."""
    values = [tensor.value.item() for tensor in node.inputs if tensor.value is not None]
    if len(values) < len(node.inputs):
        return [shaped(node.inputs[0], None)]
    start, limit, step = (*values, 1)[:3]
    return [shaped(node.inputs[0], max(ceil((limit - start) / step), 0))]


def _padded(node: Node) -> list[Tensor]:
    """ONNX's inference reads the axes as int64, whatever their type."""
    if (axes := node.operand(3)).value is not None:
        widened = Tensor("", TensorProto.INT64, axes.shape, value=axes.value.astype("int64"))
        node = replace(node, inputs=[*node.inputs[:3], widened])
    return infer_outputs(node)


def _sliced(node: Node) -> list[Tensor]:
    source, *bounds = node.inputs
    if all(tensor.value is not None or tensor is ABSENT for tensor in bounds):
        return infer_outputs(replace(node, op="Slice", version=13) if node.op == "DynamicSlice" else node)
    axes = node.operand(3)
    if axes is not ABSENT and axes.value is None:
        return [_opened(source, range(len(source.axes)))]
    return [_opened(source, range(bounds[0].size) if axes is ABSENT else axes.integers)]


def _top(node: Node) -> list[Tensor]:
    if "k" in node.attributes or node.inputs[1].value is not None:
        return infer_outputs(node)
    values = _opened(node.inputs[0], [node.attributes.get("axis", -1)])
    return [values, shaped(TensorProto.INT64, *values.axes)]


def _compressed(node: Node) -> list[Tensor]:
    source, condition = node.inputs
    count = None if condition.value is None else int(condition.value.sum())
    return [shaped(source, *_along_axis(node, count))]


def _along_axis(node: Node, count: int | None) -> Shape:
    """The first input's shape with `count` on the node's axis; without an axis, it is flattened."""
    if "axis" not in node.attributes:
        return (count,)
    shape = list(node.inputs[0].axes)
    shape[node.attributes["axis"]] = count
    return tuple(shape)


def _length_of_axis(node: Node) -> int:
    source = node.inputs[0]
    return source.sizes[node.attributes["axis"]] if "axis" in node.attributes else source.size


def _unique(node: Node) -> list[Tensor]:
    length = None if node.inputs[0].dims is None else _length_of_axis(node)
    indices = [shaped(TensorProto.INT64, size) for size in (None, length, None)]
    return [shaped(node.inputs[0], *_along_axis(node, None)), *indices]


def _most_boxes(node: Node) -> list[Shape]:
    batch, classes, boxes = node.inputs[1].sizes
    limit = node.operand(2)
    per_class = 0 if limit is ABSENT else boxes if limit.value is None else min(boxes, *limit.integers)
    return [(batch * classes * max(per_class, 0), 3)]


def _input_shapes(node: Node) -> list[Shape]:
    return [node.inputs[0].sizes] * 2


RESHAPE = replace(VIEW, outputs=_reshaped)
EXPAND = replace(COPY, outputs=_expanded)
CONSTANT_OF_SHAPE = replace(COPY, outputs=_filled)
PAD = replace(COPY, outputs=_padded)
RANGE = replace(COPY, outputs=_ranged)
SLICE = replace(LOOKUP, outputs=_sliced, at_most=_input_shapes)
TOP_K = replace(over_input(4), outputs=_top, at_most=_input_shapes)
COMPRESS = replace(
    over_input(1),
    outputs=_compressed,
    at_most=lambda node: [_along_axis(node, min(_length_of_axis(node), node.inputs[1].size))],
)
UNIQUE = replace(
    over_input(16),
    outputs=_unique,
    at_most=lambda node: [_along_axis(node, _length_of_axis(node)), *[(_length_of_axis(node),)] * 3],
)
NON_ZERO = replace(over_input(1), at_most=lambda node: [(len(node.inputs[0].sizes), node.inputs[0].size)])
NON_MAX_SUPPRESSION = Rule(
    operations=lambda node: _OVERLAP_OPERATIONS * node.inputs[1].size,
    outputs=lambda node: [shaped(TensorProto.INT64, None, 3)],
    at_most=_most_boxes,
)
