"""What stands in where no rule can tell a size: the file's annotations, and what the data has decided."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import onnx

from onnx_eta.features.graph.ir import Graph, Node, Shape, Tensor
from onnx_eta.features.graph.reading.program import Program


@dataclass
class Annotations:
    """The shapes that a file notes for its tensors. They may be stale, so they only stand in for a rule."""

    dims: Mapping[str, int]
    """The sizes of named dimensions."""
    resized: bool
    """Whether an input is larger than the file says, or than the 1 that exporters trace an open size with."""
    ignored: bool = False
    used: bool = False
    """Whether any tensor has got its type or its shape from them."""

    def complete(self, node: Node, program: Program, has_no_rule: bool) -> None:
        for output in () if self.ignored else node.outputs:
            is_open = output.shape is None and output.items is None
            if not is_open or output.name not in program.annotations:
                continue
            noted, self.used = program.annotations[output.name].tensor_type, True
            output.dtype = output.dtype or noted.elem_type
            if noted.HasField("shape"):
                is_trusted = has_no_rule and all(tensor.is_static for tensor in node.inputs)
                output.shape = self._shape(noted.shape) if is_trusted else (None,) * len(noted.shape.dim)

    def _shape(self, noted: onnx.TensorShapeProto) -> Shape:
        follows_inputs = any(dim.dim_param in self.dims for dim in noted.dim)
        if self.resized and not follows_inputs:
            return (None,) * len(noted.dim)
        return tuple(
            dim.dim_value if dim.dim_value > 0 else self.dims.get(dim.dim_param) for dim in noted.dim
        )


@dataclass(frozen=True)
class DataDependentSizes:
    """What the data decides, as a user states it or a run has shown it, by tensors' names in the file."""

    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    values: Mapping[str, int] = field(default_factory=dict)
    """The values of tensors with one element: a length, or the condition of a branch."""
    trips: Mapping[str, int] = field(default_factory=dict)
    """The trip count of the loop that has the tensor as its first output."""

    def __bool__(self) -> bool:
        return bool(self.shapes or self.values or self.trips)

    def __or__(self, other: "DataDependentSizes") -> "DataDependentSizes":
        return DataDependentSizes(
            {**self.shapes, **other.shapes}, {**self.values, **other.values}, {**self.trips, **other.trips}
        )

    def complete(self, node: Node) -> list[str]:
        """Fill in what the node's rule left open, and give the names of the outputs that got a shape."""
        completed = []
        for output in node.outputs if all(tensor.is_static for tensor in node.inputs) else ():
            if not output.is_static and _fits(output, self.shapes.get(output.name)):
                output.dtype, output.shape = output.dtype or node.operand(0).dtype, self.shapes[output.name]
                completed.append(output.name)
        for output in node.outputs:
            if output.name in self.values and output.value is None and is_scalar(output):
                dtype = onnx.helper.tensor_dtype_to_np_dtype(output.dtype)
                output.value = np.full(output.static_shape, self.values[output.name]).astype(dtype)
        return completed

    def with_shapes_of(self, graph: Graph) -> "DataDependentSizes":
        """Add the graph's known shapes, since optimisation may remove a tensor whose value was stated."""
        tensors = (output for node in graph.all_nodes() for output in node.outputs)
        known = {each.name: shape for each in tensors if (shape := each.static_shape_or_none) is not None}
        return DataDependentSizes(known) | self


def is_scalar(tensor: Tensor) -> bool:
    return bool(tensor.dtype) and tensor.static_shape_or_none is not None and tensor.numel == 1


def _fits(tensor: Tensor, shape: tuple[int, ...] | None) -> bool:
    if shape is None or tensor.shape is None:
        return shape is not None
    return len(shape) == len(tensor.shape) and all(
        known in (None, size) for known, size in zip(tensor.shape, shape, strict=True)
    )
