"""Convolutions, matrix products and recurrent layers: the operators that have multiply-accumulates."""

from collections.abc import Hashable
from dataclasses import replace
from math import prod

from onnx import TensorProto

from onnx_eta.features.graph.ir import ABSENT, MisfitError, Node, Tensor
from onnx_eta.features.graph.shapes.standard_inference import infer_outputs
from onnx_eta.features.operators.rule import Rule, require_equal, shaped
from onnx_eta.features.operators.windows import convolved, spread

INT8_ARITHMETIC = 4  # as a MatMulNBits's accuracy level


def _convolved(node: Node) -> list[Tensor]:
    image, weights = node.inputs[:2]
    if image.shape and (filters := weights.static_shape_or_none):
        require_equal("axes", len(image.shape), len(filters))
        require_equal("channels", image.shape[1], filters[1] * node.attributes.get("group", 1))
    outputs = convolved(node)
    if outputs and 0 in (outputs[0].shape or ())[2:]:
        raise MisfitError("its kernel is larger than its input")
    return outputs


def _multiplied(node: Node) -> list[Tensor]:
    if node.op == "Gemm" and len(vector := node.inputs[0].shape or ()) == 1:  # ONNX Runtime takes it as a row
        node = replace(node, inputs=[shaped(node.inputs[0], 1, *vector), *node.inputs[1:]])
    left, right = node.inputs[:2]
    if left.shape and right.shape and len(left.shape) == len(right.shape) == 2:
        depth = left.shape[0 if node.attributes.get("transA") else 1]
        require_equal("features", depth, right.shape[1 if node.attributes.get("transB") else 0])
    return infer_outputs(node)


def _labelled(node: Node) -> tuple[list[dict[Hashable, int]], list[Hashable]]:
    """Return an Einsum's sizes by label, and its result's labels. An ellipsis's are negative numbers."""
    terms, arrow, result = node.attributes["equation"].decode().replace(" ", "").partition("->")
    operands: list[dict[Hashable, int]] = []
    for term, tensor in zip(terms.split(","), node.inputs, strict=True):
        before, _, after = term.partition("...")
        broadcast_axes = range(len(before) + len(after) - len(tensor.static_shape), 0)
        operands.append(dict(zip([*before, *broadcast_axes, *after], tensor.static_shape, strict=True)))
    if not arrow:
        result = "..." + "".join(sorted(each for each in terms if each.isalpha() and terms.count(each) == 1))
    before, dots, after = result.partition("...")
    unnamed = sorted({label for operand in operands for label in operand if isinstance(label, int)})
    return operands, [*before, *(unnamed if dots else ()), *after]


def _summed(node: Node) -> list[Tensor]:
    """Shape an Einsum. For ONNX Runtime, a size of 1 broadcasts under a letter too."""
    outputs = infer_outputs(node)
    if not outputs or not all(tensor.is_static for tensor in node.inputs):
        return outputs
    operands, labels = _labelled(node)
    sizes = {label: size for operand in operands for label, size in operand.items() if size != 1}
    return [shaped(outputs[0], *(sizes.get(label, 1) for label in labels))]


def _einsum_macs(node: Node) -> int:
    """Count pair by pair from the left, as ONNX Runtime goes. A label of one operand is summed out first."""
    operands, labels = _labelled(node)
    kept = set(labels)
    macs, left = 0, operands[0]
    for index, right in enumerate(operands[1:], 2):
        needed = kept.union(*operands[index:]) | (left.keys() & right.keys())
        looped = (left | right).keys() & needed
        both = {label: max(left.get(label, 0), right.get(label, 0)) for label in looped}
        macs += prod(both.values())
        left = {label: both[label] for label in both.keys() & kept.union(*operands[index:])}
    return macs


def _recurred(node: Node) -> list[Tensor]:
    sequence, weights, recurrence = node.inputs[:3]
    # ONNX Runtime's quantised LSTM has its weights transposed.
    axis = 1 if "::" in node.op else 2
    first, second, features = sequence.shape or (None,) * 3
    directions, hidden = weights.ranked_shape[0], recurrence.ranked_shape[axis]
    require_equal("features", features, weights.ranked_shape[axis])
    if node.attributes.get("layout"):
        steps, state = (first, second, directions, hidden), (first, directions, hidden)
    else:
        steps, state = (first, directions, second, hidden), (directions, second, hidden)
    return [shaped(sequence.dtype or TensorProto.FLOAT, *shape) for shape in (steps, state, state)]


def _steps(node: Node) -> int:
    return prod(node.inputs[0].static_shape[:2])


def _state_macs(node: Node, key_width: int) -> int:
    """Count an update and a read of the state at each step, and one more read for a delta rule."""
    updates = 2 if b"delta" in node.attributes.get("update_rule", b"gated_delta") else 1
    return key_width * (updates * node.inputs[2].numel + node.output.numel)


def _delta_outputs(node: Node) -> list[Tensor]:
    """Shape the result and the state. Without an axis for the batch, the requests lie end to end."""
    query, _, value, starts = map(node.operand, range(4))
    (*tokens, query_heads, key_width), (heads, width) = query.static_shape, value.static_shape[-2:]
    batch = tokens[0] if len(tokens) > 1 else 1 if starts is ABSENT else starts.numel - 1
    state = (batch, heads, width, key_width) if node.operand(6) is ABSENT else node.operand(6).ranked_shape
    return [shaped(query, *tokens, max(query_heads, heads), width), shaped(TensorProto.FLOAT, *state)]


def _linear_attention_outputs(node: Node) -> list[Tensor]:
    """Shape ONNX Runtime's form, which unlike the standard's may have more heads for values than queries."""
    query, _, value, past = map(node.operand, range(4))
    asking, heads = node.attributes["q_num_heads"], node.attributes["kv_num_heads"]
    (batch, length, queries), width = query.static_shape, value.static_shape[-1] // heads
    state = (batch, heads, queries // asking, width) if past is ABSENT else past.ranked_shape
    result = shaped(query, batch, length, max(asking, heads) * width)
    return [result, shaped(past.dtype or query.dtype, *state)]


def _attended_steps(node: Node) -> list[Tensor]:
    (steps, batch, _), directions = node.inputs[0].ranked_shape, node.inputs[1].ranked_shape[0]
    state = directions, batch, node.attributes["hidden_size"]
    return [shaped(node.inputs[0], *shape) for shape in ((steps, *state), state, state)]


def _attending_macs(node: Node) -> int:
    """Count one projection of the memory, and in each step its scores and its weighted sum."""
    weights, recurrence = node.inputs[1:3]
    query, keys, scores, memory, _, mixing = map(node.operand, range(8, 14))
    batch, places, depth = memory.static_shape
    each_step = weights.numel + recurrence.numel + query.numel + mixing.numel
    each_step += places * (scores.numel + weights.static_shape[0] * depth)
    return batch * places * keys.numel + _steps(node) * each_step


CONV = Rule(macs=lambda node: node.output.numel * prod(node.inputs[1].static_shape[1:]), outputs=_convolved)
CONV_TRANSPOSE = Rule(
    macs=lambda node: node.inputs[0].numel * prod(node.inputs[1].static_shape[1:]), outputs=spread
)
MATMUL = Rule(macs=lambda node: node.output.numel * node.inputs[0].static_shape[-1], outputs=_multiplied)
GEMM = Rule(macs=lambda node: node.inputs[0].numel * node.output.static_shape[-1], outputs=_multiplied)
EINSUM = Rule(macs=_einsum_macs, outputs=_summed)
RECURRENT = Rule(
    macs=lambda node: _steps(node) * (node.inputs[1].numel + node.inputs[2].numel), outputs=_recurred
)
ATTENDING_LSTM = Rule(macs=_attending_macs, outputs=_attended_steps)
# Hybrid decoders carry a state from token to token, in place of a cache.
GATED_DELTA = Rule(
    macs=lambda node: _state_macs(node, node.inputs[0].static_shape[-1]), outputs=_delta_outputs
)
LINEAR_ATTENTION = Rule(
    macs=lambda node: _state_macs(node, node.inputs[0].static_shape[-1] // node.attributes["q_num_heads"])
)
RUNTIME_LINEAR_ATTENTION = replace(LINEAR_ATTENTION, outputs=_linear_attention_outputs)
