"""Give a model's inputs the concrete shapes and values that the user asked for."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import onnx

from onnx_eta.errors import InputError
from onnx_eta.features.graph import Shape, Tensor

LARGEST_DIMENSION = 2**31 - 1


@dataclass(frozen=True)
class Bindings:
    shapes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    dims: Mapping[str, int] = field(default_factory=dict)
    values: Mapping[str, float] = field(default_factory=dict)
    shared: bool = False
    """Meant for many models, so a name that one of them lacks is no mistake."""

    def __post_init__(self) -> None:
        sizes = {**{name: [size] for name, size in self.dims.items()}, **self.shapes}
        for name, dims in sizes.items():
            if not all(1 <= dim <= LARGEST_DIMENSION for dim in dims):
                raise InputError(f"The sizes of {name} must be from 1 to {LARGEST_DIMENSION:,}.")


def bind_inputs(graph: onnx.GraphProto, bindings: Bindings) -> tuple[list[Tensor], list[str]]:
    """The graph's real inputs, and a warning for each size that had to be assumed."""
    weights = {initializer.name for initializer in graph.initializer}
    declared = {info.name: info.type.tensor_type for info in graph.input if info.name not in weights}
    symbols = {dim.dim_param for tensor in declared.values() for dim in tensor.shape.dim} - {""}
    if not bindings.shared:
        _require_known("--shape or --inputs", "input", bindings.shapes, declared)
        _require_known("--value", "input", bindings.values, declared)
        _require_known("--dim", "dimension", bindings.dims, symbols)

    dims = dict(bindings.dims)
    for name, given in bindings.shapes.items():
        if name in declared:
            _check_shape(name, given, declared[name], dims)

    inputs, warnings = [], []
    for name, tensor_type in declared.items():
        shape: Shape | None
        if name in bindings.shapes:
            shape = tuple(bindings.shapes[name])
        else:
            shape, assumptions = _declared_shape(name, tensor_type, dims)
            warnings += assumptions
        tensor = Tensor(name, tensor_type.elem_type, shape)
        if name in bindings.values:
            _set_value(tensor, bindings.values[name])
        inputs.append(tensor)
    return inputs, warnings


def _require_known(flag: str, kind: str, given: Iterable[str], known: Iterable[str]) -> None:
    for name in set(given) - set(known):
        choices = f"Choose from: {', '.join(sorted(known))}." if known else "Leave the flag out."
        raise InputError(f"{flag} names {name!r}, but the model has no such {kind}. {choices}")


def _is_fixed(dim: onnx.TensorShapeProto.Dimension) -> bool:
    return dim.dim_value > 0  # exporters write 0 and -1 for "any"


def _check_shape(
    name: str, shape: Sequence[int], declared: onnx.TypeProto.Tensor, dims: dict[str, int]
) -> None:
    """Compare a given shape with the file's, and learn the named dimensions that it settles."""
    if not declared.HasField("shape"):
        return
    expected = [
        dim.dim_value if _is_fixed(dim) else dims.get(dim.dim_param, dim.dim_param or "?")
        for dim in declared.shape.dim
    ]
    if len(shape) != len(expected) or any(
        isinstance(wanted, int) and wanted != given for wanted, given in zip(expected, shape, strict=True)
    ):
        raise InputError(
            f"Input {name!r} has the shape {'x'.join(map(str, expected))}, which "
            f"{'x'.join(map(str, shape))} does not fit. Change only its open dimensions."
        )
    for dim, size in zip(declared.shape.dim, shape, strict=True):
        if dim.dim_param.isidentifier():  # "?" is no name: its uses need not be equal
            dims[dim.dim_param] = size


def _declared_shape(
    name: str, declared: onnx.TypeProto.Tensor, dims: Mapping[str, int]
) -> tuple[tuple[int, ...] | None, list[str]]:
    if not declared.elem_type:
        return None, []  # a sequence or a map
    if not declared.HasField("shape"):
        raise InputError(f"Input {name!r} has no shape in the file. Pass --shape {name}=1x...")
    shape, warnings = [], []
    for axis, dim in enumerate(declared.shape.dim):
        size = dim.dim_value if _is_fixed(dim) else dims.get(dim.dim_param)
        if size is None:
            label = repr(dim.dim_param) if dim.dim_param else f"{axis} of input {name!r}"
            pattern = "x".join(str(each.dim_value) if _is_fixed(each) else "N" for each in declared.shape.dim)
            flag = f"--dim {dim.dim_param}=N" if dim.dim_param.isidentifier() else f"--shape {name}={pattern}"
            if axis > 0:
                raise InputError(f"Dimension {label} has no size in the file. Pass {flag}.")
            warnings.append(f"Dimension {label} was taken to be 1. Pass {flag} to change it.")
        shape.append(size or 1)
    return tuple(shape), warnings


def _set_value(tensor: Tensor, value: float) -> None:
    if tensor.dims is None or math.prod(tensor.dims) != 1:
        raise InputError(
            f"--value is for inputs with one element, and {tensor.name!r} has more. Use --shape."
        )
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.dtype)
    with np.errstate(all="ignore"):
        tensor.value = np.full(tensor.dims, float(value)).astype(dtype)
    if not math.isclose(float(tensor.value.item()), value, rel_tol=1e-3 if dtype.kind == "f" else 0):
        raise InputError(
            f"Input {tensor.name!r} is {dtype}, which can't hold {value}. Pass a value that it can."
        )
