"""Rules that users add."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from onnx_eta.errors import InputError
from onnx_eta.features.graph.ir import ABSENT, Node, Tensor
from onnx_eta.features.operators import RULES
from onnx_eta.features.operators.rule import Rule, nothing, same_shape, shaped

T = TypeVar("T")
OfOperands = Callable[[list[Any], dict[str, Any]], T]

REGISTERED: set[str] = set()
"""The operators whose rules only this process has."""


def register_operator(
    name: str,
    *,
    macs: OfOperands[int] | None = None,
    operations: OfOperands[int] | None = None,
    shapes: OfOperands[Sequence[Sequence[int | None]]] | None = None,
) -> None:
    """Give an operator a cost rule, for the rest of this process.

    Each rule takes the inputs' shapes, with None for one that is left out, and the node's attributes.

    Args:
        name: The operator, as "domain::Op".
        macs, operations: They count its multiply-accumulates and its other arithmetic, 0 by default.
        shapes: It gives each output's shape. By default there is one, like the first input.

    Example:
        >>> onnx_eta.register_operator("com.example::Scale", operations=lambda shapes, _: shapes[0][-1])
    """
    domain, _, op = name.rpartition("::")
    if not op or (not domain and "." in op):
        raise InputError(f"Can't read the operator {name!r}. Write it like 'com.example::MyOp'.")

    def call(function: OfOperands[Any], node: Node, convert: Callable[[Any], T]) -> T:
        inputs = [None if tensor is ABSENT else tensor.static_shape for tensor in node.inputs]
        try:
            return convert(function(inputs, {key: _plain(value) for key, value in node.attributes.items()}))
        except Exception as error:
            message = f"The rule that was registered for {name} failed on {node.name!r}: {error!r}"
            raise InputError(message) from error

    def outputs(node: Node) -> list[Tensor]:
        if not shapes:
            return same_shape(node)
        found = call(shapes, node, lambda given: list(map(tuple, given)))
        return [shaped(node.operand(0), *shape) for shape in found]

    REGISTERED.add(name)
    RULES[op if domain in ("", "ai.onnx") else name] = Rule(
        macs=(lambda node: call(macs, node, int)) if macs else nothing,
        operations=(lambda node: call(operations, node, int)) if operations else nothing,
        outputs=outputs,
    )


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return value.value if isinstance(value, Tensor) else value
