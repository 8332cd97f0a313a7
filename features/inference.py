"""The types and shapes of one node's outputs, by ONNX's own rules."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache

import onnx
from onnx import TensorProto, helper, numpy_helper

from onnx_eta.features.graph import Shape, Tensor
from onnx_eta.features.standard_forms import STANDARD_FORMS

_STANDARD_FORM_OPSET = 21


def operator_name(node: onnx.NodeProto) -> str:
    return node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}::{node.op_type}"


def tensor_of(name: str, declared: onnx.TypeProto, dims: Mapping[str, int]) -> Tensor:
    """A tensor of the declared type; `dims` gives the sizes of named dimensions."""
    shape: Shape | None = None
    if declared.tensor_type.HasField("shape"):
        shape = tuple(
            dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dims.get(dim.dim_param)
            for dim in declared.tensor_type.shape.dim
        )
    return Tensor(name, declared.tensor_type.elem_type, shape)


def infer_outputs(node: onnx.NodeProto, inputs: Sequence[Tensor], opsets: Mapping[str, int]) -> list[Tensor]:
    """One tensor per named output. Raises `InferenceError` where the inputs contradict each other."""
    op = operator_name(node)
    if "::" in op and op in STANDARD_FORMS:
        return _infer_as_standard(node, inputs)
    named = {name: tensor for name, tensor in zip(node.input, inputs, strict=True) if name}
    domain = op.rpartition("::")[0]
    schema = _schema(node.op_type, opsets.get(domain, 1), domain)
    types: dict[str, onnx.TypeProto] = {}
    if schema and all(tensor.dtype for tensor in named.values()):
        # ONNX Runtime runs some forms that the standard doesn't know. Their shapes stay open.
        with suppress(onnx.checker.ValidationError):
            types = onnx.shape_inference.infer_node_outputs(
                schema,
                node,
                {name: helper.make_tensor_type_proto(t.dtype, t.shape) for name, t in named.items()},
                {name: numpy_helper.from_array(t.value) for name, t in named.items() if t.value is not None},
                opset_imports=[helper.make_opsetid(*opset) for opset in opsets.items()],
            )
    return [tensor_of(name, types.get(name, onnx.TypeProto()), {}) for name in node.output if name]


@cache
def _schema(op_type: str, opset: int, domain: str) -> onnx.defs.OpSchema | None:
    try:
        return onnx.defs.get_schema(op_type, opset, domain)
    except onnx.defs.SchemaError:
        # ONNX Runtime ran some operators, such as LayerNormalization, before the standard had them.
        return onnx.defs.get_schema(op_type, domain) if onnx.defs.has(op_type, domain) else None


def _infer_as_standard(node: onnx.NodeProto, inputs: Sequence[Tensor]) -> list[Tensor]:
    form = STANDARD_FORMS[operator_name(node)]
    operands = inputs[form.operands]
    twin = helper.make_node(form.op, node.input[form.operands], node.output[:1])
    accepted = onnx.defs.get_schema(form.op, _STANDARD_FORM_OPSET).attributes
    twin.attribute.extend(attribute for attribute in node.attribute if attribute.name in accepted)
    as_floats = [Tensor(operand.name, TensorProto.FLOAT, operand.shape) for operand in operands]
    (result,) = infer_outputs(twin, as_floats, {"": _STANDARD_FORM_OPSET})
    result.dtype = operands[0].dtype
    return [result, *(Tensor(name) for name in node.output[1:] if name)]
