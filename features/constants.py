"""Read and compute the small tensors that shapes depend on. Weights are never read."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from onnx_eta.features.graph import Tensor

# Shapes and indices are integers. The only floats that steer a shape are scales and range limits.
_LARGEST_INTEGER_TENSOR = 4096
_LARGEST_FLOAT_TENSOR = 8
_INTEGERS = {TensorProto.INT64, TensorProto.INT32, TensorProto.BOOL}


def _is_small(tensor: Tensor) -> bool:
    limit = _LARGEST_INTEGER_TENSOR if tensor.dtype in _INTEGERS else _LARGEST_FLOAT_TENSOR
    return tensor.dims is not None and math.prod(tensor.dims) <= limit and tensor.dtype != TensorProto.STRING


def read_constant(name: str, proto: TensorProto, folder: Path) -> Tensor:
    tensor = Tensor(name, proto.data_type, tuple(proto.dims), constant=True)
    if _is_small(tensor):
        # External data may be absent, or outside the model's folder. Then its shape will do.
        with suppress(OSError, ValueError, onnx.checker.ValidationError):
            tensor.value = numpy_helper.to_array(proto, base_dir=str(folder))
    return tensor


def read_constant_node(node: onnx.NodeProto, folder: Path) -> Tensor:
    value = onnx.helper.get_attribute_value(node.attribute[0])
    if isinstance(value, onnx.SparseTensorProto):
        return Tensor(node.output[0], value.values.data_type, tuple(value.dims), constant=True)
    if not isinstance(value, TensorProto):
        kind = node.attribute[0].name.removeprefix("value_").removesuffix("s")
        value = numpy_helper.from_array(
            np.array(value, {"int": np.int64, "float": np.float32}.get(kind, object))
        )
    return read_constant(node.output[0], value, folder)


def compute_values(
    node: onnx.NodeProto, inputs: Sequence[Tensor], outputs: Sequence[Tensor], opsets: Mapping[str, int]
) -> None:
    """Fill in the outputs' values, where they are small and follow from what is known."""
    if node.op_type in ("Shape", "Size"):
        _measure(node, inputs[0], outputs[0])
        return
    feeds = {name: tensor.value for name, tensor in zip(node.input, inputs, strict=True) if name}
    # The size of NonZero's result is known only by computing it, and its small input bounds it.
    bounded = node.op_type == "NonZero" or all(map(_is_small, outputs))
    if not bounded or any(value is None for value in feeds.values()):
        return

    from onnx.reference import ReferenceEvaluator

    graph = onnx.helper.make_graph([node], "fold", [], [])
    try:
        with np.errstate(all="ignore"):
            values = ReferenceEvaluator(graph, opsets=dict(opsets)).run([t.name for t in outputs], feeds)
    except Exception:  # the reference lacks some operators and old forms; their values stay unknown
        return
    for tensor, value in zip(outputs, values, strict=True):
        tensor.value = np.asarray(value, onnx.helper.tensor_dtype_to_np_dtype(tensor.dtype))
        tensor.shape = tensor.value.shape


def _measure(node: onnx.NodeProto, measured: Tensor, result: Tensor) -> None:
    if measured.dims is not None:
        bounds = {attribute.name: attribute.i for attribute in node.attribute}
        dims = np.array(measured.dims[bounds.get("start") : bounds.get("end")], np.int64)
        result.value = dims if node.op_type == "Shape" else np.asarray(dims.prod())
        result.constant = True
