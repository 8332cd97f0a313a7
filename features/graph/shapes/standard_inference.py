"""The shapes and types of a node's outputs, by ONNX's own rule for its operator and version."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from onnx_eta.errors import InputError
from onnx_eta.features.graph.ir import ABSENT, MisfitError, Node, Shape, Tensor

_Operand = tuple[int, Shape | None, bytes | None] | None  # the type, the shape and the value
_SHAPED_SINCE = {"GreaterOrEqual": 16, "LessOrEqual": 16}  # their earlier versions infer only a type


@cache
def schema_of(op: str, version: int) -> onnx.defs.OpSchema | None:
    domain, _, name = op.rpartition("::")
    try:
        return onnx.defs.get_schema(name, version, domain)
    except onnx.defs.SchemaError:
        # ONNX Runtime ran some operators, such as LayerNormalization, before the standard had them.
        return onnx.defs.get_schema(name, domain) if onnx.defs.has(name, domain) else None


def node_proto(
    schema: onnx.defs.OpSchema, inputs: Sequence[str], outputs: Sequence[str], given: Any
) -> onnx.NodeProto:
    """Make a node with those of the `given` attributes that the schema has."""
    proto = helper.make_node(schema.name, inputs, outputs, domain=schema.domain)
    accepted = schema.attributes
    proto.attribute.extend(
        helper.make_attribute(name, value)
        for name, value in given
        if name in accepted and value not in ((), [])
    )
    return proto


def infer_outputs(node: Node) -> list[Tensor]:
    if not schema_of(node.op, node.version) or not all(t.dtype or t is ABSENT for t in node.inputs):
        return []
    attributes = [(name, tuple(v) if isinstance(v, list) else v) for name, v in node.attributes.items()]
    operands = [
        None if t is ABSENT else (t.dtype, t.shape, None if t.value is None else t.value.tobytes())
        for t in node.inputs
    ]
    found = _inferred(node.op, node.version, tuple(attributes), tuple(operands), len(node.outputs))
    return [Tensor("", dtype, shape) for dtype, shape in found]


# Networks repeat their layers, and layers of other sizes still share their attributes and some operands.
_remembered = lru_cache(maxsize=4096)
_node_proto, _type_proto = _remembered(node_proto), _remembered(helper.make_tensor_type_proto)


@_remembered
def _inferred(
    op: str,
    version: int,
    attributes: tuple[tuple[str, Hashable], ...],
    operands: tuple[_Operand, ...],
    output_count: int,
) -> list[tuple[int, Shape | None]]:
    schema = schema_of(op, max(version, _SHAPED_SINCE.get(op, 0)))
    assert schema
    if len(operands) < schema.min_input:
        raise InputError(f"It has a malformed graph: a {op} node lacks an operand. Export the model again.")
    inputs = [f"input {index}" if operand else "" for index, operand in enumerate(operands)]
    outputs = [f"output {index}" for index in range(output_count)]
    types, values = {}, {}
    for name, operand in zip(inputs, operands, strict=True):
        if operand:
            dtype, shape, value = operand
            types[name] = _type_proto(dtype, shape)
            if value is not None:
                array = np.frombuffer(value, helper.tensor_dtype_to_np_dtype(dtype))
                values[name] = numpy_helper.from_array(array.reshape(Tensor("", dtype, shape).static_shape))
    opsets = [helper.make_opsetid(schema.domain, max(version, schema.since_version))]
    found: dict[str, onnx.TypeProto] = {}
    # ONNX Runtime runs some forms that the standard doesn't know. Their shapes stay open.
    with suppress(onnx.checker.ValidationError):
        try:
            proto = _node_proto(schema, tuple(inputs), tuple(outputs), attributes)
            found = onnx.shape_inference.infer_node_outputs(
                schema, proto, types, values, opset_imports=opsets
            )
        except onnx.shape_inference.InferenceError as error:
            raise MisfitError(str(error).rpartition("Error] ")[2].strip().rstrip(".")) from None
    return [_described(found[name].tensor_type) if name in found else (0, None) for name in outputs]


def _described(found: onnx.TypeProto.Tensor) -> tuple[int, Shape | None]:
    shape = tuple([dim.dim_value if dim.HasField("dim_value") else None for dim in found.shape.dim[:]])
    return found.elem_type, shape if found.HasField("shape") else None
