"""Walk and edit ONNX's own messages. Each walk over them is written here, once.

A short repeated field is read as a slice, `node.input[:]`, which takes half as long as iterating over it.
"""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, TensorProto, numpy_helper

# No other standard operator has a graph or a tensor as an attribute.
_HOLDERS = {"Constant", "ConstantOfShape", "If", "Loop", "Scan", "SequenceMap"}

Stored = Mapping[str, TensorProto]
"""Initializers, by name."""


def holders_in(graph: GraphProto | FunctionProto) -> list[NodeProto]:
    """Find the nodes that may hold a graph or a tensor, without the cost of reading any attribute."""
    return [node for node in graph.node if node.op_type in _HOLDERS or node.domain]


def subgraphs_of(node: NodeProto) -> list[GraphProto]:
    return [each.g for each in node.attribute[:] if each.type == AttributeProto.GRAPH]


def graphs_inside(graph: GraphProto | FunctionProto) -> list[GraphProto]:
    """List the subgraphs of the graph's own nodes."""
    return [inner for node in holders_in(graph) for inner in subgraphs_of(node)]


def graphs_in(graph: GraphProto, only_of: Container[str] = ()) -> Iterator[GraphProto]:
    """Yield the graph, and then its subgraphs at any depth: of all operators, or `only_of` some."""
    yield graph
    for node in holders_in(graph):
        if not only_of or node.op_type in only_of:
            for inner in subgraphs_of(node):
                yield from graphs_in(inner, only_of)


def nodes_in(graph: GraphProto | FunctionProto) -> list[NodeProto]:
    """List the nodes of the graph, and of its subgraphs at any depth."""
    inner = (each for outer in graphs_inside(graph) for each in graphs_in(outer))
    return [node for each in (graph, *inner) for node in each.node]


def tensors_in(graph: GraphProto | FunctionProto) -> Iterator[TensorProto]:
    """Yield the initializers and the attributes that are tensors, at any depth."""
    if isinstance(graph, GraphProto):
        yield from graph.initializer
    for attribute in (attribute for node in holders_in(graph) for attribute in node.attribute):
        if attribute.type == AttributeProto.TENSOR:
            yield attribute.t
        elif attribute.type == AttributeProto.GRAPH:
            yield from tensors_in(attribute.g)


def external_tensors(graph: GraphProto | FunctionProto) -> Iterator[TensorProto]:
    return (tensor for tensor in tensors_in(graph) if tensor.data_location == TensorProto.EXTERNAL)


def external_place(tensor: TensorProto) -> tuple[str, int]:
    """Return the file that holds a tensor's external data, from the model's folder, and its offset there."""
    entries = {entry.key: entry.value for entry in tensor.external_data}
    return entries.get("location", ""), int(entries.get("offset", 0))


def external_locations(graph: GraphProto) -> set[str]:
    """Return the files that hold the graph's external data, as paths from the model's folder."""
    entries = (entry for tensor in external_tensors(graph) for entry in tensor.external_data)
    return {entry.value for entry in entries if entry.key == "location"}


def initializers_of(graph: GraphProto) -> dict[str, TensorProto]:
    return {each.name: each for each in graph.initializer}


def constants_of(graph: GraphProto, ir_version: int) -> dict[str, TensorProto]:
    """Return the initializers that no caller can replace. Since version 4, one that is an input can be."""
    replaceable = {info.name for info in graph.input} if ir_version >= 4 else set()
    return {each.name: each for each in graph.initializer if each.name not in replaceable}


def scopes_in(
    graph: GraphProto,
    stored_in: Callable[[GraphProto], Stored] = initializers_of,
    outer: Stored | None = None,
) -> Iterator[tuple[GraphProto, Stored]]:
    """Yield each of `graphs_in` with the initializers that it sees. Its subgraphs see the caller's edits."""
    outer = outer or {}
    yield graph, {**outer, **stored_in(graph)}
    if subgraphs := graphs_inside(graph):
        edited = {**outer, **stored_in(graph)}
        for inner in subgraphs:
            yield from scopes_in(inner, stored_in, edited)


def names_read(node: NodeProto) -> list[str]:
    """List a node's inputs, and all that its subgraphs read from inside or outside."""
    return [*node.input[:], *(name for inner in subgraphs_of(node) for name in reads_in(inner))]


def reads_in(graph: GraphProto) -> Counter[str]:
    """Count how often each tensor is read. Being a graph's result counts as once."""
    read = [name for node in graph.node for name in node.input[:]]
    read += [name for inner in graphs_inside(graph) for name in reads_in(inner)]
    return Counter([*read, *(info.name for info in graph.output)])


def needed_nodes(nodes: Sequence[NodeProto], results: Iterable[str]) -> list[NodeProto]:
    """Keep the nodes that the `results` depend on, in their order."""
    makers = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    pending, needed = list(results), set()
    while pending:
        if (index := makers.get(pending.pop())) is not None and index not in needed:
            needed.add(index)
            pending += names_read(nodes[index])
    return [nodes[index] for index in sorted(needed)]


def keep_needed(graph: GraphProto, nodes: Sequence[NodeProto]) -> None:
    """Give the graph those of the `nodes` that its results depend on, in place of its own."""
    needed = needed_nodes(nodes, (info.name for info in graph.output))
    graph.ClearField("node")
    graph.node.extend(needed)


def attributes_of(node: NodeProto) -> dict[str, Any]:
    return {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}


def without_data(name: str, dtype: int, dims: Iterable[int]) -> TensorProto:
    return TensorProto(name=name, data_type=dtype, dims=dims)


def empty_like(model: ModelProto) -> ModelProto:
    return ModelProto(
        ir_version=model.ir_version,
        opset_import=model.opset_import,
        functions=model.functions,
        graph=GraphProto(name=model.graph.name),
    )


def remove(field: Any, is_unwanted: Callable[[Any], bool]) -> None:
    """Remove entries from a repeated field. Deleting them one by one would shift the rest each time."""
    count = sum(map(is_unwanted, field))
    if count:
        field.sort(key=is_unwanted)
        del field[-count:]


def rename(graph: GraphProto, names: Mapping[str, str]) -> None:
    for each in graphs_in(graph) if names else ():
        for node in each.node:
            node.input[:] = [names.get(name, name) for name in node.input]
            node.output[:] = [names.get(name, name) for name in node.output]
        for listed in (each.initializer, each.input, each.output, each.value_info):
            for entry in listed:
                entry.name = names.get(entry.name, entry.name)


def import_domain(model: ModelProto, domain: str) -> None:
    if all(each.domain != domain for each in model.opset_import):
        model.opset_import.add(domain=domain, version=1)


def opsets_of(proto: ModelProto | FunctionProto) -> dict[str, int]:
    return {each.domain or "ai.onnx": each.version for each in proto.opset_import}


def store_constants(model: ModelProto) -> None:
    """Turn Constant nodes into initializers, as ONNX Runtime does when it loads a model."""
    for graph in graphs_in(model.graph):
        for node in filter(_is_storable, holders_in(graph)):
            given, stored = node.attribute[0], graph.initializer.add()
            is_list = given.name == "value_ints"
            stored.CopyFrom(numpy_helper.from_array(np.array(given.ints, np.int64)) if is_list else given.t)
            stored.name = node.output[0]
        remove(graph.node, _is_storable)


def _is_storable(node: NodeProto) -> bool:
    is_constant = node.op_type == "Constant" and not node.domain
    return is_constant and node.attribute[0].name in ("value", "value_ints")
