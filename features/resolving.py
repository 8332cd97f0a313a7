"""Walk a model once, from bound inputs: infer every shape, and fold away what is constant."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import onnx

from onnx_eta.errors import InputError
from onnx_eta.features import control_flow
from onnx_eta.features.constants import compute_values, read_constant, read_constant_node
from onnx_eta.features.graph import ABSENT, RANDOM_OPERATORS, Graph, Tensor
from onnx_eta.features.inference import infer_outputs, operator_name, tensor_of

Scope = ChainMap[str, Tensor]

# ONNX Runtime keeps quantised weights quantised, to fuse them with their users later.
_NEVER_FOLDED = {"DequantizeLinear", *RANDOM_OPERATORS}
# The published graphs were converted to opset 21, which has these under their later names.
_RENAMED = {"Upsample": "Resize", "Scatter": "ScatterElements"}


def resolve(model: onnx.ModelProto, inputs: Sequence[Tensor], dims: Mapping[str, int], folder: Path) -> Graph:
    opsets = {"" if each.domain == "ai.onnx" else each.domain: each.version for each in model.opset_import}
    return _Resolver(opsets, dims, folder).graph(model.graph, ChainMap({t.name: t for t in inputs}))


@dataclass
class _Resolver:
    opsets: Mapping[str, int]
    dims: Mapping[str, int]
    folder: Path
    annotations: dict[str, onnx.TypeProto] = field(default_factory=dict)
    speculative: int = 0  # depth inside graphs that may never run with these shapes

    def graph(self, proto: onnx.GraphProto, scope: Scope) -> Graph:
        graph = Graph()
        graph.outputs = self._fill(graph, proto, scope)
        for output in graph.outputs:
            output.pinned = True
        graph.remove_unused()
        return graph

    def _fill(self, graph: Graph, proto: onnx.GraphProto, scope: Scope) -> list[Tensor]:
        self.annotations.update({info.name: info.type for info in (*proto.value_info, *proto.output)})
        for weight in proto.initializer:
            scope[weight.name] = read_constant(weight.name, weight, self.folder)
        for sparse in proto.sparse_initializer:
            scope[sparse.values.name] = Tensor(
                sparse.values.name, sparse.values.data_type, (*sparse.dims,), True
            )
        for node in _in_order(proto.node):
            inputs = [_look_up(name, scope) for name in node.input]
            outputs = self._node(graph, node, inputs, scope)
            scope.update(zip(filter(None, node.output), outputs, strict=False))
        return [_look_up(output.name, scope) for output in proto.output]

    def _node(self, graph: Graph, node: onnx.NodeProto, inputs: list[Tensor], scope: Scope) -> list[Tensor]:
        op = operator_name(node)
        if op == "Constant":
            return [read_constant_node(node, self.folder)]
        attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        if op == "If" and inputs[0].value is not None:
            branch = attributes["then_branch" if inputs[0].value.item() else "else_branch"]
            return self._fill(graph, branch, scope.new_child())
        if op in control_flow.OPERATORS:
            subgraphs, outputs, trips = control_flow.OPERATORS[op](
                attributes, inputs, lambda body, arguments: self._subgraph(body, arguments, scope)
            )
            # What a body reads from outside must outlive the rewrites of the outer graph.
            for name in _names_read(node) - set(node.input):
                scope.get(name, Tensor("")).pinned = True
            added = graph.add(op, inputs, outputs)
            added.subgraphs, added.trips = subgraphs, trips
            return outputs

        outputs = self._infer(node, inputs)
        if op not in RANDOM_OPERATORS:
            compute_values(node, inputs, outputs, self.opsets)
        foldable = op not in _NEVER_FOLDED and "::" not in op and all(tensor.constant for tensor in inputs)
        if foldable or all(output.constant for output in outputs):
            for output in outputs:
                output.constant = True
        else:
            graph.add(_RENAMED.get(op, op), inputs, outputs).attributes = attributes
        return outputs

    def _subgraph(self, body: onnx.GraphProto, arguments: Sequence[Tensor], scope: Scope) -> Graph:
        self.speculative += 1
        graph = self.graph(
            body, scope.new_child({i.name: t for i, t in zip(body.input, arguments, strict=False)})
        )
        self.speculative -= 1
        return graph

    def _infer(self, node: onnx.NodeProto, inputs: Sequence[Tensor]) -> list[Tensor]:
        try:
            outputs = infer_outputs(node, inputs, self.opsets)
            if any(dim < 0 for output in outputs for dim in output.assumed_dims):
                raise onnx.shape_inference.InferenceError("its output would have a negative size")
        except onnx.shape_inference.InferenceError as error:
            if not self.speculative:
                shapes = ", ".join(str(list(tensor.shape)) for tensor in inputs if tensor.shape is not None)
                raise InputError(
                    f"The {node.op_type} node {node.name or node.output[0]!r} can't take the shapes "
                    f"{shapes}: {error}. Check --shape and --dim against what the model was exported for."
                ) from None
            outputs = [Tensor(name) for name in node.output if name]
        # The file's own annotations may be stale, so they only fill what inference left open.
        return [
            tensor_of(output.name, self.annotations[output.name], self.dims)
            if output.shape is None and output.name in self.annotations
            else output
            for output in outputs
        ]


def _look_up(name: str, scope: Scope) -> Tensor:
    try:
        return scope[name] if name else ABSENT
    except KeyError:
        raise InputError(
            f"The graph uses {name!r}, which nothing produces. Export the model again."
        ) from None


def _names_read(node: onnx.NodeProto) -> set[str]:
    """A node's inputs, and every name that the graphs inside it use."""
    names = set(node.input)
    for attribute in node.attribute:
        if attribute.type == onnx.AttributeProto.GRAPH:
            names.update((output.name for output in attribute.g.output), *map(_names_read, attribute.g.node))
    return names


def _in_order(nodes: Sequence[onnx.NodeProto]) -> list[onnx.NodeProto]:
    """Producers before consumers. The standard asks for this order, but not every exporter keeps it."""
    makers = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    needs = {
        i: sorted(makers[name] for name in _names_read(node) if name in makers)
        for i, node in enumerate(nodes)
    }
    try:
        return [nodes[index] for index in TopologicalSorter(needs).static_order()]
    except CycleError as error:
        name = nodes[error.args[1][0]].output[0]
        raise InputError(f"The graph has a cycle through {name!r}. Export the model again.") from None
