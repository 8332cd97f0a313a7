"""What ONNX Runtime knows of shapes while it optimises: the file's own sizes, and its names for open ones."""

from collections import ChainMap, Counter
from contextlib import suppress
from copy import deepcopy
from functools import cached_property

import onnx
from onnx import TensorProto

from onnx_eta.features.graph.ir import Tensor
from onnx_eta.features.graph.protos import graphs_in, holders_in, nodes_in, subgraphs_of
from onnx_eta.features.graph.reading.program import Program, Step
from onnx_eta.features.per_operator.optimising.optimiser import force_saving

Size = int | str | None

# ONNX can't infer through ONNX Runtime's own operators, but these have the shapes of standard ones.
_STANDARD = {"FusedConv": "Conv", "QuickGelu": "Relu", "Gelu": "Relu", "FastGelu": "Relu", "BiasGelu": "Add"}


def ask_for_shapes(model: onnx.ModelProto) -> set[str]:
    """List every tensor, so that ONNX Runtime saves its shape, and return the names that were added."""
    added: set[str] = set()
    for index, graph in enumerate(graphs_in(model.graph)):
        listed = {"", *(info.name for info in (*graph.value_info, *graph.output))}
        names = [name for node in graph.node for name in node.output[:] if name not in listed]
        for name in names:
            graph.value_info.add(name=name)
        added.update(names)
        force_saving(graph, index)
    return added


def with_all_shapes(optimised: onnx.ModelProto) -> onnx.ModelProto:
    """Make a copy that also lists the tensors that ONNX Runtime made."""
    model = deepcopy(optimised)
    for node in nodes_in(model.graph):
        if node.domain == "com.microsoft" and node.op_type in _STANDARD:
            node.domain, node.op_type = "", _STANDARD[node.op_type]
    with suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        model = onnx.shape_inference.infer_shapes(model)
    return model


def _listed(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    return [*graph.value_info, *graph.input, *graph.output]


class StaticShapes:
    """The types and constants of one graph, and of those around it."""

    def __init__(
        self,
        graph: Program,
        noted: onnx.GraphProto,
        model: onnx.ModelProto,
        outer: "StaticShapes | None" = None,
    ) -> None:
        """Read them from `noted`, which is that graph of the optimised `model`, `with_all_shapes`."""
        self._noted, self._model, self._outer = noted, model, outer
        replaceable = set(graph.inputs if model.ir_version >= 4 else ())
        own = {name: each for name, each in graph.constants.items() if name not in replaceable}
        self.constants: ChainMap[str, Tensor] = ChainMap(own, *(outer.constants.maps if outer else ()))
        self._types: ChainMap[str, onnx.TypeProto] = ChainMap(
            {info.name: info.type for info in _listed(noted)}, *(outer._types.maps if outer else ())
        )

    def inside(self, step: Step) -> list[tuple[Program, "StaticShapes"]]:
        """Give each graph inside one of this graph's steps, with what is known there."""
        graphs = zip(step.subgraphs, subgraphs_of(self._holders[tuple(step.outputs)]), strict=True)
        return [(inner, StaticShapes(inner, noted, self._model, self)) for inner, noted in graphs]

    @cached_property
    def _holders(self) -> dict[tuple[str, ...], onnx.NodeProto]:
        return {tuple(node.output): node for node in holders_in(self._noted)}

    @cached_property
    def _size_names(self) -> set[str]:
        """The names of open sizes that ONNX Runtime knows. ONNX makes up more."""
        if self._outer:
            return self._outer._size_names
        infos = (info for graph in graphs_in(self._model.graph) for info in _listed(graph))
        return {dim.dim_param for info in infos for dim in info.type.tensor_type.shape.dim} - {""}

    def image(self, name: str) -> tuple[Size, ...] | None:
        """Return the shape of a float tensor with four axes."""
        if name in self.constants:
            shape = self.floats(name)
            return shape if shape and len(shape) == 4 else None
        noted = self._types.get(name, onnx.TypeProto()).tensor_type
        if noted.elem_type != TensorProto.FLOAT or len(noted.shape.dim) != 4:
            return None
        return tuple(map(self._size, noted.shape.dim[:]))

    def _size(self, dim: onnx.TensorShapeProto.Dimension) -> Size:
        if dim.dim_value > 0:
            return dim.dim_value
        return dim.dim_param if dim.dim_param in self._size_names else None

    def equal_axes(self, one: str, other: str) -> list[bool]:
        shapes = (self.image(name) or (None,) * 4 for name in (one, other))
        return [a is not None and a == b for a, b in zip(*shapes, strict=True)]

    def floats(self, name: str) -> tuple[int, ...] | None:
        """Return the shape of a float constant."""
        constant = self.constants.get(name)
        return constant.static_shape if constant and constant.dtype == TensorProto.FLOAT else None

    def values(self, name: str) -> list[float] | None:
        constant = self.constants.get(name)
        return None if constant is None or constant.value is None else list(constant.value.ravel().tolist())


def uses_in(graph: Program) -> Counter[str]:
    """Count how often each tensor is read. Being a graph's result counts as once."""
    return Counter([*(name for step in graph.steps for name in step.names_read), *set(graph.outputs)])
