"""What is known of an operator, and the small parts that rules are made of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from onnx import TensorProto

from onnx_eta.features.graph.ir import ABSENT, MisfitError, Node, Shape, Tensor, bits_of
from onnx_eta.features.graph.shapes.standard_inference import infer_outputs

Count = Callable[[Node], int]
Outputs = Callable[[Node], Sequence[Tensor]]

_TWIN_OPSET = 22


def nothing(node: Node) -> int:
    return 0


def all_operands(node: Node) -> int:
    return sum(tensor.bytes for tensor in (*node.inputs, *node.outputs))


@dataclass(frozen=True)
class Rule:
    """An operator's costs and shapes. Where a part needs a size that is unknown, so is its result."""

    macs: Count = nothing
    """Multiply-accumulates of convolutions and matrix products, without bias."""
    operations: Count = nothing
    """All other arithmetic and comparisons, roughly."""
    bytes: Count = all_operands
    """The bytes that it reads and writes."""
    outputs: Outputs = infer_outputs
    """The results' types and shapes. Raises `MisfitError` where the operands contradict each other."""
    at_most: Callable[[Node], Sequence[Shape]] | None = None
    """The largest outputs, if their sizes can depend on the data."""


def elementwise(operations: int) -> Rule:
    return Rule(operations=lambda node: operations * node.output.numel)


def over_input(operations: int) -> Rule:
    return Rule(operations=lambda node: operations * node.inputs[0].numel)


def _what_it_returns(node: Node) -> int:
    returned = sum(output.numel for output in node.outputs)
    read = -(-returned * bits_of(node.inputs[0].dtype) // 8)
    return read + sum(tensor.bytes for tensor in (*node.inputs[1:], *node.outputs))


VIEW = Rule(bytes=nothing)
COPY = Rule()
LOOKUP = Rule(bytes=_what_it_returns)


def shaped(like: Tensor | int, *shape: int | None) -> Tensor:
    """Make a tensor of a type, or of another tensor's type."""
    return Tensor("", like if isinstance(like, int) else like.dtype, shape)


def same_shape(node: Node) -> list[Tensor]:
    return [Tensor("", node.inputs[0].dtype, node.inputs[0].shape)]


def same_shape_as(dtype: Callable[[Node], int]) -> Outputs:
    return lambda node: [Tensor("", dtype(node), node.inputs[0].shape)]


def require_equal(what: str, given: int | None, wanted: int | None) -> None:
    if given is not None and wanted is not None and given != wanted:
        raise MisfitError(f"its weights are for {wanted} {what}, not {given}")


def like(op: str, rule: Rule, operands: slice = slice(1), dtype: Callable[[Node], int] | None = None) -> Rule:
    """Make the rule of a fused or quantised operator, which does what `op` does on some of its operands."""

    def twin(node: Node) -> Node:
        inputs = [t if t is ABSENT else Tensor("", TensorProto.FLOAT, t.shape) for t in node.inputs[operands]]
        if node.attributes.get("channels_last"):
            batch, *space, channels = inputs[0].ranked_shape
            inputs[0].shape = (batch, channels, *space)
        return Node(op, inputs, node.outputs[:1], node.attributes, _TWIN_OPSET)

    def outputs(node: Node) -> list[Tensor]:
        result, *_ = rule.outputs(twin(node))
        result.dtype = dtype(node) if dtype else node.inputs[operands][0].dtype
        if node.attributes.get("channels_last"):
            batch, channels, *space = result.ranked_shape
            result.shape = (batch, *space, channels)
        return [result]

    return Rule(lambda node: rule.macs(twin(node)), lambda node: rule.operations(twin(node)), outputs=outputs)


def on_twin(rule: Rule, twin: Callable[[Node], Node]) -> Rule:
    """Make a rule that rewrites each node before it applies another."""
    return Rule(
        macs=lambda node: rule.macs(twin(node)),
        operations=lambda node: rule.operations(twin(node)),
        bytes=lambda node: rule.bytes(twin(node)),
        outputs=lambda node: rule.outputs(twin(node)),
    )


def with_outputs(rule: Rule, outputs: Outputs) -> Rule:
    return replace(rule, outputs=outputs)


def each(operators: str, rule: Rule, domain: str = "") -> dict[str, Rule]:
    return {f"{domain}::{op}" if domain else op: rule for op in operators.split()}
