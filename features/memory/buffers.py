"""The buffers of one run, each with the kernels between which it is needed."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from math import prod

from onnx import TensorProto

from onnx_eta.columns import names
from onnx_eta.features.graph.ir import ABSENT, Node, Tensor
from onnx_eta.features.operators.attention import attending_heads, has_untiled_softmax
from onnx_eta.features.operators.products import INT8_ARITHMETIC

_VIEWS = {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Dropout"}
# The operand that each may write its result over, if nothing else needs that.
_IN_PLACE = {
    **dict.fromkeys(names("Relu LeakyRelu Elu Selu Clip Sigmoid HardSigmoid Tanh Softplus Gelu"), 0),
    **dict.fromkeys(["Cast", "ScatterND", "ScatterElements"], 0),
    "com.microsoft.nchwc::Conv": 3,
}
_FLOAT_BYTES, _FLOATS_IN_A_PAGE = 4, 1024


@dataclass
class Buffer:
    name: str  # of the first tensor in it
    bytes: int
    first: int  # the place of the kernel that first writes it
    last: int  # and of the one that last reads it
    shape: tuple[int, ...] | None = None  # None for a kernel's scratch space
    is_output: bool = False


def buffers_of(nodes: Sequence[Node], in_inputs: Collection[str] = ()) -> list[Buffer]:
    """List a run's buffers. The outputs `in_inputs` go into the caller's own, as a shared cache does."""
    last_read = {tensor: place for place, node in enumerate(nodes) for tensor in node.inputs}
    buffers, holding = list[Buffer](), dict[Tensor, Buffer]()
    for place, node in enumerate(nodes):
        for tensor in (each for each in node.outputs if each.name not in in_inputs):
            last = len(nodes) if tensor.pinned else max(last_read.get(tensor, 0), place)
            size, is_first = round(tensor.assumed_bytes), tensor is node.output and not tensor.pinned
            taken = holding.get(node.operand(_IN_PLACE.get(node.op, 0))) if is_first else None
            if is_first and node.op in _VIEWS:
                if not taken:
                    continue  # of an input or a weight
            elif not (taken and node.op in _IN_PLACE and (taken.last, taken.bytes) == (place, size)):
                taken = Buffer(tensor.name, size, place, last, tensor.assumed_shape, tensor.pinned)
                buffers.append(taken)
            taken.last, holding[tensor] = max(taken.last, last), taken
        if scratch := _scratch_bytes(node):
            buffers.append(Buffer(f"scratch space of {node.name}", scratch, place, place))
    return [each for each in buffers if each.bytes]


def live_at_the_peak(buffers: Sequence[Buffer]) -> list[Buffer]:
    """List the buffers that are in use when they take the most memory, the largest first."""
    changes = [0] * (max((each.last for each in buffers), default=0) + 2)
    for each in buffers:
        changes[each.first] += each.bytes
        changes[each.last + 1] -= each.bytes
    totals = list(accumulate(changes))
    peak = totals.index(max(totals))
    return sorted((each for each in buffers if each.first <= peak <= each.last), key=lambda each: -each.bytes)


def with_reuse(buffers: Sequence[Buffer]) -> list[Buffer]:
    """Join buffers as ONNX Runtime's planner does, which keeps one for a later tensor of the same shape."""
    kept, by_shape = list[Buffer](), defaultdict[object, list[Buffer]](list)
    for buffer in buffers:
        alike = by_shape[buffer.shape, buffer.bytes] if buffer.shape and not buffer.is_output else []
        if free := [each for each in alike if each.last < buffer.first]:
            max(free, key=lambda each: each.last).last = buffer.last
        else:
            kept.append(replace(buffer))
            alike.append(kept[-1])
    return kept


def _scratch_bytes(node: Node) -> int:
    """Return a kernel's scratch space, if that can be as large as its result."""
    op, given = node.op.rpartition("::")[2], node.attributes
    first, second, result = (each.assumed_shape for each in (node.operand(0), node.operand(1), node.output))
    if op == "MatMulBnb4" or (op == "MatMulNBits" and _has_no_packed_kernel(node)):
        return _FLOAT_BYTES * int(given["K"] * given["N"])
    if (
        op == "GroupQueryAttention"
        and node.operand(6).value is not None
        and node.inputs[0].static_shape_or_none
    ):
        copies = 2 if given.get("do_rotary") else 1  # sorted by heads, and then rotated
        return copies * node.inputs[0].bytes + _score_bytes(node)
    if op in ("DynamicQuantizeMatMul", "MatMulNBits"):
        return prod(first)
    if op == "ConvTranspose":
        return _FLOAT_BYTES * prod(second[1:]) * prod(first[2:])
    if op == "ConvInteger" and prod(second[2:]) > 1:
        return prod(second[1:]) * prod(result[2:])
    if op in ("LSTM", "GRU", "DynamicQuantizeLSTM"):
        return _FLOAT_BYTES * prod(first[:2]) * 4 * int(given.get("hidden_size", 0))
    if op in ("Attention", "QAttention", "MultiHeadAttention") and len(first) == 3:
        keys = second[-2] if op == "MultiHeadAttention" and len(second) > 2 else first[1]
        scores = prod(first[:2]) * int(given.get("num_heads", 1)) * keys
        return _FLOAT_BYTES * (scores + 3 * prod(result))
    return 0


def _has_no_packed_kernel(node: Node) -> bool:
    """Say whether a MatMulNBits makes floats of its whole weight in each run."""
    given, zero_points, groups = node.attributes, node.operand(3), node.operand(4)
    if groups is not ABSENT or (zero_points is not ABSENT and zero_points.dtype != TensorProto.UINT8):
        return True
    return bool(given.get("bits", 4) != 4 and given.get("accuracy_level") != INT8_ARITHMETIC)


def _score_bytes(node: Node) -> int:
    """Count the scores that are kept. A row is as long as the cache, but only filled pages take memory."""
    given, gives_scores = node.attributes, len(node.outputs) > 3
    is_untiled = has_untiled_softmax(given, node.operand(11) is not ABSENT) or gives_scores
    if not is_untiled and node.inputs[0].dtype == TensorProto.FLOAT:
        return 0
    heads, room = attending_heads(node), max(node.operand(3).assumed_shape[2:3], default=0)
    touched = min(max(room, heads.keys), heads.keys + _FLOATS_IN_A_PAGE)
    return _FLOAT_BYTES * heads._replace(keys=touched).scores
