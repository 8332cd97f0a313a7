"""The rewrites for which ONNX Runtime would read large weights, made on their shapes alone.

It folds what is computed from weights, and makes MatMulNBits of a product with dequantised ones.
"""

import math
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import onnx
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from onnx_eta.features.graph.ir import RANDOM_OPERATORS, Tensor, bits_of
from onnx_eta.features.graph.protos import (
    Stored,
    attributes_of,
    constants_of,
    empty_like,
    graphs_in,
    reads_in,
    remove,
    scopes_in,
    without_data,
)
from onnx_eta.features.graph.reading.program import read_program
from onnx_eta.features.graph.shapes.hints import Annotations
from onnx_eta.features.graph.shapes.resolving import Resolver
from onnx_eta.features.per_operator.optimising.stand_ins import WeightThreshold

_NEVER_FOLDED = {"DequantizeLinear", "If", "Loop", "Scan", "SequenceMap", *RANDOM_OPERATORS}
_INSERTED_CAST = "InsertedPrecisionFreeCast_"  # for an operator that has no kernel for float16
_USUAL_BLOCK, _LEAST_BLOCK, _ACCURACY_LEVEL = 32, 16, 4
_BIAS = 5  # its place among the operands of MatMulNBits
_QUANTISED = {f"{sign}INT{bits}" for sign in ("", "U") for bits in (2, 4, 8)}


def fold_before(model: ModelProto, folder: Path, is_large: WeightThreshold) -> None:
    """Fold before ONNX Runtime optimises, so that its fusions find the weights where they would be."""
    in_gemms = {name for graph in graphs_in(model.graph) for name in _in_gemms(graph)}

    def stays(node: NodeProto) -> bool:
        return node.op_type == "Transpose" and node.output[0] in in_gemms

    _fold(model, folder, is_large, stays)
    for graph, stored in scopes_in(model.graph):
        _transpose_quantised(graph, is_large, stored)


def fold_after(optimised: ModelProto, folder: Path, is_large: WeightThreshold, variant: str) -> None:
    """Fold what its rewrites left. It folds its own casts only at the highest level, and no shared one."""
    reads = cache(partial(reads_in, optimised.graph))

    def stays(node: NodeProto) -> bool:
        is_its_own = node.name.startswith(_INSERTED_CAST)
        return is_its_own and (variant != "enable_all" or reads()[node.output[0]] > 1)

    _fold(optimised, folder, is_large, stays)


def _fold(
    model: ModelProto, folder: Path, is_large: WeightThreshold, stays: Callable[[NodeProto], bool]
) -> None:
    for graph, stored in scopes_in(model.graph, partial(constants_of, ir_version=model.ir_version)):
        constant, heavy = {"", *stored}, {name for name, tensor in stored.items() if is_large(tensor)}
        nodes = []
        for node in graph.node if heavy else ():
            is_foldable = not node.domain and node.op_type not in _NEVER_FOLDED
            if is_foldable and constant.issuperset(node.input[:]) and not stays(node):
                nodes.append(node)
                constant.update(node.output)
                heavy.update(() if heavy.isdisjoint(node.input) else filter(None, node.output))
        if names := [name for node in nodes for name in node.output if name in heavy]:
            _store_results(graph, nodes, _resolved(model, folder, nodes, stored, names))


def _resolved(
    model: ModelProto, folder: Path, nodes: list[NodeProto], stored: Stored, names: list[str]
) -> dict[str, Tensor]:
    """Work out the tensors of those `names` that the `nodes` make, where all their sizes can be told."""
    part, read = empty_like(model), {name for node in nodes for name in node.input}
    part.graph.node.extend(nodes)
    part.graph.initializer.extend(stored[name] for name in read if name in stored)
    part.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    graph = Resolver(Annotations({}, resized=False)).resolve(read_program(part, folder), [])
    return {
        name: each
        for name, each in zip(names, graph.outputs, strict=True)
        if each.static_shape_or_none is not None
    }


def _store_results(graph: GraphProto, nodes: list[NodeProto], found: dict[str, Tensor]) -> None:
    whole = (node for node in nodes if all(name in found for name in node.output))
    results = {name: _stored(name, found[name]) for node in whole for name in node.output}
    remove(graph.node, lambda node: any(name in results for name in node.output))
    graph.initializer.extend(results.values())


def _transpose_quantised(graph: GraphProto, is_large: WeightThreshold, stored: Stored) -> None:
    """Store the other way round the weights that are dequantised and then transposed."""
    sources = {
        node.output[0]: node
        for node in graph.node
        if node.op_type == "DequantizeLinear" and all(name in stored for name in node.input)
    }
    bypassed, in_gemms = set(), _in_gemms(graph)
    for node in graph.node if sources else ():
        if node.op_type != "Transpose" or node.input[0] not in sources or node.output[0] in in_gemms:
            continue
        source, order = sources[node.input[0]], attributes_of(node).get("perm")
        (weights, scales), given = (stored[name] for name in source.input[:2]), attributes_of(source)
        if not is_large(weights) or given.get("block_size") or (scales.dims and not order):
            continue
        order, result = order or range(len(weights.dims))[::-1], node.output[0]
        dims = [weights.dims[axis] for axis in order]
        graph.initializer.append(without_data(f"{result} codes", weights.data_type, dims))
        axis = order.index(given.get("axis", 1) % len(order)) if scales.dims else 1
        inputs = [f"{result} codes", *source.input[1:]]
        node.CopyFrom(onnx.helper.make_node(source.op_type, inputs, [result], node.name, axis=axis))
        bypassed.add(source.output[0])
    if bypassed:
        unread = bypassed - reads_in(graph).keys()
        remove(graph.node, lambda node: node.output[0] in unread)


def _in_gemms(graph: GraphProto) -> set[str]:
    """Find the operands of Gemms, which take in a Transpose before anything is folded."""
    return {name for node in graph.node if node.op_type == "Gemm" for name in node.input}


def _stored(name: str, tensor: Tensor) -> TensorProto:
    if tensor.value is None:
        return without_data(name, tensor.dtype, tensor.static_shape)
    return numpy_helper.from_array(tensor.value, name)


def pack_products(optimised: GraphProto, is_large: WeightThreshold) -> None:
    """Pack the products of an optimised graph, in which a bias or an activation may be fused already."""
    for graph, stored in scopes_in(optimised):
        _pack(graph, is_large, stored)


def _pack(graph: GraphProto, is_large: WeightThreshold, stored: Stored) -> None:
    dequantised = {node.output[0]: node for node in graph.node if node.op_type == "DequantizeLinear"}
    if not (sources := {k: v for k, v in dequantised.items() if _is_packable(v, is_large, stored)}):
        return
    reads = reads_in(graph)
    only_user = {name: node for node in graph.node for name in node.input if reads[name] == 1}
    replacements: dict[str, list[NodeProto]] = {}
    for name, source in sources.items():
        product, width = only_user.get(name), stored[source.input[0]].dims[1]
        if not product or not _is_plain(product, name, width, stored) or product.input[0] in dequantised:
            continue
        after = only_user.get(product.output[0])
        if after and after.op_type == "QuantizeLinear":
            continue
        packed, biases = _packed(product, source, graph, stored), product.input[2:]
        replacements |= {name: [], product.output[0]: [packed]}
        if product.op_type == "FusedGemm":
            packed.output[0] += " before its activation"
            replacements[product.output[0]].append(_activation(product, packed.output[0]))
        elif after and after.op_type == "Add" and not biases:
            biases = [each for each in after.input if _is_bias(each, width, stored)]
            if biases:
                packed.output[0], replacements[after.output[0]] = after.output[0], []
        if biases:
            packed.input.extend([""] * (_BIAS - len(packed.input)) + biases)
    nodes = [each for node in graph.node for each in replacements.get(node.output[0], [node])]
    graph.ClearField("node")
    graph.node.extend(nodes)


def _is_packable(source: NodeProto, is_large: WeightThreshold, stored: Stored) -> bool:
    if not all(name in stored for name in source.input if name):
        return False
    (weights, scales), given = (stored[name] for name in source.input[:2]), attributes_of(source)
    if len(weights.dims) != 2 or not is_large(weights) or _type_name(weights) not in _QUANTISED:
        return False
    axis: int = given.get("axis", 1)
    if block_size := int(given.get("block_size", 0)):
        return axis == 0 and block_size >= _LEAST_BLOCK and block_size.bit_count() == 1
    return not scales.dims or (axis == 1 and scales.dims == weights.dims[1:])


def _is_plain(product: NodeProto, weights: str, width: int, stored: Stored) -> bool:
    if product.op_type not in ("MatMul", "Gemm", "FusedGemm") or product.input[1] != weights:
        return False
    given, plain = attributes_of(product), {"transA": 0, "transB": 0, "alpha": 1, "beta": 1}
    is_plain = all(given.get(name, value) == value for name, value in plain.items())
    return is_plain and all(_is_bias(name, width, stored) for name in product.input[2:])


def _is_bias(name: str, width: int, stored: Stored) -> bool:
    return name in stored and stored[name].dims == [width]


def _packed(product: NodeProto, source: NodeProto, graph: GraphProto, stored: Stored) -> NodeProto:
    weights, scales = (stored[name] for name in source.input[:2])
    (depth, width), bits, name = weights.dims, bits_of(weights.data_type), source.output[0]
    block_size = attributes_of(source).get("block_size") or _USUAL_BLOCK
    blocks = math.ceil(depth / block_size)
    parts = [
        without_data(f"{name} codes", TensorProto.UINT8, [width, blocks, block_size * bits // 8]),
        without_data(f"{name} scales", scales.data_type, [width * blocks]),
    ]
    # Without zero points it takes the middle of the range, which suits a signed type.
    if any(source.input[2:]) or _type_name(weights).startswith("U"):
        parts.append(without_data(f"{name} zeros", TensorProto.UINT8, [width * math.ceil(blocks * bits / 8)]))
    graph.initializer.extend(parts)
    how: dict[str, Any] = {"K": depth, "N": width, "bits": bits, "block_size": block_size}
    how |= {"accuracy_level": _ACCURACY_LEVEL, "weight_prepacked": 0}
    inputs = [product.input[0], *(each.name for each in parts)]
    return helper.make_node(
        "MatMulNBits", inputs, product.output, product.name, domain="com.microsoft", **how
    )


def _activation(product: NodeProto, operand: str) -> NodeProto:
    """Make a node of the activation that a FusedGemm took in."""
    given, prefix = attributes_of(product), "activation_"
    own = {name.removeprefix(prefix): value for name, value in given.items() if name.startswith(prefix)}
    return helper.make_node(given["activation"].decode(), [operand], product.output, **own)


def _type_name(tensor: TensorProto) -> str:
    return str(TensorProto.DataType.Name(tensor.data_type))
