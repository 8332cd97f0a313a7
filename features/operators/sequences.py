"""Sequences, whose items each keep their shape, and optionals, which stand for what they hold."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from onnx import TensorProto

from onnx_eta.features.graph.ir import ABSENT, MisfitError, Node, Tensor, UnknownSizeError
from onnx_eta.features.graph.shapes.standard_inference import infer_outputs
from onnx_eta.features.operators.rule import COPY, VIEW, Outputs, Rule, shaped, with_outputs

_LONGEST = 100_000


def sequence_of(items: Sequence[Tensor], dtype: int = TensorProto.UNDEFINED) -> Tensor:
    return Tensor("", items[0].dtype if items else dtype, items=tuple(items))


def either(one: Tensor, other: Tensor) -> Tensor:
    """Return what is known of a tensor that may be either of two."""
    result = Tensor("", one.dtype or other.dtype, depends_on=one.depends_on or other.depends_on)
    if one.items is not None and other.items is not None and len(one.items) == len(other.items):
        result.items = tuple(map(either, one.items, other.items))
    if one.shape is not None and other.shape is not None and len(one.shape) == len(other.shape):
        result.shape = tuple(a if a == b else None for a, b in zip(one.shape, other.shape, strict=True))
    if one.value is not None and other.value is not None and np.array_equal(one.value, other.value):
        result.value = one.value
    return result


def any_of(tensors: Sequence[Tensor]) -> Tensor:
    return reduce(either, tensors[1:], tensors[0].copy())


def _items(node: Node) -> list[Tensor]:
    if node.inputs[0].items is None:
        raise UnknownSizeError
    return list(node.inputs[0].items)


def _position(node: Node, operand: int, default: int, length: int) -> int:
    position = default if node.operand(operand) is ABSENT else node.operand(operand).integers[0]
    if not -length <= position < length:
        raise MisfitError(f"the sequence has no position {position}")
    return position


def _inserted(node: Node) -> list[Tensor]:
    items = _items(node)
    items.insert(_position(node, 2, len(items), len(items) + 1), node.inputs[1].copy())
    return [sequence_of(items)]


def _erased(node: Node) -> list[Tensor]:
    items = _items(node)
    del items[_position(node, 1, -1, len(items))]
    return [sequence_of(items, node.inputs[0].dtype)]


def _item(node: Node) -> list[Tensor]:
    items = _items(node)
    return [any_of(items if node.inputs[1].value is None else [items[_position(node, 1, 0, len(items))]])]


def _split(node: Node) -> list[Tensor]:
    source, split = node.inputs[0], node.operand(1)
    axis = node.attributes.get("axis", 0) % len(source.ranked_shape)
    length, lengths = source.ranked_shape[axis], [1] if split is ABSENT else split.integers
    if split is ABSENT or split.static_shape_or_none == ():
        if length is None or length > _LONGEST * lengths[0]:
            raise UnknownSizeError
        lengths = [min(lengths[0], length - start) for start in range(0, length, lengths[0])]
    kept = split is not ABSENT or node.attributes.get("keepdims", 1)
    before, after = source.ranked_shape[:axis], source.ranked_shape[axis + 1 :]
    parts = {size: shaped(source, *before, *([size] if kept else []), *after) for size in set(lengths)}
    return [sequence_of([parts[size] for size in lengths], source.dtype)]


def _concatenated(node: Node) -> list[Tensor]:
    items, axis = _items(node), node.attributes["axis"]
    if not items:
        raise UnknownSizeError
    if not node.attributes.get("new_axis"):
        return infer_outputs(Node("Concat", items, node.outputs, {"axis": axis}, 13))
    return [stacked(any_of(items), len(items), axis)]


def stacked(each: Tensor, count: int | None, axis: int) -> Tensor:
    if each.shape is None:
        return Tensor("", each.dtype)
    axis %= len(each.shape) + 1
    return shaped(each, *each.shape[:axis], count, *each.shape[axis:])


def _known(dtype: int, value: object) -> list[Tensor]:
    return [Tensor("", dtype, (), value=np.asarray(value))]


def _has_element(node: Node) -> list[Tensor]:
    """Say whether an optional holds anything. An empty one is a sequence of no type."""
    held = node.operand(0)
    if not held.is_static:
        return [shaped(TensorProto.BOOL)]
    return _known(TensorProto.BOOL, held.dtype != TensorProto.UNDEFINED)


def _length(node: Node) -> list[Tensor]:
    items = node.inputs[0].items
    return [shaped(TensorProto.INT64)] if items is None else _known(TensorProto.INT64, len(items))


def _view(outputs: Outputs) -> Rule:
    return with_outputs(VIEW, outputs)


RULES = {
    "ConcatFromSequence": with_outputs(COPY, _concatenated),
    "Identity": _view(lambda node: [node.inputs[0].copy()]),
    "Optional": _view(lambda node: [sequence_of([]) if node.operand(0) is ABSENT else node.inputs[0].copy()]),
    "OptionalGetElement": _view(lambda node: [node.inputs[0].copy()]),
    "OptionalHasElement": _view(_has_element),
    "SequenceAt": _view(_item),
    "SequenceConstruct": _view(lambda node: [sequence_of([item.copy() for item in node.inputs])]),
    "SequenceEmpty": _view(lambda node: [sequence_of([], node.attributes.get("dtype", TensorProto.FLOAT))]),
    "SequenceErase": _view(_erased),
    "SequenceInsert": _view(_inserted),
    "SequenceLength": _view(_length),
    "SplitToSequence": with_outputs(COPY, _split),
}
