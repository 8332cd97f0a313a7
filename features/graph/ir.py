"""A graph whose tensors have shapes but no weights, and the edits that rewrites make to it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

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

# Stands for a size that is not known, among the known ones of a shape that is used as a value.
OPEN = -(2**62)

_SUB_BYTE_BITS = {"INT2": 2, "INT4": 4, "FLOAT4": 4, "FLOAT6": 6, "STRING": 0, "UNDEFINED": 0}


class UnknownSizeError(Exception):
    """A rule needed a size that is not known."""


class MisfitError(Exception):
    """A node's operands contradict each other."""


@cache
def bits_of(dtype: int) -> int:
    name = TensorProto.DataType.Name(dtype).replace("UINT", "INT").partition("E2M")[0].partition("E3M")[0]
    if name in _SUB_BYTE_BITS:
        return _SUB_BYTE_BITS[name]
    return 8 * helper.tensor_dtype_to_np_dtype(dtype).itemsize


@dataclass(eq=False, slots=True)
class Tensor:
    name: str
    dtype: int = TensorProto.UNDEFINED
    shape: Shape | None = None
    constant: bool = False
    value: npt.NDArray[Any] | None = None  # kept only where it is small enough to steer a shape
    partial: npt.NDArray[Any] | None = None  # in place of a value that is `OPEN` in places
    items: "tuple[Tensor, ...] | None" = None  # of a sequence whose length is known
    # The model's inputs, and constants that could not be read, for want of which the value is unknown.
    depends_on: "tuple[Tensor, ...]" = field(default=(), repr=False)
    weights: "tuple[Tensor, ...]" = field(default=(), repr=False)  # those that a constant was made of
    producer: "Node | None" = field(default=None, repr=False)
    consumers: "dict[Node, None]" = field(default_factory=dict, repr=False)  # a set that keeps its order
    stored: bool = False  # a constant of the file, not one that was folded
    external: bool = False  # a large stored one whose data is in another file
    pinned: bool = False  # a graph's output, which no rewrite may remove

    def copy(self) -> "Tensor":
        """Return what is known of the tensor, apart from its place in a graph."""
        return Tensor(
            "", self.dtype, self.shape, False, self.value, self.partial, self.items, self.depends_on
        )

    @property
    def static_shape_or_none(self) -> tuple[int, ...] | None:
        """The shape, if all of it is known."""
        return None if self.shape is None or None in self.shape else self.shape  # type: ignore[return-value]

    @property
    def is_static(self) -> bool:
        """Whether all of the shape is known, or of each item's shape."""
        return (
            self.static_shape_or_none is not None
            if self.items is None
            else all(item.is_static for item in self.items)
        )

    @property
    def static_shape(self) -> tuple[int, ...]:
        """The shape, for a rule that needs all of it."""
        if self.shape is None or None in self.shape:
            raise UnknownSizeError
        return self.shape  # type: ignore[return-value]

    @property
    def ranked_shape(self) -> Shape:
        """The shape, for a rule that needs its rank."""
        if self.shape is None:
            raise UnknownSizeError
        return self.shape

    @property
    def numel(self) -> int:
        """The number of elements."""
        return math.prod(self.static_shape) if self.items is None else sum(item.numel for item in self.items)

    @property
    def bytes(self) -> int:
        return -(-self.numel * bits_of(self.dtype) // 8)

    @property
    def integers(self) -> list[int]:
        """The value, for a rule that needs it."""
        if self.value is None:
            raise UnknownSizeError
        return [int(element) for element in self.value.flat]

    @property
    def assumed_shape(self) -> tuple[int, ...]:
        """The shape with 1 for what is unknown, as the published features have it."""
        return self.static_shape_or_none or tuple(1 if dim is None else dim for dim in self.shape or ())

    @property
    def assumed_bytes(self) -> float:
        return math.prod(self.assumed_shape) * bits_of(self.dtype) / 8

    @property
    def scalar(self) -> float | None:
        """The value of a constant with one element."""
        if self.constant and self.value is not None and self.value.size == 1:
            return float(self.value.item())
        return None

    def made_by(self, op: str) -> "Node | None":
        """Return the producer, if it is an `op` whose result has no other use."""
        private = len(self.consumers) == 1 and not self.pinned
        return self.producer if private and self.producer and self.producer.op == op else None


# Stands in the place of an optional input that was left out.
ABSENT = Tensor("", constant=True, shape=(0,))


@dataclass(eq=False, slots=True)
class Node:
    op: str  # "Conv", or "domain::Op" outside the standard domain
    inputs: list[Tensor]
    outputs: list[Tensor]
    attributes: dict[str, Any] = field(default_factory=dict)
    version: int = 1  # of its domain's operator set
    name: str = ""
    # An If's two branches, or a loop's body for each set of shapes it gets. A search for tokens has its
    # decoder's steps first, then the run that comes before them, then any other steps.
    passes: "Sequence[Pass]" = ()
    removed: bool = False

    @property
    def subgraphs(self) -> "list[Graph]":
        """The graphs that the file has inside this node, each once."""
        return [each.graph for each in self.passes[: 1 if self.op in ("Loop", "SequenceMap") else 2]]

    @property
    def output(self) -> Tensor:
        return self.outputs[0]

    def operand(self, index: int) -> Tensor:
        return self.inputs[index] if index < len(self.inputs) else ABSENT

    def other_operand(self, known: Tensor) -> Tensor:
        return self.inputs[1] if self.inputs[0] is known else self.inputs[0]

    def set_inputs(self, inputs: Sequence[Tensor]) -> None:
        for tensor in self.inputs:
            tensor.consumers.pop(self, None)
        self.inputs = list(inputs)
        # No rewrite asks who uses a constant, and a shared one can have thousands of users.
        for tensor in self.inputs:
            if not tensor.constant:
                tensor.consumers[self] = None

    def replace_op(self, op: str, inputs: Sequence[Tensor], **attributes: Any) -> None:
        """Compute the same outputs another way, and remove the nodes that this leaves unused."""
        before = self.inputs
        self.op, self.attributes = op, attributes
        self.set_inputs(inputs)
        _remove_unused(before)

    def replace_all_uses_with(self, *replacements: Tensor) -> bool:
        """Give this node's users `replacements` in place of its outputs, unless one is a graph's output."""
        if any(output.pinned for output in self.outputs):
            return False
        for output, replacement in zip(self.outputs, replacements, strict=False):
            for consumer in list(output.consumers):
                consumer.set_inputs([replacement if used is output else used for used in consumer.inputs])
        _remove_unused(self.outputs)
        return self.removed


class Pass(NamedTuple):
    """A subgraph at one set of shapes."""

    graph: "Graph"
    runs: int | None  # None where that depends on the data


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

    def all_nodes(self, *, every_pass: bool = False) -> Iterator[Node]:
        """Yield the nodes at any depth. A body comes once, or with `every_pass` for each set of shapes."""
        for node in self.nodes:
            yield node
            if node.passes:
                for subgraph in [each.graph for each in node.passes] if every_pass else node.subgraphs:
                    yield from subgraph.all_nodes(every_pass=every_pass)

    def add(self, node: Node) -> Node:
        node.set_inputs(node.inputs)
        for output in node.outputs:
            output.producer = node
        self._nodes.append(node)
        return node

    def derive(self, op: str, inputs: Sequence[Tensor], shape: Shape | None) -> Tensor:
        """Add a node with one new output, of its first input's type."""
        return self.add(Node(op, list(inputs), [Tensor("", inputs[0].dtype, shape)])).output

    def remove_unused(self) -> None:
        _remove_unused([output for node in self.nodes for output in node.outputs])
