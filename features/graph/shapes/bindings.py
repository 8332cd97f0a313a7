"""Give a model's inputs the concrete shapes and values that the user asked for."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral

import numpy as np
import onnx

from onnx_eta.errors import InputError
from onnx_eta.features.graph.ir import Tensor
from onnx_eta.features.graph.limits import SEQUENCE_ITEMS
from onnx_eta.features.graph.protos import graphs_in, initializers_of
from onnx_eta.features.graph.reading.declared_inputs import MAY_BE_EMPTY, DeclaredInput, least_length
from onnx_eta.features.graph.shapes.hints import DataDependentSizes
from onnx_eta.features.graph.shapes.input_sizes import SizedInput, Sizing, set_batch

LARGEST_DIMENSION = 2**31 - 1

Sizes = dict[str, float | tuple[int, ...]]


@dataclass(frozen=True)
class Bindings:
    """The sizes and values that a model is asked about."""

    shapes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    dims: Mapping[str, int] = field(default_factory=dict)
    values: Mapping[str, float] = field(default_factory=dict)
    shared: bool = False
    """Whether they are meant for many models, so that a name that one of them lacks is no mistake."""
    resizable: bool = False
    """Whether a shape may differ from a size that the file fixes. ONNX Runtime would not run that."""
    batch: int | None = None
    """Every input's leading dimension."""
    decided: DataDependentSizes = field(default_factory=DataDependentSizes)
    """What a run has shown. A shape or dimension may also state a size that the data decides."""

    def __post_init__(self) -> None:
        if not isinstance(self.batch, Integral | None):
            raise InputError(f"The batch can't be {self.batch!r}. Give a whole number, such as 8.")
        for name, size in self.dims.items():
            _require_range(name, [size], 0 if MAY_BE_EMPTY.search(name) else 1)
        for name, shape in self.shapes.items():
            _require_range(name, shape, 0)  # the file tells whether it may be empty
        _require_range("the batch", [] if self.batch is None else [self.batch], 1)

    @property
    def sizes(self) -> Sizes:
        """All that was given, as a result shows it."""
        batch = {} if self.batch is None else {"batch": self.batch}
        shapes = {name: tuple(shape) for name, shape in self.shapes.items()}
        return {**self.dims, **shapes, **self.values, **batch}


def _require_range(name: str, sizes: Sequence[int], least: int) -> None:
    if not all(least <= size <= LARGEST_DIMENSION for size in sizes):
        least = 0 if MAY_BE_EMPTY.search(name) else 1
        raise InputError(f"The sizes of {name} must be from {least} to {LARGEST_DIMENSION:,}.")


@dataclass
class BoundInputs:
    """A model's inputs, with those sizes."""

    dims: dict[str, int]
    """The size of each named dimension that has only one."""
    inputs: list[Tensor] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    resized: bool = False
    """Whether a size differs from the file's, or an open one from the 1 that exporters trace with."""


def bind_inputs(graph: onnx.GraphProto, bindings: Bindings) -> BoundInputs:
    """Make a tensor for each input. One that has an initializer is a weight, unless the user sets it."""
    if not bindings.shared and (bindings.shapes or bindings.dims or bindings.values):
        require_known(bindings, [Interface.of(graph)])
    weights = initializers_of(graph).keys() - bindings.shapes.keys() - bindings.values.keys()
    declared = [DeclaredInput.of(info) for info in graph.input if info.name not in weights]
    sized = {
        each.name: SizedInput.of(each, bindings.shapes.get(each.name)) for each in declared if each.dtype
    }
    sizing, bound = Sizing(list(sized.values()), dict(bindings.dims)), BoundInputs({})
    if bindings.batch:
        is_set, bound.warnings = set_batch(sizing.inputs, bindings.batch, bindings.dims, bindings.values)
        bound.dims = {"batch": bindings.batch} if is_set else {}
    sizing.settle({each.name: least_length(graph, each.name) for each in declared if each.is_sequence})
    for each in sizing.inputs:
        bound.warnings += _about_declared_sizes(each, bindings.resizable)
        traced = [1 if axis.fixed is None else axis.fixed for axis in each.axes]
        bound.resized |= each.declared.axes is not None and traced != each.sizes
    bound.warnings = list(dict.fromkeys([*bound.warnings, *sizing.warnings]))
    bound.dims |= {
        label: size
        for label, size in sizing.dims.items()
        if (label.isidentifier() or label in bindings.dims) and label not in sizing.ambiguous
    }
    for name in (each.name for each in declared):
        tensor = _tensor(sized[name]) if name in sized else Tensor(name)
        if name in bindings.values:
            _set_value(tensor, bindings.values[name])
        for part in (tensor, *(tensor.items or ())):
            part.depends_on = (tensor,) if tensor.value is None else ()
        bound.inputs.append(tensor)
    return bound


@dataclass(frozen=True)
class Interface:
    """The names in a model that bindings may use."""

    inputs: set[str]
    weights: set[str]
    """The inputs that have an initializer."""
    dimensions: set[str]
    symbols: set[str]
    """The dimensions, and the names within one such as "past + length"."""
    results: set[str]
    """The outputs and the inner tensors."""
    result_dimensions: set[str]
    """The dimensions that only those have."""

    @classmethod
    def of(cls, graph: onnx.GraphProto) -> "Interface":
        axes = {axis for info in graph.input for axis in DeclaredInput.of(info).axes or () if axis.label}
        labels = {axis.label for axis in axes}
        symbols = labels.union(*(axis.symbols for axis in axes))
        noted = (info.type.tensor_type.shape.dim for info in (*graph.output, *graph.value_info))
        nodes = (node for each in graphs_in(graph, only_of=("If", "Loop", "Scan")) for node in each.node)
        return cls(
            {info.name for info in graph.input},
            set(initializers_of(graph)),
            labels,
            symbols,
            {name for node in nodes for name in node.output[:]} - {""},
            {dim.dim_param for dims in noted for dim in dims} - symbols - {""},
        )


def require_known(bindings: Bindings, interfaces: Sequence[Interface]) -> None:
    """Raise an error unless each name of the bindings is in one of the models."""
    inputs = {name for each in interfaces for name in each.inputs}
    fed = {name for each in interfaces for name in each.inputs - each.weights}
    labels = {label for each in interfaces for label in each.dimensions}
    symbols = {symbol for each in interfaces for symbol in each.symbols | each.result_dimensions}
    strangers = (bindings.shapes.keys() - inputs).difference(*(each.results for each in interfaces))
    _require_known("--shape or --inputs", "input", strangers, fed)
    _require_known("--value", "input", bindings.values.keys() - inputs, fed)
    _require_known("--dim", "dimension", bindings.dims.keys() - symbols, labels)


def _require_known(flag: str, kind: str, strangers: Iterable[str], known: set[str]) -> None:
    for name in strangers:
        choices = f"Choose from: {', '.join(sorted(known))}." if known else "Leave the flag out."
        raise InputError(f"{flag} names {name!r}, but the model has no such {kind}. {choices}")


def _about_declared_sizes(each: SizedInput, resizable: bool) -> list[str]:
    warnings = []
    if any(axis.fixed not in (None, size) for axis, size in zip(each.axes, each.sizes, strict=True)):
        if not resizable:
            raise InputError(f"{each.misfit}. Change only its open dimensions.")
        warnings.append(
            f"The file fixes input {each.name!r} at {each.declared.pattern}. "
            f"To run {each.pattern}, export it with that shape."
        )
    if any(axis.was_zero for axis in each.axes):
        warnings.append(
            f"The file gives input {each.name!r} a size of 0, which was taken as open. ONNX Runtime holds "
            "the file to that 0, so export it with a named dimension there."
        )
    return warnings


def _tensor(each: SizedInput) -> Tensor:
    if not each.declared.is_sequence:
        return Tensor(each.name, each.declared.dtype, tuple(each.sizes))
    length, *shape = each.sizes
    SEQUENCE_ITEMS.check(length or 0)
    items = tuple(Tensor("", each.declared.dtype, tuple(shape)) for _ in range(length or 0))
    return Tensor(each.name, each.declared.dtype, items=items)


def _set_value(tensor: Tensor, value: float) -> None:
    if (shape := tensor.static_shape_or_none) is None or math.prod(shape) != 1:
        raise InputError(
            f"--value is for inputs with one element, and {tensor.name!r} has more. Use --shape."
        )
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.dtype)
    with np.errstate(all="ignore"):
        tensor.value = np.full(shape, float(value)).astype(dtype)
    if not math.isclose(float(tensor.value.item()), value, rel_tol=1e-3 if dtype.kind == "f" else 0):
        raise InputError(
            f"Input {tensor.name!r} is {dtype}, which can't hold {value}. Pass a value that it can."
        )
