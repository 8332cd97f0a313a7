"""What each node of a file costs in one run, and what they cost together."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from onnx_eta.features.graph.ir import ABSENT, Graph, Node, Shape, UnknownSizeError
from onnx_eta.features.operators import RULES, rule_for
from onnx_eta.features.operators.rule import Count

# What one core does in a nanosecond, roughly. These only rank layers.
_MACS_PER_NS, _OPERATIONS_PER_NS, _BYTES_PER_NS = 30, 4, 10


@dataclass(frozen=True, slots=True)
class Layer:
    """A node of the file, before any optimisation. An amount is None where it is not known."""

    name: str
    op: str
    inputs: list[Shape | None]
    outputs: list[Shape | None]
    runs: int | None
    """How often it runs. The amounts below, but for the parameters, are for all those runs."""
    parameters: int
    macs: int | None
    operations: int | None
    """Arithmetic and comparisons other than the multiply-accumulates, roughly."""
    bytes: int | None
    """The bytes that it reads and writes."""

    @property
    def work(self) -> float:
        """A roofline estimate of its nanoseconds on one core."""
        return work_of(self.macs or 0, self.operations or 0, self.bytes or 0)


def work_of(macs: float, operations: float, moved: float) -> float:
    return max(macs / _MACS_PER_NS + operations / _OPERATIONS_PER_NS, moved / _BYTES_PER_NS)


_Layers = dict[tuple[str, str], Layer]  # by the names of the node and of its output


class Amounts(NamedTuple):
    macs: int | None
    operations: int | None
    bytes: int | None


def cost_of(graph: Graph, *, costlier_branch: bool = False) -> tuple[list[Layer], Amounts]:
    """Return the graph's layers, and their total. An If whose branch is open may count as its costlier."""
    layers: _Layers = {}
    totals = _add_layers(layers, graph, 1, costlier_branch)
    return list(layers.values()), totals


def count_parameters(graph: Graph) -> int:
    """Count the elements of the weights that the graph uses, each once."""
    return _parameters_of(graph.all_nodes(every_pass=True))


def _parameters_of(nodes: Iterable[Node]) -> int:
    used = {weight for node in nodes for tensor in node.inputs for weight in tensor.weights}
    return sum(weight.numel for weight in used if weight.is_static)


def _add_layers(layers: _Layers, graph: Graph, runs: int | None, costlier_branch: bool) -> Amounts:
    """Add the layers for `runs` of the graph, and return the total for one run."""
    parts = []
    for node in graph.nodes:
        parts.append(_own_cost(node))
        if runs != 0:
            _record(layers, node, runs, _times(parts[-1], runs))
        if node.op == "If" and costlier_branch:
            parts.append(_add_costlier(layers, node, runs))
        elif node.op == "If":
            one, other = (_add_layers(layers, each.graph, None, False) for each in node.passes)
            parts.append(Amounts(*(a if a == b else None for a, b in zip(one, other, strict=True))))
        else:
            for body, trips in node.passes:
                parts.append(_times(_add_layers(layers, body, _product(runs, trips), costlier_branch), trips))
    return _sum(parts)


def _add_costlier(layers: _Layers, node: Node, runs: int | None) -> Amounts:
    branches: list[_Layers] = [{}, {}]
    costs = [
        _add_layers(own, each.graph, runs, True) for own, each in zip(branches, node.passes, strict=True)
    ]
    taken = max((0, 1), key=lambda index: [amount or 0 for amount in costs[index]])
    for key, layer in branches[taken].items():
        _merge(layers, key, layer)
    return costs[taken]


def _own_cost(node: Node) -> Amounts:
    rule = rule_for(node.op)
    return Amounts(_counted(rule.macs, node), _counted(rule.operations, node), _counted(rule.bytes, node))


def _counted(count: Count, node: Node) -> int | None:
    try:
        return count(node)
    except UnknownSizeError:
        return None


def _record(layers: _Layers, node: Node, runs: int | None, cost: Amounts) -> None:
    inputs = [tensor.shape for tensor in node.inputs if tensor is not ABSENT]
    outputs = [tensor.shape for tensor in node.outputs]
    if node.op not in RULES:  # the totals leave it out, but it is not free
        cost = cost._replace(macs=None, operations=None)
    _merge(
        layers,
        (node.name, node.output.name),
        Layer(node.name, node.op, inputs, outputs, runs, _parameters_of([node]), *cost),
    )


def _merge(layers: _Layers, key: tuple[str, str], layer: Layer) -> None:
    """Add a layer. One that is met again, on a later trip of a loop, keeps the shapes of its first."""
    first = layers.setdefault(key, layer)
    if first is not layer:
        cost = _sum(Amounts(each.macs, each.operations, each.bytes) for each in (first, layer))
        runs = None if first.runs is None or layer.runs is None else first.runs + layer.runs
        layers[key] = replace(first, runs=runs, **cost._asdict())


def _product(one: int | None, other: int | None) -> int | None:
    return 0 if one == 0 or other == 0 else None if one is None or other is None else one * other


def _times(totals: Amounts, runs: int | None) -> Amounts:
    return totals if runs == 1 else Amounts(*(_product(amount, runs) for amount in totals))


def _sum(parts: Iterable[Amounts]) -> Amounts:
    columns = zip(Amounts(0, 0, 0), *parts, strict=True)
    return Amounts(*(None if None in column else sum(column) for column in columns))
