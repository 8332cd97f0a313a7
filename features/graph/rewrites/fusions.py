"""Fuse nodes as ONNX Runtime's `basic` level does, and take apart those that it expands."""

import math
from collections import Counter
from math import prod

from onnx import TensorProto

from onnx_eta.features.graph.ir import ABSENT, Graph, Node, Tensor


def fold_into_conv(graph: Graph, node: Node) -> bool:
    """Make a BatchNormalization, or a Mul or Add by constants, part of the weights and the bias."""
    conv = node.inputs[0].made_by("Conv")
    if not conv or len(node.outputs) > 1 or not all(t.constant for t in (*conv.inputs[1:], *node.inputs[1:])):
        return False
    if node.op != "BatchNormalization" and not _is_per_channel(node, conv.inputs[1]):
        return False
    node.replace_op("Conv", conv.inputs, **conv.attributes)
    return True


def _is_per_channel(node: Node, weights: Tensor) -> bool:
    operand = node.inputs[1].static_shape_or_none
    channels, _, *kernel = weights.assumed_shape
    per_channel = (channels, *(1 for _ in kernel))
    return operand in (per_channel, (1, *per_channel)) or (node.op == "Mul" and operand == ())


def fold_padding(graph: Graph, node: Node) -> bool:
    """Make zeros around the spatial axes the node's own `pads`."""
    pad = node.inputs[0].made_by("Pad")
    if not pad or node.attributes.get("auto_pad", b"NOTSET") != b"NOTSET":
        return False
    amounts = pad.attributes.get("pads", pad.operand(1).value)
    filler = pad.attributes.get("value", pad.operand(2).scalar)
    if amounts is None or filler or pad.attributes.get("mode", b"constant") != b"constant":
        return False
    rank = len(amounts) // 2
    if min(amounts) < 0 or any((*amounts[:2], *amounts[rank : rank + 2])):
        return False
    return pad.replace_all_uses_with(pad.inputs[0])


def _split_off(node: Node | None, value: float) -> Tensor | None:
    """Return the other operand of a node that has `value` for one."""
    for operand in node.inputs if node else []:
        if node and operand.scalar is not None and math.isclose(operand.scalar, value, rel_tol=1e-3):
            return node.other_operand(operand)
    return None


def _gelu_argument(factor: Tensor) -> Tensor | None:
    """Return the x of `1 + erf(x / sqrt(2))`."""
    error_function = _split_off(factor.made_by("Add"), 1)
    erf = error_function and error_function.made_by("Erf")
    return _split_off(erf.inputs[0].made_by("Div"), math.sqrt(2)) if erf else None


def fuse_gelu(graph: Graph, node: Node) -> bool:
    """Fuse `x * (1 + erf(x / sqrt(2)))`, halved afterwards or with x halved before."""
    halved = _split_off(node, 0.5)
    product = halved.made_by("Mul") if halved else node
    for factor in product.inputs if product else []:
        if product and (x := _gelu_argument(factor)):
            other = product.other_operand(factor)
            if x is (other if halved else _split_off(other.made_by("Mul"), 0.5)):
                node.replace_op("Gelu", [x])
                return True
    return False


def _chain(tensor: Tensor, *ops: str) -> Tensor | None:
    """Follow first inputs back through `ops`, to the tensor that starts the chain."""
    for op in ops:
        if not tensor.producer or tensor.producer.op != op:
            return None
        tensor = tensor.producer.inputs[0]
    return tensor


def _normalised(quotient: Tensor) -> Tensor | None:
    """Return the x of `(x - mean(x)) / sqrt(mean((x - mean(x)) ** 2) + epsilon)`."""
    division = quotient.made_by("Div")
    if not division:
        return None
    centred, deviation = division.inputs
    subtraction = centred.producer
    if not subtraction or subtraction.op != "Sub":
        return None
    x, mean = subtraction.inputs
    is_centred = _chain(mean, "ReduceMean") is x
    is_scaled = _chain(deviation, "Sqrt", "Add", "ReduceMean", "Pow") is centred
    is_over_last_axes = mean.assumed_shape[-1:] == (1,)
    return x if is_centred and is_scaled and is_over_last_axes else None


def fuse_layer_normalization(graph: Graph, node: Node) -> bool:
    for scaled in node.inputs:
        scaling = scaled.made_by("Mul")
        for quotient in scaling.inputs if scaling else []:
            if scaling and (x := _normalised(quotient)):
                scale, bias = scaling.other_operand(quotient), node.other_operand(scaled)
                node.replace_op("LayerNormalization", [x, scale, bias])
                return True
    return False


def expand_hard_swish(graph: Graph, node: Node) -> bool:
    (x,) = node.inputs
    node.replace_op("Mul", [x, graph.derive("HardSigmoid", [x], x.shape)])
    return True


def expand_mish(graph: Graph, node: Node) -> bool:
    (x,) = node.inputs
    node.replace_op("Mul", [x, graph.derive("Tanh", [graph.derive("Softplus", [x], x.shape)], x.shape)])
    return True


def fuse_bias(graph: Graph, node: Node) -> bool:
    """Make a Gemm of a MatMul and an Add, between two Reshapes if the input is no matrix."""
    for product in node.inputs:
        matmul, bias = product.made_by("MatMul"), node.other_operand(product)
        if not matmul or product.dtype not in (TensorProto.FLOAT, TensorProto.FLOAT16):
            continue
        x, weights = matmul.inputs
        left, right, added = (each.static_shape_or_none for each in (x, weights, bias))
        if left is None or right is None or len(right) != 2:
            continue
        rows, (depth, columns) = prod(left[:-1]), right
        if len(left) == 2 and added in ((columns,), (1, columns), (rows, 1), (rows, columns)):
            node.replace_op("Gemm", [x, weights, bias])
            return True
        if added == (columns,) and not _is_attention_projection(x, node):
            matrix = graph.derive("Reshape", [x, _shape_operand(2)], (rows, depth))
            result = graph.derive("Gemm", [matrix, weights, bias], (rows, columns))
            node.replace_op("Reshape", [result, _shape_operand(len(left))])
            return True
    return False


def _shape_operand(rank: int) -> Tensor:
    return Tensor("", TensorProto.INT64, (rank,), constant=True)


def _is_attention_projection(x: Tensor, bias_add: Node) -> bool:
    """Tell whether it is one of BERT-style attention's four projections, which a later level fuses."""
    residuals = [
        user.other_operand(bias_add.output) for user in bias_add.output.consumers if user.op == "Add"
    ]
    return any(
        tensor.producer
        and tensor.producer.op == "LayerNormalization"
        and len(tensor.consumers) == 4
        and Counter(user.op for user in tensor.consumers) == {"MatMul": 3, "Add": 1}
        for tensor in (x, *residuals)
    )


def fuse_transposed_operand(graph: Graph, node: Node) -> bool:
    for index, flag in enumerate(("transA", "transB")):
        transpose = node.inputs[index].made_by("Transpose")
        if transpose and transpose.attributes.get("perm", [1, 0]) == [1, 0]:
            node.attributes[flag] = not node.attributes.get(flag)
            return transpose.replace_all_uses_with(transpose.inputs[0])
    return False


def fuse_sum(graph: Graph, node: Node) -> bool:
    """Make a Sum of two the bias of a Gemm that has none."""
    for product in node.inputs if len(node.inputs) == 2 else []:
        gemm = product.made_by("Gemm")
        if gemm and gemm.operand(2) is ABSENT and product.shape == node.output.shape:
            node.replace_op("Gemm", [*gemm.inputs[:2], node.other_operand(product)], **gemm.attributes)
            return True
    return False
