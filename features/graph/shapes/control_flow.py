"""The bodies, output shapes and trip counts of If, Loop, Scan and SequenceMap."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
from onnx import TensorProto

from onnx_eta.features.graph.ir import ABSENT, Graph, Node, Pass, Tensor
from onnx_eta.features.graph.limits import MOST_REVISITED_NODES
from onnx_eta.features.operators.rule import shaped
from onnx_eta.features.operators.sequences import any_of, either, sequence_of, stacked

_NO_LIMIT = 2**31 - 1  # a while loop is written with this limit, or a larger one


class Bodies(Protocol):
    """The resolver, as a node that has subgraphs sees it."""

    @property
    def may_repeat(self) -> bool:
        """Whether there is time left to visit a body again."""

    def decided_trips(self) -> int | None:
        """Return the trip count that was stated or seen, for a loop whose data decides it."""

    def assume(self, assumption: str, *, at_most: bool = False) -> bool:
        """Note an assumption if those are wanted, and tell whether. No data exceeds one that is `at_most`."""

    def resolve(self, attribute: str, arguments: Sequence[Tensor], *, certain: bool) -> Graph:
        """Resolve a subgraph. If it is `certain` to run with these arguments, a misfit is an error."""


def _if(node: Node, bodies: Bodies) -> list[Tensor]:
    bodies.assume("takes its costlier branch", at_most=True)
    branches = [bodies.resolve(name, [], certain=False) for name in ("then_branch", "else_branch")]
    node.passes = [Pass(branch, None) for branch in branches]
    return list(map(either, branches[0].outputs, branches[1].outputs))


def _loop(node: Node, bodies: Bodies) -> list[Tensor]:
    limit, condition, *first = node.inputs
    most = _NO_LIMIT if limit is ABSENT else None if limit.value is None else max(limit.integers[0], 0)
    going = True if condition is ABSENT else _truth(condition)
    starts = bool(going and most)
    body, carried = _any_trip(node, bodies, first, starts)
    goes_on = condition is ABSENT or (going and _truth(body.outputs[0]))
    trips = 0 if going is False or most == 0 else most if goes_on and limit is not ABSENT else None
    trips_are_alike = all(map(_same_sizes, first, carried)) and _is_settled(body)
    is_too_long = goes_on and (most or 0) > MOST_REVISITED_NODES
    is_worth_following = starts and not is_too_long and not (trips and trips_are_alike)
    if is_worth_following and most and (followed := _trip_by_trip(node, bodies, most)):
        return followed
    if trips is None and (trips := bodies.decided_trips()) is None:
        bounded = most is not None and most < _NO_LIMIT
        if bodies.assume(f"runs its most, {most:,} times" if bounded else "runs once", at_most=bounded):
            trips = most if bounded else 1
    node.passes = [Pass(body, trips)]
    finals = [tensor.copy() for tensor in (first if trips == 0 else carried)]
    return finals + [stacked(result, trips, 0) for result in body.outputs[1 + len(first) :]]


def _any_trip(
    node: Node, bodies: Bodies, first: Sequence[Tensor], starts: bool
) -> tuple[Graph, list[Tensor]]:
    """Return the body and the carried tensors, with only what holds on every trip."""
    carried = [tensor.copy() for tensor in first]
    while True:
        if not bodies.may_repeat:
            carried = [Tensor("", tensor.dtype, depends_on=tensor.depends_on) for tensor in carried]
        arguments = [shaped(TensorProto.INT64), _scalar(True), *(tensor.copy() for tensor in carried)]
        body = bodies.resolve("body", arguments, certain=starts)
        widened = list(map(either, carried, body.outputs[1:]))
        pairs = zip(carried, widened, strict=True)
        if all(_same_sizes(a, b) and (a.value is None) == (b.value is None) for a, b in pairs):
            return body, widened
        carried, starts = widened, False


def _trip_by_trip(node: Node, bodies: Bodies, most: int) -> list[Tensor] | None:
    """Follow a loop whose shapes or condition change from trip to trip, if its data doesn't decide them."""
    _, condition, *carried = node.inputs
    trips: list[Graph] = []
    going: bool | None = True
    while going and len(trips) < most:
        if not bodies.may_repeat:
            return None
        arguments = [_scalar(len(trips)), _scalar(True), *(tensor.copy() for tensor in carried)]
        trips.append(bodies.resolve("body", arguments, certain=True))
        carried = trips[-1].outputs[1 : 1 + len(carried)]
        going = True if condition is ABSENT else _truth(trips[-1].outputs[0])
    if going is None and len(trips) < most:
        return None
    node.passes = [Pass(trip, 1) for trip in trips]
    results = zip(*(trip.outputs[1 + len(carried) :] for trip in trips), strict=True)
    return [tensor.copy() for tensor in carried] + [stacked(any_of(each), len(trips), 0) for each in results]


def _scan(node: Node, bodies: Bodies) -> list[Tensor]:
    batched = node.version < 9  # then the lengths come first, and each operand has a batch axis
    inputs = [shaped(t, *t.ranked_shape[1:]) for t in node.inputs[1:]] if batched else node.inputs
    n_carried = len(inputs) - node.attributes["num_scan_inputs"]
    arguments, trips = [Tensor("", t.dtype, t.shape, depends_on=t.depends_on) for t in inputs], None
    for index, scanned in enumerate(arguments[n_carried:]):
        if scanned.shape:
            shape = list(scanned.shape)
            length = shape.pop(_axis(node, "scan_input_axes", index))
            scanned.shape, trips = tuple(shape), length if trips is None else trips
    body = bodies.resolve("body", arguments, certain=bool(trips))
    results = [
        stacked(t, trips, _axis(node, "scan_output_axes", i)) for i, t in enumerate(body.outputs[n_carried:])
    ]
    outputs = [*(Tensor("", t.dtype, t.shape) for t in inputs[:n_carried]), *results]
    if batched:
        lengths, batch = node.inputs[0], node.inputs[1].ranked_shape[0]
        outputs = [stacked(output, batch, 0) for output in outputs]
        trips = None if trips is None or batch is None else trips * batch
        trips = trips if lengths is ABSENT else None if lengths.value is None else sum(lengths.integers)
    node.passes = [Pass(body, trips)]
    return outputs


def _sequence_map(node: Node, bodies: Bodies) -> list[Tensor]:
    items = node.inputs[0].items
    if not items or not bodies.may_repeat:
        arguments = [Tensor("", t.dtype, t.shape) for t in node.inputs]
        body = bodies.resolve("body", arguments, certain=False)
        node.passes = [Pass(body, None if items is None else len(items))]
        return []
    passes: list[Pass] = []
    by_shapes: dict[object, Graph] = {}
    for index in range(len(items)):
        operands = [t if t.items is None else t.items[index] for t in node.inputs]
        if (shapes := tuple(t.shape for t in operands)) not in by_shapes:
            arguments = [Tensor("", t.dtype, t.shape) for t in operands]
            by_shapes[shapes] = bodies.resolve("body", arguments, certain=True)
        passes.append(Pass(by_shapes[shapes], 1))
    node.passes = passes
    results = zip(*(each.graph.outputs for each in passes), strict=True)
    return [sequence_of([item.copy() for item in each]) for each in results]


def _axis(node: Node, name: str, index: int) -> int:
    return int(node.attributes[name][index]) if name in node.attributes else 0


def _truth(tensor: Tensor) -> bool | None:
    return None if tensor.value is None else bool(tensor.value.all())


def _scalar(value: int | bool) -> Tensor:
    return Tensor("", TensorProto.BOOL if value is True else TensorProto.INT64, (), value=np.asarray(value))


def _same_sizes(one: Tensor, other: Tensor) -> bool:
    if one.items is None or other.items is None:
        return one.shape == other.shape and one.items is other.items
    return [item.shape for item in one.items] == [item.shape for item in other.items]


def _is_settled(graph: Graph) -> bool:
    """Tell whether each size, branch and trip count in the graph is known."""
    return all(
        all(output.is_static for output in node.outputs)
        and all(each.runs is not None for each in node.passes)
        for node in graph.all_nodes()
    )


OPERATORS: dict[str, Callable[[Node, Bodies], list[Tensor]]] = {
    "If": _if,
    "Loop": _loop,
    "Scan": _scan,
    "SequenceMap": _sequence_map,
}
