"""Give a model's inputs the concrete shapes and values that the user asked for."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import onnx

from onnx_eta.errors import InputError
from onnx_eta.features.graph import Tensor

LARGEST_DIMENSION = 2**31 - 1
_MAY_BE_EMPTY = re.compile("past|cache", re.IGNORECASE)  # as it is before a decoder's first token

Dimension = onnx.TensorShapeProto.Dimension


@dataclass(frozen=True)
class Bindings:
    shapes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    dims: Mapping[str, int] = field(default_factory=dict)
    values: Mapping[str, float] = field(default_factory=dict)
    shared: bool = False
    """Meant for many models, so a name that one of them lacks is no mistake."""
    resizable: bool = False
    """Whether a shape may differ from a size that the file fixes. ONNX Runtime would not run that."""

    def __post_init__(self) -> None:
        sizes = {**{name: [size] for name, size in self.dims.items()}, **self.shapes}
        for name, dims in sizes.items():
            least = 0 if _MAY_BE_EMPTY.search(name) else 1
            if not all(least <= dim <= LARGEST_DIMENSION for dim in dims):
                raise InputError(f"The sizes of {name} must be from {least} to {LARGEST_DIMENSION:,}.")


@dataclass
class Bound:
    dims: dict[str, int]
    """The size of each named dimension."""
    inputs: list[Tensor] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    resized: bool = False
    """Whether a size differs from the file's, or an open one from the 1 that exporters trace with."""


def bind_inputs(graph: onnx.GraphProto, bindings: Bindings) -> Bound:
    """An input that has an initializer is a weight, unless the user sets it."""
    weights = {each.name for each in graph.initializer} - bindings.shapes.keys() - bindings.values.keys()
    declared = {info.name: _tensor_type(info.type) for info in graph.input if info.name not in weights}
    if not bindings.shared:
        require_known(bindings, [Interface.of(graph)])
    bound = Bound(dict(bindings.dims))
    for name, given in bindings.shapes.items():
        if name in declared:
            _check_shape(name, given, declared[name], bound, bindings.resizable)
    for name, tensor_type in declared.items():
        shape = tuple(bindings.shapes[name]) if name in bindings.shapes else _shape(name, tensor_type, bound)
        tensor = Tensor(name, tensor_type.elem_type, shape)
        if name in bindings.values:
            _set_value(tensor, bindings.values[name])
        tensor.depends_on = (tensor,) if tensor.value is None else ()
        bound.inputs.append(tensor)
        traced = [dim.dim_value if _is_fixed(dim) else 1 for dim in tensor_type.shape.dim]
        bound.resized |= tensor_type.HasField("shape") and traced != list(tensor.assumed_dims)
    bound.warnings = list(dict.fromkeys(bound.warnings))
    return bound


@dataclass(frozen=True)
class Interface:
    """The names in a model that bindings may use."""

    inputs: set[str]
    weights: set[str]
    """Those of the inputs that have an initializer."""
    dimensions: set[str]

    @classmethod
    def of(cls, graph: onnx.GraphProto) -> "Interface":
        labels = {dim.dim_param for info in graph.input for dim in _tensor_type(info.type).shape.dim}
        return cls(
            {info.name for info in graph.input}, {each.name for each in graph.initializer}, labels - {""}
        )

    @property
    def symbols(self) -> set[str]:
        """The dimensions, and the names within one such as "past + length"."""
        return self.dimensions.union(*(re.findall(r"[^\W\d][\w.]*", label) for label in self.dimensions))


def require_known(bindings: Bindings, interfaces: Sequence[Interface]) -> None:
    """Each name of the bindings must be in one of the models."""
    inputs = {name for each in interfaces for name in each.inputs}
    fed = {name for each in interfaces for name in each.inputs - each.weights}
    labels = {label for each in interfaces for label in each.dimensions}
    symbols = {symbol for each in interfaces for symbol in each.symbols}
    _require_known("--shape or --inputs", "input", bindings.shapes.keys() - inputs, fed)
    _require_known("--value", "input", bindings.values.keys() - inputs, fed)
    _require_known("--dim", "dimension", bindings.dims.keys() - symbols, labels)


def _require_known(flag: str, kind: str, strangers: Iterable[str], known: set[str]) -> None:
    for name in strangers:
        choices = f"Choose from: {', '.join(sorted(known))}." if known else "Leave the flag out."
        raise InputError(f"{flag} names {name!r}, but the model has no such {kind}. {choices}")


def _tensor_type(declared: onnx.TypeProto) -> onnx.TypeProto.Tensor:
    """An optional input is taken to be present."""
    return (declared.optional_type.elem_type if declared.HasField("optional_type") else declared).tensor_type


def _is_fixed(dim: Dimension) -> bool:
    return dim.HasField("dim_value") and dim.dim_value >= 0  # exporters write -1 for "any"


def _size(dim: Dimension, dims: Mapping[str, int]) -> int | None:
    """A label may be a sum of products, such as "past + 2*length"."""
    if _is_fixed(dim) or dim.dim_param in dims:
        return dim.dim_value if _is_fixed(dim) else dims[dim.dim_param]
    if not re.search(r"\w *[-+*]", dim.dim_param):
        return None
    terms = [
        [factor.strip() for factor in term.split("*")]
        for term in dim.dim_param.replace("-", "+-1*").split("+")
    ]
    try:
        size = sum(
            math.prod(dims[factor] if factor in dims else int(factor) for factor in term) for term in terms
        )
    except ValueError:
        return None
    return size if size >= 0 else None


def _check_shape(
    name: str, shape: Sequence[int], declared: onnx.TypeProto.Tensor, bound: Bound, resizable: bool
) -> None:
    """Compare a given shape with the file's, and learn the named dimensions that it settles."""
    if not declared.HasField("shape"):
        return
    sizes = [_size(dim, bound.dims) for dim in declared.shape.dim]
    expected = "x".join(
        (dim.dim_param or "?") if size is None else str(size)
        for dim, size in zip(declared.shape.dim, sizes, strict=True)
    )
    given = "x".join(map(str, shape))
    misfit = f"Input {name!r} has the shape {expected or 'of a scalar'}, which {given} does not fit"
    if len(shape) != len(sizes):
        raise InputError(f"{misfit}: its rank is {len(sizes)}. Give that many sizes.")
    for dim, wanted, size in zip(declared.shape.dim, sizes, shape, strict=True):
        if wanted not in (None, size):
            if not _is_fixed(dim):
                raise InputError(f"{misfit}. Give {dim.dim_param!r} the same size in every flag.")
            if not resizable:
                raise InputError(f"{misfit}. Change only its open dimensions.")
            bound.warnings.append(
                f"The file fixes input {name!r} at {expected}. To run {given}, export it with that shape."
            )
        if dim.dim_param.isidentifier():  # "?" is no name: its uses need not be equal
            bound.dims[dim.dim_param] = size


def _shape(name: str, declared: onnx.TypeProto.Tensor, bound: Bound) -> tuple[int, ...] | None:
    if not declared.elem_type:
        return None  # a sequence or a map
    if not declared.HasField("shape"):
        raise InputError(f"Input {name!r} has no shape in the file. Pass --shape {name}=1x...")
    shape = []
    for axis, dim in enumerate(declared.shape.dim):
        size = _size(dim, bound.dims)
        if size is None:
            label = repr(dim.dim_param) if dim.dim_param else f"{axis} of input {name!r}"
            pattern = "x".join(str(each.dim_value) if _is_fixed(each) else "N" for each in declared.shape.dim)
            flag = f"--dim {dim.dim_param}=N" if dim.dim_param.isidentifier() else f"--shape {name}={pattern}"
            if axis > 0:
                raise InputError(f"Dimension {label} has no size in the file. Pass {flag}.")
            size = 1
            bound.warnings.append(f"Dimension {label} was taken to be 1. Pass {flag} to change it.")
            if dim.dim_param.isidentifier():
                bound.dims[dim.dim_param] = size
        shape.append(size)
    return tuple(shape)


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
