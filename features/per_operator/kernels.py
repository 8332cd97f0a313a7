"""One call of an operator, described without its place in a graph. Calibration stores these."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from math import prod
from typing import Any, NamedTuple

from onnx_eta.features.graph.ir import ABSENT, Graph, Node, Tensor, UnknownSizeError, bits_of
from onnx_eta.features.operators import rule_for
from onnx_eta.features.operators.rule import LOOKUP, Count, all_operands, nothing

SHARED_BY = "shared by"
"""The attribute that says how many kernels read this one's weights, if others do."""
VERSION = "opset version"
"""The attribute of an operator whose later versions have other code. Older timings lack it."""

_LONGEST_LIST = 10
_REWRITTEN_IN_A_VERSION = {"AveragePool", "Hardmax", "LogSoftmax", "Softmax"}
_LEAST_WEIGHTS = 1000
_CONTROL_FLOW = {"If", "Loop", "Scan", "SequenceMap"}
# How stored timings count the work of an operator whose rule has been corrected since. Predictors were
# trained on these amounts and must go on getting them. `executed_work` corrects them.
_RECORDED_COUNTS: dict[str, dict[str, Any]] = {
    "RotaryEmbedding": {"bytes": all_operands},
    "com.microsoft::GatherBlockQuantized": {"bytes": LOOKUP.bytes},
    "com.microsoft::GroupQueryAttention": {"bytes": all_operands, "operations": nothing},
    "com.microsoft::MoE": {"bytes": all_operands},
    "com.microsoft::QMoE": {"bytes": all_operands},
    "com.microsoft::RotaryEmbedding": {"bytes": lambda node: 3 * node.output.bytes},
}


class Operand(NamedTuple):
    dtype: int
    shape: tuple[int, ...]
    constant: bool
    value: list[float] | None
    at_edge: bool
    """An input or an output of the model."""

    @property
    def bytes(self) -> float:
        return prod(self.shape) * bits_of(self.dtype) / 8


class Kernel(NamedTuple):
    op: str
    inputs: list[Operand]
    outputs: list[Operand]
    attributes: dict[str, Any]
    """A long list is given by its `length`, how many of its items are `distinct`, and any `largest`."""
    macs: int
    operations: int
    bytes: int

    @property
    def op_type(self) -> str:
        """The operator without its domain."""
        return self.op.rpartition("::")[2]

    def input_at(self, index: int) -> Operand | None:
        return self.inputs[index] if index < len(self.inputs) and self.inputs[index].dtype else None

    def number_at(self, index: int) -> float | None:
        operand = self.input_at(index)
        return operand.value[0] if operand and operand.value else None

    def listed(self, name: str, index: int) -> list[int] | None:
        """Return a list attribute, or the value of the input that it became in a later version."""
        given: Any = self.attributes.get(name) or ((operand := self.input_at(index)) and operand.value)
        return [int(each) for each in given] if isinstance(given, list) else None

    def to_json(self) -> str:
        return json.dumps(self)

    @classmethod
    def from_json(cls, text: str) -> "Kernel":
        op, inputs, outputs, *rest = json.loads(text)
        return cls(op, [Operand(*each) for each in inputs], [Operand(*each) for each in outputs], *rest)


class Call(NamedTuple):
    node: Node
    kernel: Kernel
    runs: int


class Execution(NamedTuple):
    calls: list[Call]
    edges: int
    """The model's inputs and outputs, each of which costs a conversion."""
    entries: int
    """How often a subgraph is entered."""


def execution_of(graph: Graph) -> Execution:
    nodes = list(_with_runs(graph, 1))
    calls = [Call(node, _kernel(node), runs) for node, runs in nodes if node.op not in _CONTROL_FLOW]
    weights = [_weights_of(call.node) for call in calls]
    readers = Counter(filter(None, weights))
    for call, own in zip(calls, weights, strict=True):
        if readers[own] > 1:
            call.kernel.attributes[SHARED_BY] = readers[own]
    entries = sum(
        runs * (sum(each.runs or 0 for each in node.passes) or 1)
        for node, runs in nodes
        if node.op in _CONTROL_FLOW or node.passes
    )
    inputs = {tensor for node in graph.nodes for tensor in node.inputs if _is_fed(tensor)}
    return Execution(calls, len(inputs) + len(graph.outputs), entries)


def _is_fed(tensor: Tensor) -> bool:
    return not tensor.producer and not tensor.constant


def _weights_of(node: Node) -> str:
    """Give the name of a node's largest constant, unless that is small."""
    constants = (each for each in node.inputs if each.constant)
    largest = max(constants, key=lambda each: each.assumed_bytes, default=ABSENT)
    return largest.name if largest.assumed_bytes > _LEAST_WEIGHTS else ""


def _with_runs(graph: Graph, runs: int) -> Iterator[tuple[Node, int]]:
    """Yield each node with how often it runs. Where the data picks a branch, the larger one is taken."""
    for node in graph.nodes:
        yield node, runs
        bodies = [list(_with_runs(body, runs * (trips or 1))) for body, trips in node.passes if trips != 0]
        if node.op == "If" and bodies:
            bodies = [max(bodies, key=_size_of_branch)]
        for body in bodies:
            yield from body


def _size_of_branch(body: list[tuple[Node, int]]) -> tuple[int, int]:
    return sum(_count(rule_for(node.op).macs, node) * runs for node, runs in body), len(body)


def _count(count: Count, node: Node) -> int:
    try:
        return count(node)
    except UnknownSizeError:
        return 0


def _kernel(node: Node) -> Kernel:
    rule = rule_for(node.op)
    if node.op in _RECORDED_COUNTS:
        rule = replace(rule, **_RECORDED_COUNTS[node.op])
    version = {VERSION: node.version} if node.op in _REWRITTEN_IN_A_VERSION else {}
    return Kernel(
        node.op,
        [_operand(tensor, _is_fed(tensor)) for tensor in node.inputs],
        [_operand(tensor, tensor.pinned) for tensor in node.outputs],
        {name: _plain(value) for name, value in node.attributes.items()} | version,
        *(_count(count, node) for count in (rule.macs, rule.operations, rule.bytes)),
    )


def _operand(tensor: Tensor, at_edge: bool) -> Operand:
    value, listed = tensor.value, None
    if value is not None and value.size <= _LONGEST_LIST:
        listed = value.astype(float).ravel().tolist()
    at_edge = at_edge and tensor is not ABSENT
    return Operand(tensor.dtype, tensor.assumed_shape, tensor.constant, listed, at_edge)


def _plain(value: Any) -> Any:
    if isinstance(value, list) and len(value) > _LONGEST_LIST:
        largest = {"largest": max(value)} if isinstance(value[0], int) else {}
        return {"length": len(value), "distinct": len(set(value)), **largest}
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return value if isinstance(value, int | float) else None
