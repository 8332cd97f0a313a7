"""The bodies, output shapes and trip counts of If, Loop and Scan."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import onnx
from onnx import TensorProto

from onnx_eta.features.graph import ABSENT, Graph, Tensor

ResolveBody = Callable[[onnx.GraphProto, Sequence[Tensor]], Graph]
Resolved = tuple[list[Graph], list[Tensor], int | None]


def _if(attributes: Mapping[str, Any], _: Sequence[Tensor], resolve: ResolveBody) -> Resolved:
    branches = [resolve(attributes[name], []) for name in ("then_branch", "else_branch")]
    return branches, list(map(_either, branches[0].outputs, branches[1].outputs)), 1


def _loop(attributes: Mapping[str, Any], inputs: Sequence[Tensor], resolve: ResolveBody) -> Resolved:
    limit, condition, *carried = inputs
    going = Tensor("", TensorProto.BOOL, (), value=condition.value)
    body = resolve(attributes["body"], [Tensor("", TensorProto.INT64, ()), going, *map(_like, carried)])
    still_going, *results = body.outputs
    runs_to_limit = condition is ABSENT or all(
        t.value is not None and t.value.all() for t in (going, still_going)
    )
    trips = max(int(limit.value.item()), 0) if runs_to_limit and limit.value is not None else None
    finals = list(map(_either, carried, results))
    stacked = [_stacked(result, trips, 0) for result in results[len(carried) :]]
    # A body whose state changes shape does other work on each trip, so its first can't be multiplied.
    steady = all(final.shape == first.shape for final, first in zip(finals, carried, strict=True))
    return [body], finals + stacked, trips if steady else None


def _scan(attributes: Mapping[str, Any], inputs: Sequence[Tensor], resolve: ResolveBody) -> Resolved:
    n_carried = len(inputs) - attributes["num_scan_inputs"]
    arguments, trips = list(map(_like, inputs)), None
    for index, scanned in enumerate(arguments[n_carried:]):
        if scanned.shape:
            dims = list(scanned.shape)
            trips = dims.pop(_axis(attributes, "scan_input_axes", index))
            scanned.shape = tuple(dims)
    body = resolve(attributes["body"], arguments)
    stacked = [
        _stacked(result, trips, _axis(attributes, "scan_output_axes", index))
        for index, result in enumerate(body.outputs[n_carried:])
    ]
    return [body], [*map(_like, inputs[:n_carried]), *stacked], trips


def _axis(attributes: Mapping[str, Any], name: str, index: int) -> int:
    return int(attributes[name][index]) if name in attributes else 0


def _like(tensor: Tensor) -> Tensor:
    return Tensor("", tensor.dtype, tensor.shape)


def _either(one: Tensor, other: Tensor) -> Tensor:
    """What is known of a tensor that may be either of two."""
    if one.shape is None or other.shape is None or len(one.shape) != len(other.shape):
        return Tensor("", one.dtype)
    return Tensor(
        "", one.dtype, tuple(a if a == b else None for a, b in zip(one.shape, other.shape, strict=True))
    )


def _stacked(each: Tensor, count: int | None, axis: int) -> Tensor:
    if each.shape is None:
        return Tensor("", each.dtype)
    axis %= len(each.shape) + 1
    return Tensor("", each.dtype, (*each.shape[:axis], count, *each.shape[axis:]))


OPERATORS = {"If": _if, "Loop": _loop, "Scan": _scan}
