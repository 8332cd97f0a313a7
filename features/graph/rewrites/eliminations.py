"""Remove the nodes that change nothing, that repeat another, or that undo each other."""

from collections.abc import Hashable

from onnx_eta.features.graph.ir import RANDOM_OPERATORS, Graph, Node, Tensor

_NEUTRAL_OPERAND = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1}
# ONNX Runtime compares constants by value only up to this size. Larger ones, the weights, are
# told apart by name, so parallel layers stay apart even when their weights are equal.
_LARGEST_SHARED_CONSTANT = 8


def drop(graph: Graph, node: Node) -> bool:
    source = node.inputs[0]
    is_private = source.producer and source.made_by(source.producer.op)
    if node.op == "Identity" and node.output.pinned and is_private:
        node.output.pinned, source.pinned = False, True
    return not any(mask.consumers for mask in node.outputs[1:]) and node.replace_all_uses_with(source)


def drop_if_type_is_kept(graph: Graph, node: Node) -> bool:
    return node.inputs[0].dtype == node.output.dtype and drop(graph, node)


def drop_if_shape_is_kept(graph: Graph, node: Node) -> bool:
    shape = node.output.static_shape_or_none
    return shape is not None and node.inputs[0].static_shape_or_none == shape and drop(graph, node)


def drop_neutral_arithmetic(graph: Graph, node: Node) -> bool:
    left, right = node.inputs
    orders = [(left, right), (right, left)] if node.op in ("Add", "Mul") else [(left, right)]
    for kept, other in orders:
        if other.scalar == _NEUTRAL_OPERAND[node.op] and kept.shape == node.output.shape:
            return node.replace_all_uses_with(kept)
    return False


def drop_relu_before_clip(graph: Graph, node: Node) -> bool:
    relu = node.inputs[0].made_by("Relu")
    return relu is not None and relu.replace_all_uses_with(relu.inputs[0])


def drop_not_before_where(graph: Graph, node: Node) -> bool:
    condition, if_true, if_false = node.inputs
    negation = condition.producer
    if not negation or negation.op != "Not" or any(user.op != "Where" for user in condition.consumers):
        return False
    node.replace_op("Where", [negation.inputs[0], if_false, if_true])
    return True


def eliminate_common_subexpressions(graph: Graph) -> None:
    seen: dict[Hashable, Node] = {}
    for node in graph.nodes:
        if node.removed or node.passes or node.op in RANDOM_OPERATORS:
            continue
        attributes = repr(sorted(node.attributes.items()))
        first = seen.setdefault((node.op, len(node.outputs), attributes, *map(_identity, node.inputs)), node)
        if first is not node:
            node.replace_all_uses_with(*first.outputs)


def _identity(tensor: Tensor) -> Hashable:
    if tensor.constant and tensor.value is not None and tensor.value.size <= _LARGEST_SHARED_CONSTANT:
        return tensor.dtype, tensor.shape, tensor.value.tobytes()
    return tensor


def give_each_user_a_dequantizer(graph: Graph) -> None:
    """Give each user its own DequantizeLinear, to be fused with it at a later level."""
    for node in graph.nodes:
        if node.op == "DequantizeLinear":
            shared = node.output
            uses = [
                (user, i) for user in shared.consumers for i, used in enumerate(user.inputs) if used is shared
            ]
            for user, index in uses[0 if shared.pinned else 1 :]:
                own = graph.add(Node(node.op, node.inputs, [shared.copy()], node.attributes)).output
                user.set_inputs([*user.inputs[:index], own, *user.inputs[index + 1 :]])


def _permutation(node: Node) -> list[int]:
    return list(node.attributes.get("perm", reversed(range(len(node.output.assumed_shape)))))


def merge_transposes(graph: Graph, node: Node) -> bool:
    first = node.inputs[0].producer
    if not first or first.op != "Transpose" or node.output.shape is None:
        return False
    merged = [_permutation(first)[axis] for axis in _permutation(node)]
    node.replace_op("Transpose", first.inputs, perm=merged)
    if merged == sorted(merged):
        node.replace_op("Identity", node.inputs)
    return True


def sink_through_unbind(graph: Graph, node: Node) -> bool:
    """Move a Transpose below a Split and its Squeezes, where it can merge with another.

    Attention transposes q, k and v as one, unbinds them, and transposes k again.
    """
    squeeze = node.inputs[0].made_by("Squeeze")
    split = squeeze and squeeze.inputs[0].made_by("Split")
    first = split and split.inputs[0].made_by("Transpose")
    if not split or not first:
        return False
    whole = _permutation(first)
    for part in split.outputs:
        users = [(user.op, len(user.output.assumed_shape)) for user in part.consumers]
        if users != [("Squeeze", len(whole) - 1)]:
            return False
    unbound = whole.pop(split.attributes.get("axis", 0))
    first.replace_all_uses_with(first.inputs[0])
    for part in split.outputs:
        (user,) = part.consumers
        # Only the number of elements in `squeezed` is ever read, so its axes need not be put in order.
        squeezed = graph.derive("Squeeze", user.inputs, user.output.shape)
        user.replace_op("Transpose", [squeezed], perm=[axis - (axis > unbound) for axis in whole])
    return True
