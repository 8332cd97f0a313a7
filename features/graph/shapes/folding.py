"""Compute the small tensors that shapes, branches and loops depend on."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx

from onnx_eta.features.graph.ir import ABSENT, OPEN, RANDOM_OPERATORS, Node, Tensor
from onnx_eta.features.graph.reading.constants import is_small
from onnx_eta.features.graph.shapes.standard_inference import node_proto, schema_of
from onnx_eta.features.operators.open_sizes import cuts_of

Array = npt.NDArray[Any]

# ONNX's reference takes a millisecond a node, and exporters write thousands of these.
_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Floor": np.floor,
    "GreaterOrEqual": np.greater_equal,
    "LessOrEqual": np.less_equal,
    "Max": lambda *arrays: reduce(np.maximum, arrays),
    "Min": lambda *arrays: reduce(np.minimum, arrays),
    "Neg": np.negative,
    "Pow": np.float_power,
    "And": np.logical_and,
    "Div": lambda a, b: a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b,
    "Equal": np.equal,
    "Greater": np.greater,
    "Less": np.less,
    "Mul": np.multiply,
    "Not": np.logical_not,
    "Sqrt": np.sqrt,
    "Sub": np.subtract,
    "Where": np.where,
}
# These only move their first operand's elements, or all of Concat's, so some of them may be open.
_MOVES: dict[str, Callable[[Node, Sequence[Array]], Any]] = {
    "Concat": lambda node, arrays: np.concatenate(arrays, node.attributes["axis"]),
    "Expand": lambda node, arrays: np.broadcast_to(arrays[0], node.output.static_shape),
    "Gather": lambda node, arrays: arrays[0].take(arrays[1], node.attributes.get("axis", 0)),
    "Slice": lambda node, arrays: _sliced(node, arrays[0]),
    "Transpose": lambda node, arrays: arrays[0].transpose(node.attributes.get("perm")),
    **dict.fromkeys(
        ["Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"],
        lambda node, arrays: arrays[0].reshape(node.output.static_shape),
    ),
}
# The size of their result is known only by computing it, and their small input bounds it.
_SELECTIONS = {"Compress", "NonZero", "Unique"}


def compute_values(node: Node) -> None:
    """Fill in the outputs' values, where they are small and follow from what is known."""
    if node.op in ("Shape", "Size"):
        _measure(node)
        return
    given = [tensor for tensor in node.inputs if tensor is not ABSENT]
    if given and given[0].value is None and given[0].partial is None and node.op != "Concat":
        return
    moved = given if node.op == "Concat" else given[:1] if node.op in _MOVES else []
    arrays = [t.partial if t.value is None and t in moved else t.value for t in given]
    if node.op == "Concat" and any(array is not None for array in arrays):
        arrays = [_all_open(t) if array is None else array for t, array in zip(given, arrays, strict=True)]
    known = [array for array in arrays if array is not None]
    if len(known) < len(given) or node.op in RANDOM_OPERATORS or node.output.value is not None:
        return
    if not node.output.dtype or not (node.op in _SELECTIONS or all(map(is_small, node.outputs))):
        return
    has_open = any(tensor.value is None for tensor in given)
    if has_open and node.output.dtype != onnx.TensorProto.INT64:
        return
    try:
        with np.errstate(all="ignore"):
            results = [
                np.asarray(result).astype(onnx.helper.tensor_dtype_to_np_dtype(output.dtype))
                for output, result in zip(node.outputs, _results(node, known), strict=False)
            ]
    except Exception:  # the reference lacks some operators and old forms; their values stay unknown
        return
    for output, result in zip(node.outputs, results, strict=False):
        output.shape = result.shape
        output.value, output.partial = (None, result) if has_open and OPEN in result else (result, None)


def _all_open(tensor: Tensor) -> Array | None:
    """Stand in for a length that the data decides, so that the rest of a shape stays known."""
    return np.full(tensor.static_shape, OPEN) if is_small(tensor) and len(tensor.static_shape) == 1 else None


def _results(node: Node, arrays: Sequence[Array]) -> Sequence[Any]:
    if node.op in _MOVES:
        return [_MOVES[node.op](node, arrays)]
    if node.op in _ELEMENTWISE:
        return [_ELEMENTWISE[node.op](*arrays)]
    if node.op == "ConstantOfShape":
        filler = node.attributes["value"].value.item() if "value" in node.attributes else 0
        return [np.full(node.output.static_shape, filler)]
    if node.op == "Range":
        return [arrays[0] + arrays[2] * np.arange(node.output.numel)]
    return _by_reference(node)


def _by_reference(node: Node) -> Sequence[Any]:
    from onnx.reference import ReferenceEvaluator

    if not (schema := schema_of(node.op, node.version)):
        return []
    inputs = ["" if tensor is ABSENT else f"input {index}" for index, tensor in enumerate(node.inputs)]
    outputs = [f"output {index}" for index in range(len(node.outputs))]
    graph = onnx.helper.make_graph([node_proto(schema, inputs, outputs, node.attributes.items())], "", [], [])
    feeds = {name: tensor.value for name, tensor in zip(inputs, node.inputs, strict=True) if name}
    return list(ReferenceEvaluator(graph, opsets={schema.domain: node.version}).run(outputs, feeds))


def _sliced(node: Node, array: Array) -> Array:
    cuts = [slice(None)] * array.ndim
    for axis, cut in (cuts_of(node) or {}).items():
        cuts[axis] = cut
    return array[tuple(cuts)]


def _measure(node: Node) -> None:
    measured, result = node.inputs[0], node.output
    if measured.shape is None:
        return
    dims = measured.shape[node.attributes.get("start") : node.attributes.get("end")]
    array = np.array([OPEN if dim is None else dim for dim in dims], np.int64)
    if None not in dims:
        result.value, result.constant = array if node.op == "Shape" else np.asarray(array.prod()), True
    elif node.op == "Shape":
        result.partial = array
