"""What the data decides in a graph, as a user states it or a run has shown it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import onnx

from onnx_eta.features.graph.ir import Graph, Node, Tensor


@dataclass(frozen=True)
class Decided:
    """Each part is by the name of a tensor in the file."""

    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    values: Mapping[str, int] = field(default_factory=dict)
    """Of tensors with one element: a length, or the condition of a branch."""
    trips: Mapping[str, int] = field(default_factory=dict)
    """Of the loop that has the tensor as its first output."""

    def __bool__(self) -> bool:
        return bool(self.shapes or self.values or self.trips)

    def __or__(self, other: "Decided") -> "Decided":
        return Decided(
            {**self.shapes, **other.shapes}, {**self.values, **other.values}, {**self.trips, **other.trips}
        )

    def complete(self, node: Node) -> list[str]:
        """Fill in what the node's rule left open, and give the names of the outputs that got a shape."""
        completed = []
        for output in node.outputs if all(tensor.sized for tensor in node.inputs) else ():
            if not output.sized and _fits(output, self.shapes.get(output.name)):
                output.dtype, output.shape = output.dtype or node.operand(0).dtype, self.shapes[output.name]
                completed.append(output.name)
        for output in node.outputs:
            if output.name in self.values and output.value is None and is_scalar(output):
                dtype = onnx.helper.tensor_dtype_to_np_dtype(output.dtype)
                output.value = np.full(output.sizes, self.values[output.name]).astype(dtype)
        return completed

    def with_shapes_of(self, graph: Graph) -> "Decided":
        """For the optimised graph, in which a tensor that has a stated value may be gone."""
        tensors = (output for node in graph.all_nodes() for output in node.outputs)
        return Decided({each.name: each.dims for each in tensors if each.dims is not None}) | self


def is_scalar(tensor: Tensor) -> bool:
    return bool(tensor.dtype) and tensor.dims is not None and tensor.size == 1


def _fits(tensor: Tensor, shape: tuple[int, ...] | None) -> bool:
    if shape is None or tensor.shape is None:
        return shape is not None
    return len(shape) == len(tensor.shape) and all(
        known in (None, size) for known, size in zip(tensor.shape, shape, strict=True)
    )
