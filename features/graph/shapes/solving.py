"""From a size that a user states for an output or an inner tensor, back to the node that makes it.

Rules only run forwards. So each size that the data decides is tried at two values, and the one that moves the
stated size is then searched for.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import islice
from typing import NamedTuple

import onnx

from onnx_eta.errors import InputError
from onnx_eta.features.graph.ir import Graph, Node, Shape, Tensor
from onnx_eta.features.graph.reading.declared_inputs import DeclaredInput
from onnx_eta.features.graph.shapes.bindings import LARGEST_DIMENSION, Bindings, Interface
from onnx_eta.features.graph.shapes.hints import DataDependentSizes, is_scalar
from onnx_eta.features.graph.shapes.resolving import Resolver
from onnx_eta.features.operators import rule_for

_TRIALS = 8, 16  # large enough for a window to fit
_MOST_UNKNOWNS, _MOST_STEPS = 24, 40
_NEAR_ENOUGH = 0.02  # a vocoder's length goes in steps of a frame

Resolve = Callable[[DataDependentSizes], tuple[Resolver, Graph]]
"""Walk the graph, and assume what is still open."""


class Stated(NamedTuple):
    """Sizes that a flag gives to a tensor that is no input."""

    flag: str
    tensor: str
    sizes: Mapping[int, int]
    """The size of each axis that it states."""
    rank: int | None = None


class _Unknown(NamedTuple):
    at: Callable[[int], DataDependentSizes]
    most: int = LARGEST_DIMENSION


def stated_sizes(graph: onnx.GraphProto, bindings: Bindings) -> list[Stated]:
    """List the bindings that are not about an input."""
    if not (bindings.shapes or bindings.dims):
        return []
    interface = Interface.of(graph)
    stated = [
        Stated(f"--shape {name}", name, dict(enumerate(shape)), len(shape))
        for name, shape in bindings.shapes.items()
        if name in interface.results
    ]
    labels = {label: size for label, size in bindings.dims.items() if label in interface.result_dimensions}
    for info in (*graph.output, *graph.value_info) if labels else ():
        for index, axis in enumerate(DeclaredInput.of(info).axes or ()):
            if axis.label in labels:
                stated.append(Stated(f"--dim {axis.label}", info.name, {index: labels.pop(axis.label)}))
    return stated


@dataclass
class Solver:
    resolve: Resolve
    decided: DataDependentSizes
    warnings: list[str] = field(default_factory=list)

    def solve(self, stated: Stated) -> None:
        resolver, graph = self.resolve(self.decided)
        shape = _shape_of(stated.tensor, resolver, graph)
        if shape is None:
            raise InputError(
                f"{stated.flag} is about {stated.tensor!r}, whose shape can't be followed from the inputs. "
                "State the first tensor that `onnx-eta inspect` leaves open."
            )
        if stated.rank not in (None, len(shape)):
            raise InputError(
                f"{stated.flag} has {stated.rank} sizes, and needs {len(shape)}. Give that many."
            )
        # One that happens to equal its assumption is settled too, if it is the assumed size itself.
        if stated.rank and any(each.name == stated.tensor for each, _ in _assumed(resolver)):
            self._settle_directly(stated, resolver)
            return
        for axis, size in stated.sizes.items():
            if size != shape[axis] or size > 1:
                unknowns = islice(_unknowns(resolver), _MOST_UNKNOWNS)
                if self._settle_axis(stated, axis, shape[axis], unknowns):
                    resolver, graph = self.resolve(self.decided)
                    shape = _shape_of(stated.tensor, resolver, graph) or shape

    def _settle_directly(self, stated: Stated, resolver: Resolver) -> None:
        tensor, known = next(each for each in _assumed(resolver) if each[0].name == stated.tensor)
        if tensor.producer and len(stated.sizes) == 1 and _steering_scalars(tensor.producer):
            # Other nodes may use the same length.
            self._settle_axis(stated, 0, None, _unknowns_of(tensor, known))
            return
        for axis, size in stated.sizes.items():
            if known and known[axis] not in (None, size):
                raise _not_decided(stated, axis, known[axis])
            if _is_bounded(tensor) and size > tensor.static_shape[axis]:
                raise _beyond(stated, size, tensor.static_shape[axis])
        self.decided |= DataDependentSizes({stated.tensor: tuple(stated.sizes.values())})

    def _settle_axis(self, stated: Stated, axis: int, now: int | None, unknowns: Iterator[_Unknown]) -> bool:
        """Find the unknown that gives an axis its stated size, and tell whether one was decided."""
        wanted = stated.sizes[axis]
        for unknown in unknowns:
            size_at = cache(partial(self._size_at, stated, axis, unknown))
            low, high = (min(each, unknown.most) for each in _TRIALS)
            low = min(low, high // 2)
            if size_at(low) < size_at(high):
                best = _nearest(size_at, wanted, low, high, unknown.most)
                if best == unknown.most and size_at(best) < wanted:
                    raise _beyond(stated, wanted, size_at(best))
                if abs(size_at(best) - wanted) > _NEAR_ENOUGH * wanted:
                    self.warnings.append(
                        f"The model can't make a size of {wanted:,} for {stated.flag}, so the nearest that "
                        f"it can was taken: {size_at(best):,}."
                    )
                self.decided |= unknown.at(best)
                return True
        if now != wanted:
            raise _not_decided(stated, axis, now)
        return False

    def _size_at(self, stated: Stated, axis: int, unknown: _Unknown, trial: int) -> int:
        shape = _shape_of(stated.tensor, *self.resolve(self.decided | unknown.at(trial)))
        return (shape[axis] or 0) if shape and axis < len(shape) else 0


def _nearest(size_at: Callable[[int], int], wanted: int, low: int, high: int, most: int) -> int:
    """Search by secants. A size nearly always follows its cause in a straight line, so one step finds it."""
    tried = [low, high]
    while len(tried) < _MOST_STEPS and size_at(high) not in (wanted, size_at(low)):
        slope = (size_at(high) - size_at(low)) / (high - low)
        guess = min(max(round(high + (wanted - size_at(high)) / slope), min(wanted, 1)), most)
        if guess in tried:
            break
        tried.append(guess)
        low, high = high, guess
    return min(tried, key=lambda each: abs(size_at(each) - wanted))


def _assumed(resolver: Resolver) -> list[tuple[Tensor, Shape | None]]:
    """List the tensors whose shape was assumed: the last first, and the unbounded before the others."""
    latest_first = reversed(resolver.assumed.items())
    return sorted(latest_first, key=lambda each: _is_bounded(each[0]))


def _is_bounded(tensor: Tensor) -> bool:
    return bool(tensor.producer and rule_for(tensor.producer.op).at_most)


def _unknowns(resolver: Resolver) -> Iterator[_Unknown]:
    for loop in reversed(resolver.open_loops):
        yield _Unknown(partial(_trips, loop))
    for tensor, known in _assumed(resolver):
        yield from _unknowns_of(tensor, known)


def _unknowns_of(tensor: Tensor, known: Shape | None) -> Iterator[_Unknown]:
    if not (node := tensor.producer):
        return
    is_bounded = _is_bounded(tensor)
    for scalar in () if is_bounded else _steering_scalars(node):
        yield _Unknown(partial(_value, scalar.name))
    for axis, size in enumerate(tensor.static_shape):
        if not known or known[axis] is None:
            yield _Unknown(partial(_size, tensor, axis), size if is_bounded else LARGEST_DIMENSION)


def _steering_scalars(node: Node) -> list[Tensor]:
    """Find the earliest single numbers that the node's sizes come from. One may size several nodes."""
    found, pending, seen = [], [*node.inputs], set()
    while pending:
        tensor = pending.pop()
        if tensor in seen or tensor.value is not None or not tensor.producer:
            continue
        seen.add(tensor)
        unknown = [each for each in tensor.producer.inputs if each.value is None and not each.constant]
        follows = len(unknown) == 1 and is_scalar(unknown[0]) and unknown[0].producer
        if tensor.producer.op == "Concat" or (is_scalar(tensor) and follows):
            pending += unknown
        elif is_scalar(tensor):
            found.append(tensor)
    return found


def _trips(loop: str, count: int) -> DataDependentSizes:
    return DataDependentSizes(trips={loop: count})


def _value(name: str, value: int) -> DataDependentSizes:
    return DataDependentSizes(values={name: value})


def _size(tensor: Tensor, axis: int, size: int) -> DataDependentSizes:
    return DataDependentSizes(
        {tensor.name: (*tensor.static_shape[:axis], size, *tensor.static_shape[axis + 1 :])}
    )


def _shape_of(name: str, resolver: Resolver, graph: Graph) -> Shape | None:
    if name in resolver.named:
        return resolver.named[name].shape
    tensors = (output for node in graph.all_nodes() for output in node.outputs)
    return next((each.shape for each in tensors if each.name == name), None)


def _not_decided(stated: Stated, axis: int, size: int | None) -> InputError:
    return InputError(
        f"{stated.flag} can't have a size of {stated.sizes[axis]:,}: the data does not decide axis {axis} of "
        f"{stated.tensor!r}, which {'is open' if size is None else f'is {size:,}'} for these inputs. "
        "Set the inputs' sizes instead, or state another axis."
    )


def _beyond(stated: Stated, wanted: int, most: int) -> InputError:
    return InputError(
        f"{stated.flag} can't have a size of {wanted:,}: no data makes more than {most:,} from these inputs. "
        "Give a smaller one."
    )
