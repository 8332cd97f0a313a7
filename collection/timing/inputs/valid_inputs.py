"""Choose values that a model accepts, from what its graph does with each input."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import onnx

from onnx_eta.collection.timing.inputs.feeds import Feed, MapFeed, SequenceFeed
from onnx_eta.columns import names
from onnx_eta.errors import InputError
from onnx_eta.features.graph.ir import Node, Tensor

# These hand on the values of their first input.
_KEEPS_VALUES = names(
    "Cast Concat ConcatFromSequence Expand Flatten Gather Identity Reshape SequenceAt Slice Split Squeeze "
    "Transpose Unsqueeze"
)
_LOOKUPS = ("Gather", "GatherElements", "com.microsoft::GatherBlockQuantized")
_EMBEDDING_TABLES = {0: 2, 1: 4, 8: 3}  # of EmbedLayerNormalization: words, segments, positions


def feed_for(tensor: Tensor, inputs: Sequence[Tensor]) -> tuple[Feed, str | None]:
    """Choose how to fill one of a model's `inputs`, with a warning if a guess may change the time."""
    if not tensor.dtype:
        return _map_feed(tensor), None
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.dtype)
    bounds, warning = _bounds(tensor, dtype, inputs), None
    if bounds is None:
        bounds = (1, 1)  # unlike zero, it is a size, a count and a divisor
        warning = (
            f"Input {tensor.name!r} was filled with 1. Pass --value or --inputs if the time depends on it."
        )
    if tensor.items:
        return SequenceFeed(dtype.name, (len(tensor.items), *tensor.items[0].static_shape), *bounds), warning
    return Feed(dtype.name, tensor.static_shape, *bounds), warning


def _map_feed(tensor: Tensor) -> MapFeed:
    """Fill a map with every key that the graph looks for."""
    for node in tensor.consumers:
        given = node.attributes
        words = [word.decode() for word in given.get("string_vocabulary", ())]
        if keys := words or given.get("int64_vocabulary") or range(given.get("max_map", 0)):
            return MapFeed("float32", (len(keys),), 0, 1, tuple(keys))
    raise InputError(
        f"Input {tensor.name!r} is no tensor, and the graph has no keys for it. Export it with tensor inputs."
    )


def _bounds(
    tensor: Tensor, dtype: "np.dtype[np.generic]", inputs: Sequence[Tensor]
) -> tuple[float, float] | None:
    if tensor.value is not None:
        return tensor.value.item(), tensor.value.item()
    uses = list(_uses(tensor))
    if tables := [rows for node, index in uses if (rows := _rows_looked_up(node, index))]:
        if dtype.kind in "iu":
            return 0, min(min(tables) - 1, np.iinfo(dtype.name).max)
        return 0, min(tables) - 1
    if lengths := [steps for node, index in uses if (steps := _steps_limited(node, index))]:
        return min(lengths), min(lengths)
    name = tensor.name.lower()
    if "mask" in name:
        return 1, 1
    if dtype.kind == "f":
        return 0, 1
    if dtype.kind in "iu" and dtype.itemsize == 1:
        return np.iinfo(dtype.name).min, np.iinfo(dtype.name).max
    if dtype.kind in "iu" and re.search(r"len(s|gths?)?$", name):
        # The length of the largest input, whose time axis follows its batch or is its last.
        dims = max((each.assumed_shape for each in inputs), key=np.prod)
        if len(dims) > 1:
            return max(dims[1:]), max(dims[1:])
    return None


def _uses(tensor: Tensor) -> Iterator[tuple[Node, int]]:
    """Yield each node that gets the tensor's values, with the index of that operand."""
    pending, seen = [tensor], {tensor}
    while pending:
        current = pending.pop()
        for node in current.consumers:
            index = node.inputs.index(current)
            yield node, index
            if node.op in _KEEPS_VALUES and (index == 0 or node.op == "Concat"):
                pending += [output for output in node.outputs if output not in seen]
                seen.update(node.outputs)


def _rows_looked_up(node: Node, index: int) -> int | None:
    if node.op in _LOOKUPS and index == 1:
        return _size(node.inputs[0], node.attributes.get("axis", 0))
    if node.op == "com.microsoft::EmbedLayerNormalization" and index in _EMBEDDING_TABLES:
        return _size(node.operand(_EMBEDDING_TABLES[index]), 0)
    return None


def _steps_limited(node: Node, index: int) -> int | None:
    if node.op.endswith(("LSTM", "GRU", "RNN")) and index == 4:
        return _size(node.inputs[0], node.attributes.get("layout", 0))
    if node.op == "ReverseSequence" and index == 1:
        return _size(node.inputs[0], node.attributes.get("time_axis", 0))
    return None


def _size(tensor: Tensor, axis: int) -> int | None:
    return tensor.shape[axis] if tensor.shape else None
