"""Read the small tensors that shapes depend on. Of a weight, only the shape and the type are read."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from onnx_eta.errors import InputError
from onnx_eta.features.graph.ir import Tensor
from onnx_eta.features.graph.protos import external_place, external_tensors

# Shapes and indices are integers. The only floats that steer a shape are scales and range limits.
LARGEST_INTEGER_TENSOR = 4096
_LARGEST_FLOAT_TENSOR = 8
_INDEX_TYPES = {TensorProto.INT64, TensorProto.INT32, TensorProto.BOOL}
_NEVER_WEIGHTS = {TensorProto.INT64, TensorProto.BOOL, TensorProto.STRING}
_UNREADABLE = (OSError, OverflowError, RuntimeError, ValueError)


def is_small(tensor: Tensor) -> bool:
    limit = LARGEST_INTEGER_TENSOR if tensor.dtype in _INDEX_TYPES else _LARGEST_FLOAT_TENSOR
    dims = tensor.static_shape_or_none
    return dims is not None and math.prod(dims) <= limit and tensor.dtype != TensorProto.STRING


def as_weight(tensor: Tensor) -> Tensor:
    tensor.weights = () if tensor.dtype in _NEVER_WEIGHTS else (tensor,)
    return tensor


def read_constant(proto: TensorProto | onnx.SparseTensorProto, folder: Path) -> Tensor:
    stored = proto if isinstance(proto, TensorProto) else proto.values
    tensor = Tensor(stored.name, stored.data_type, tuple(proto.dims[:]), constant=True, stored=True)
    tensor.external = stored.data_location == TensorProto.EXTERNAL and not is_small(tensor)
    if min(tensor.static_shape, default=0) < 0:
        raise InputError(f"The constant {tensor.name!r} has a negative size. Export the model again.")
    if stored is proto and is_small(tensor):
        try:
            if stored.data_location == TensorProto.EXTERNAL:
                _bring_inside(stored, tensor.bytes, folder)
            tensor.value = numpy_helper.to_array(stored)
        except _UNREADABLE:
            tensor.depends_on = (tensor,)  # its data is absent, or outside the model's folder
    return as_weight(tensor)


def read_linked_constants(model: onnx.ModelProto, link: Path) -> None:
    """Read the small external tensors beside a link's target, where the Hugging Face cache has them."""
    beside_target = link.resolve().parent
    for proto in chain(external_tensors(model.graph), *map(external_tensors, model.functions)):
        tensor = Tensor(proto.name, proto.data_type, tuple(proto.dims))
        if is_small(tensor) and min(tensor.static_shape, default=0) >= 0:
            with suppress(*_UNREADABLE):
                _bring_inside(proto, tensor.bytes, link.parent, beside_target)


def constant_of(name: str, attributes: Mapping[str, Any]) -> Tensor:
    """Return the output of a Constant node."""
    ((kind, value),) = attributes.items()
    if not isinstance(value, Tensor):
        array = np.array(value, np.int64 if "int" in kind else np.float32 if "float" in kind else object)
        value = Tensor(
            "", helper.np_dtype_to_tensor_dtype(array.dtype), array.shape, constant=True, stored=True
        )
        value.value = array if is_small(value) else None
        as_weight(value)
    value.name = name
    if value.numel == 1:
        value.weights = ()  # an epsilon or a factor
    return value


def _bring_inside(proto: onnx.TensorProto, size: int, folder: Path, *other_folders: Path) -> None:
    with opened_at(proto, folder, *other_folders) as data:
        content = data.read(size)
    if len(content) < size:
        raise ValueError(f"{data.name} is cut short")
    proto.raw_data, proto.data_location = content, onnx.TensorProto.DEFAULT


@contextmanager
def opened_at(proto: onnx.TensorProto, folder: Path, *other_folders: Path) -> Iterator[BinaryIO]:
    """Open a tensor's external data where it begins. It must lie in `folder`, or in one of the others.

    onnx's own reader refuses every link, and the Hugging Face cache is made of links.
    """
    location, offset = external_place(proto)
    file = (folder / location).resolve()
    is_inside = any(file.is_relative_to(each.resolve()) for each in (folder, *other_folders))
    if not is_inside or not file.is_file():
        raise FileNotFoundError(file)
    with file.open("rb") as data:
        data.seek(offset)
        yield data
