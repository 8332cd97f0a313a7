"""Pad the channels between convolutions with zeros, where their number misses the blocked layout."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from onnx import NodeProto, TensorProto, numpy_helper

from onnx_eta.columns import names
from onnx_eta.features.changes.editor import Editor
from onnx_eta.features.graph.protos import attributes_of, names_read, reads_in, remove, store_constants

_ALIGNMENT, _BLOCK = 4, 8
_CHANNEL_BY_CHANNEL = names(
    "Relu LeakyRelu Clip Sigmoid HardSigmoid HardSwish Tanh Gelu Erf Add Sub Mul Identity "
    "MaxPool AveragePool GlobalAveragePool GlobalMaxPool"
)


class _Use(NamedTuple):
    """What padding one tensor asks of a node that reads or writes it."""

    tensors: list[str]
    """The tensors that must be padded with it."""
    weights: list[tuple[str, int]]
    """The weights that must be too, each with its axis of channels."""
    depthwise: NodeProto | None = None


def pad_channels(editor: Editor) -> bool:
    if all(node.op_type != "Conv" for node in editor.graph.node):
        return False
    store_constants(editor.model)
    touching, reads = defaultdict(list), reads_in(editor.graph)
    for node in editor.graph.node:
        for name in {*names_read(node), *node.output}:
            touching[name].append(node)
    fixed, changed = {info.name for info in (*editor.graph.input, *editor.graph.output)}, set[str]()
    for start in (node.output[0] for node in editor.graph.node if node.op_type == "Conv"):
        shape = editor.tensors[start].assumed_shape
        if start in changed or len(shape) != 4 or shape[1] < _BLOCK or shape[1] % _ALIGNMENT == 0:
            continue
        region, pending, uses = {start}, [start], list[_Use | None]()
        for name in pending:
            found = [_use(editor, node, name) for node in touching[name]]
            new = {each for use in found if use for each in use.tensors} - region
            uses += found
            pending += new
            region |= new
        weights = {weight for use in uses if use for weight in use.weights}
        are_private = all(reads[name] == 1 and editor.float_weight(name) for name, _ in weights)
        if all(uses) and fixed.isdisjoint(region) and are_private:
            extra = -shape[1] % _BLOCK
            for name, axis in weights:
                _pad(editor.stored[name], axis, extra)
            for node in (use.depthwise for use in uses if use and use.depthwise):
                next(each for each in node.attribute if each.name == "group").i = shape[1] + extra
            changed |= region | {name for name, _ in weights}
    remove(editor.graph.value_info, lambda info: info.name in changed)
    return bool(changed)


def _use(editor: Editor, node: NodeProto, name: str) -> _Use | None:
    """Find what padding the tensor asks of the node, or None if the node does not allow it."""
    ends, channels = [node.input[0], node.output[0]], editor.tensors[name].assumed_shape[1]
    by_channel = [(each, 0) for each in node.input[1:] if each]
    if node.op_type == "Conv" and name in ends:
        if (groups := attributes_of(node).get("group", 1)) == 1:
            return _Use([], by_channel if name == node.output[0] else [(node.input[1], 1)])
        is_depthwise = all(editor.tensors[each].assumed_shape[1] == groups for each in ends)
        return _Use(ends, by_channel, node) if is_depthwise else None
    if node.op_type == "BatchNormalization":
        return _Use(ends, by_channel)
    is_by_a_constant = node.op_type == "Div" and editor.tensors[node.input[1]].scalar
    if not (node.op_type in _CHANNEL_BY_CHANNEL or is_by_a_constant) or len(node.output) > 1:
        return None
    use = _Use([], [])
    for each in filter(None, (*node.input, *node.output)):
        shape = editor.tensors[each].assumed_shape
        if len(shape) >= 3 and shape[-3] == channels:
            if each in editor.stored:
                use.weights.append((each, len(shape) - 3))
            else:
                use.tensors.append(each)
    return use if all(len(editor.tensors[each].assumed_shape) == 4 for each in use.tensors) else None


def _pad(weight: TensorProto, axis: int, extra: int) -> None:
    if weight.raw_data or weight.float_data:
        widths = [(0, extra if each == axis else 0) for each in range(len(weight.dims))]
        weight.CopyFrom(numpy_helper.from_array(np.pad(numpy_helper.to_array(weight), widths), weight.name))
    else:
        weight.dims[axis] += extra
