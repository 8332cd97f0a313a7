"""A graph whose tensors have shapes but no weights, and the edits that rewrites make to it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy.typing as npt
from onnx import TensorProto, helper

Shape = tuple[int | None, ...]

# Equal inputs do not give these equal outputs, so they are neither folded nor shared.
RANDOM_OPERATORS = {
    "Bernoulli",
    "Multinomial",
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
}

_SUB_BYTE_BITS = {"INT4": 4, "UINT4": 4, "FLOAT4E2M1": 4, "INT2": 2, "UINT2": 2, "STRING": 0, "UNDEFINED": 0}


@dataclass(eq=False, slots=True)
class Tensor:
    name: str
    dtype: int = TensorProto.UNDEFINED
    shape: Shape | None = None
    constant: bool = False
    value: npt.NDArray[Any] | None = None  # kept only where it is small enough to steer a shape
    producer: "Node | None" = field(default=None, repr=False)
    consumers: "list[Node]" = field(default_factory=list, repr=False)
    pinned: bool = False  # a graph's output, which no rewrite may remove

    @property
    def dims(self) -> tuple[int, ...] | None:
        """The shape, if all of it is known."""
        if self.shape is None or None in self.shape:
            return None
        return tuple(dim for dim in self.shape if dim is not None)

    @property
    def assumed_dims(self) -> tuple[int, ...]:
        """The shape with 1 for what is unknown, as the published features have it."""
        return tuple(1 if dim is None else dim for dim in self.shape or ())

    @property
    def assumed_bytes(self) -> float:
        bits = _SUB_BYTE_BITS.get(TensorProto.DataType.Name(self.dtype))
        if bits is None:
            bits = 8 * helper.tensor_dtype_to_np_dtype(self.dtype).itemsize
        return math.prod(self.assumed_dims) * bits / 8

    @property
    def scalar(self) -> float | None:
        """The value of a constant with one element."""
        if self.constant and self.value is not None and self.value.size == 1:
            return float(self.value.item())
        return None

    def made_by(self, op: str) -> "Node | None":
        """The producer, if it is an `op` whose result has no other use."""
        private = len(set(self.consumers)) == 1 and not self.pinned
        return self.producer if private and self.producer and self.producer.op == op else None


# Stands in the place of an optional input that was left out.
ABSENT = Tensor("", constant=True, shape=(0,))


@dataclass(eq=False, slots=True)
class Node:
    op: str  # "Conv", or "domain::Op" outside the standard domain
    inputs: list[Tensor]
    outputs: list[Tensor]
    attributes: dict[str, Any] = field(default_factory=dict)
    subgraphs: "list[Graph]" = field(default_factory=list)
    trips: int | None = 1  # how often a loop's body runs
    removed: bool = False

    @property
    def output(self) -> Tensor:
        return self.outputs[0]

    def operand(self, index: int) -> Tensor:
        return self.inputs[index] if index < len(self.inputs) else ABSENT

    def other_operand(self, known: Tensor) -> Tensor:
        return self.inputs[1] if self.inputs[0] is known else self.inputs[0]

    def set_inputs(self, inputs: Sequence[Tensor]) -> None:
        for tensor in self.inputs:
            if not tensor.constant:
                tensor.consumers.remove(self)
        self.inputs = list(inputs)
        # No rewrite asks who uses a constant, and a shared one can have thousands of users.
        for tensor in self.inputs:
            if not tensor.constant:
                tensor.consumers.append(self)

    def become(self, op: str, inputs: Sequence[Tensor], **attributes: Any) -> None:
        """Compute the same outputs another way, and remove the nodes that this leaves unused."""
        before = self.inputs
        self.op, self.attributes = op, attributes
        self.set_inputs(inputs)
        _remove_unused(before)

    def bypass(self, *replacements: Tensor) -> bool:
        """Give this node's users `replacements` in place of its outputs, unless one is a graph's output."""
        if any(output.pinned for output in self.outputs):
            return False
        for output, replacement in zip(self.outputs, replacements, strict=False):
            for consumer in dict.fromkeys(output.consumers):
                consumer.set_inputs([replacement if used is output else used for used in consumer.inputs])
        _remove_unused(self.outputs)
        return self.removed


def _remove_unused(tensors: Sequence[Tensor]) -> None:
    pending = list(tensors)
    while pending:
        node = pending.pop().producer
        if node and not node.removed and not any(out.consumers or out.pinned for out in node.outputs):
            node.removed = True
            pending += node.inputs
            node.set_inputs([])


@dataclass(eq=False)
class Graph:
    outputs: list[Tensor] = field(default_factory=list)
    _nodes: list[Node] = field(default_factory=list)

    @property
    def nodes(self) -> list[Node]:
        return [node for node in self._nodes if not node.removed]

    def all_nodes(self) -> Iterator[Node]:
        """The nodes of this graph and of every graph inside it."""
        for node in self.nodes:
            yield node
            for subgraph in node.subgraphs:
                yield from subgraph.all_nodes()

    def add(self, op: str, inputs: Sequence[Tensor], outputs: Sequence[Tensor], **attributes: Any) -> Node:
        node = Node(op, [], list(outputs), attributes)
        node.set_inputs(inputs)
        for output in outputs:
            output.producer = node
        self._nodes.append(node)
        return node

    def derive(self, op: str, inputs: Sequence[Tensor], shape: Shape | None) -> Tensor:
        """Add a node with one new output, of its first input's type."""
        return self.add(op, inputs, [Tensor("", inputs[0].dtype, shape)]).output

    def remove_unused(self) -> None:
        _remove_unused([output for node in self.nodes for output in node.outputs])
