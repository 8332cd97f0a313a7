"""Operators whose output sizes follow from values. Where one is unknown, the other sizes are still given."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count, repeat, zip_longest
from math import ceil, prod

import numpy as np
from onnx import TensorProto

from onnx_eta.features.graph.ir import ABSENT, OPEN, MisfitError, Node, Shape, Tensor
from onnx_eta.features.graph.reading.constants import LARGEST_INTEGER_TENSOR
from onnx_eta.features.graph.shapes.standard_inference import infer_outputs
from onnx_eta.features.operators.rule import COPY, LOOKUP, VIEW, Rule, over_input, require_equal, shaped

_OVERLAP_OPERATIONS = 16  # of two boxes
_TO_THE_END = (2**31 - 1, 2**63 - 1)  # for ONNX Runtime, also when it steps backwards
_TAPS = {b"linear": 4, b"bilinear": 4, b"cubic": 16, b"bicubic": 16}
_ONE_SCALE = {b"not_larger": min, b"not_smaller": max}


def _as_shape(tensor: Tensor) -> Shape:
    known = tensor.partial if tensor.value is None else tensor.value
    if known is not None:
        return tuple(None if size == OPEN else int(size) for size in known.flat)
    if tensor.numel > LARGEST_INTEGER_TENSOR:
        raise MisfitError(f"a shape can't have {tensor.numel:,} axes")
    return (None,) * tensor.numel


def _opened(tensor: Tensor, axes: Sequence[int]) -> Tensor:
    opened = {axis % len(tensor.ranked_shape) for axis in axes}
    return shaped(
        tensor, *(None if axis in opened else size for axis, size in enumerate(tensor.ranked_shape))
    )


def _reshaped(node: Node) -> list[Tensor]:
    source = node.inputs[0]
    target = list(node.attributes.get("shape") or _as_shape(node.inputs[1]))
    for axis, size in enumerate(target):
        if size == 0 and not node.attributes.get("allowzero"):
            target[axis] = source.shape[axis] if source.shape and axis < len(source.shape) else None
    rest: list[int] = [size for size in target if size is not None and size != -1]
    others, before = prod(rest), source.static_shape_or_none
    if before is not None and len(target) - len(rest) == 1 and others:
        target = [source.numel // others if size in (None, -1) else size for size in target]
    elif before is not None and len(target) - len(rest) == 1 and -1 in target:
        # Both are empty, and ONNX Runtime then goes by their other sizes.
        target[target.index(-1)] = prod(filter(None, before)) // prod(filter(None, rest))
    result = shaped(source, *(None if size == -1 else size for size in target))
    if before is not None and result.static_shape_or_none is not None and result.numel != source.numel:
        raise MisfitError(f"the file reshapes it to {list(_as_shape(node.operand(1)))}")
    return [result]


def _expanded(node: Node) -> list[Tensor]:
    source, target = node.inputs
    if target.value is not None:
        return infer_outputs(node)
    pairs = zip_longest(reversed(source.ranked_shape), reversed(_as_shape(target)), fillvalue=1)
    sizes = [wanted if size in (1, None) and wanted != 1 else size for size, wanted in pairs]
    return [shaped(source, *reversed(sizes))]


def _filled(node: Node) -> list[Tensor]:
    return [shaped(node.attributes.get("value", TensorProto.FLOAT), *_as_shape(node.inputs[0]))]


def _ranged(node: Node) -> list[Tensor]:
    """Shape a Range. Unlike the standard, ONNX Runtime takes vectors of one element for the scalars."""
    values = [tensor.value.item() for tensor in node.inputs if tensor.value is not None]
    if len(values) < len(node.inputs):
        return [shaped(node.inputs[0], None)]
    start, limit, step = (*values, 1)[:3]
    return [shaped(node.inputs[0], max(ceil((limit - start) / step), 0))]


def _listed(node: Node, name: str, index: int) -> list[int] | None:
    """Return an attribute, or the operand that it became. That is None if its value is not known."""
    operand = node.operand(index)
    if operand is ABSENT:
        return list(node.attributes.get(name, []))
    return None if operand.value is None else operand.integers


def _padded(node: Node) -> list[Tensor]:
    source, axes = node.inputs[0], _listed(node, "axes", 3)
    pads = node.attributes.get("paddings") or _listed(node, "pads", 1)
    shape, everywhere = list(source.ranked_shape), range(len(source.ranked_shape))
    if pads is None or axes is None:
        return [_opened(source, axes or everywhere)]
    require_equal("axes", len(axes or everywhere), len(pads) // 2)
    for axis, before, after in zip(axes or everywhere, pads, pads[len(pads) // 2 :], strict=False):
        shape[axis] = None if (size := shape[axis]) is None else before + size + after
    return [shaped(source, *shape)]


def cuts_of(node: Node) -> dict[int, slice] | None:
    """Return a Slice's cuts by their axes, if they are known."""
    starts, ends, axes, steps = (
        _listed(node, name, index) for index, name in enumerate(["starts", "ends", "axes", "steps"], 1)
    )
    if starts is None or ends is None or axes is None or steps is None:
        return None
    cuts = {}
    for axis, start, end, step in zip(axes or count(), starts, ends, steps or repeat(1), strict=False):
        if not -len(node.inputs[0].ranked_shape) <= axis < len(node.inputs[0].ranked_shape):
            raise MisfitError(f"it has no axis {axis}")
        first = max(start, -(node.inputs[0].ranked_shape[axis] or 0))
        cuts[axis] = slice(first, None if end in _TO_THE_END else end, step)
    return cuts


def _sliced(node: Node) -> list[Tensor]:
    source, axes = node.inputs[0], _listed(node, "axes", 3)
    if (cuts := cuts_of(node)) is None:
        cut_axes = range(len(source.ranked_shape)) if axes is None else axes or range(node.inputs[1].numel)
        return [_opened(source, cut_axes)]
    shape = list(source.ranked_shape)
    for axis, cut in cuts.items():
        shape[axis] = None if (size := shape[axis]) is None else len(range(size)[cut])
    return [shaped(source, *shape)]


def _top(node: Node) -> list[Tensor]:
    shape, axis = list(node.inputs[0].ranked_shape), node.attributes.get("axis", -1)
    given = [node.attributes["k"]] if "k" in node.attributes else _listed(node, "k", 1)
    k = given[0] if given else None
    if k is not None and (size := shape[axis]) is not None and k > size:
        raise MisfitError(f"it takes {k} of {size}")
    shape[axis] = k
    return [shaped(node.inputs[0], *shape), shaped(TensorProto.INT64, *shape)]


def _compressed(node: Node) -> list[Tensor]:
    source, condition = node.inputs
    kept = None if condition.value is None else int(condition.value[: _length_of_axis(node)].sum())
    return [shaped(source, *_along_axis(node, kept))]


def _along_axis(node: Node, length: int | None) -> Shape:
    """Return the first input's shape with `length` on the node's axis, or flat if it has no axis."""
    if "axis" not in node.attributes:
        return (length,)
    shape = list(node.inputs[0].ranked_shape)
    shape[node.attributes["axis"]] = length
    return tuple(shape)


def _length_of_axis(node: Node) -> int:
    source = node.inputs[0]
    return source.static_shape[node.attributes["axis"]] if "axis" in node.attributes else source.numel


def _unique(node: Node) -> list[Tensor]:
    length = None if node.inputs[0].static_shape_or_none is None else _length_of_axis(node)
    indices = [shaped(TensorProto.INT64, size) for size in (None, length, None)]
    return [shaped(node.inputs[0], *_along_axis(node, None)), *indices]


def _without_stop_words(node: Node) -> list[Tensor]:
    return [_opened(node.inputs[0], [-1] if node.attributes.get("stopwords") else [])]


def _most_boxes(node: Node) -> list[Shape]:
    batch, classes, boxes = node.inputs[1].static_shape
    limit = node.operand(2)
    per_class = 0 if limit is ABSENT else boxes if limit.value is None else min(boxes, *limit.integers)
    return [(batch * classes * max(per_class, 0), 3)]


def _input_shapes(node: Node) -> list[Shape]:
    return [node.inputs[0].static_shape] * 2


def _resampling_operations(node: Node) -> int:
    default = b"linear" if node.op.endswith("GridSample") else b"nearest"
    return _TAPS.get(node.attributes.get("mode", default), 1) * node.output.numel


def _resized(node: Node) -> list[Tensor]:
    source, sizes = node.inputs[0], node.operand(3)
    axes = node.attributes.get("axes") or range(len(source.ranked_shape))
    new = _to_sizes(node, [*axes]) if sizes.shape != (0,) else _by_scales(node, [*axes])
    shape = list(source.ranked_shape)
    for axis, size in new.items():
        shape[axis] = size
    return [shaped(source, *shape)]


def _by_scales(node: Node, axes: list[int]) -> dict[int, int | None]:
    """Scale each size in float32, as ONNX Runtime does, so that 5 times 1.4 is 7, and not 6."""
    given = node.operand(1 if node.version < 11 or node.op == "Upsample" else 2).value
    scales = node.attributes.get("scales") or [None] * len(axes) if given is None else given.ravel()
    require_equal("axes", len(axes), len(scales))
    sides = (node.inputs[0].ranked_shape[axis] for axis in axes)
    return {
        axis: None if side is None or scale is None else int(np.float32(side) * np.float32(scale))
        for axis, side, scale in zip(axes, sides, scales, strict=True)
    }


def _to_sizes(node: Node, axes: list[int]) -> dict[int, int | None]:
    if node.inputs[3].value is None:
        return dict.fromkeys(axes)
    require_equal("axes", len(axes), node.inputs[3].numel)
    wanted = dict(zip(axes, node.inputs[3].integers, strict=True))
    if not (choose := _ONE_SCALE.get(node.attributes.get("keep_aspect_ratio_policy", b""))):
        return {**wanted}
    # ONNX Runtime leaves an axis alone here that is counted from the end.
    sides = {axis: np.float32(node.inputs[0].static_shape[axis]) for axis in axes if axis >= 0}
    scale = choose((np.float32(wanted[axis]) / side for axis, side in sides.items()), default=np.float32(1))
    return {axis: int(float(scale * side) + 0.5) for axis, side in sides.items()}


GRID_SAMPLE = Rule(operations=_resampling_operations)
RESIZE = Rule(operations=_resampling_operations, outputs=_resized)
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
    at_most=lambda node: [_along_axis(node, min(_length_of_axis(node), node.inputs[1].numel))],
)
UNIQUE = replace(
    over_input(16),
    outputs=_unique,
    at_most=lambda node: [_along_axis(node, _length_of_axis(node)), *[(_length_of_axis(node),)] * 3],
)
UNIQUE_WITH_COUNTS = replace(UNIQUE, outputs=lambda node: [_unique(node)[index] for index in (0, 2, 3)])
STRING_NORMALIZER = replace(over_input(32), outputs=_without_stop_words, at_most=_input_shapes)
NON_ZERO = replace(
    over_input(1), at_most=lambda node: [(len(node.inputs[0].static_shape), node.inputs[0].numel)]
)
NON_MAX_SUPPRESSION = Rule(
    operations=lambda node: _OVERLAP_OPERATIONS * node.inputs[1].numel,
    outputs=lambda node: [shaped(TensorProto.INT64, None, 3)],
    at_most=_most_boxes,
)
