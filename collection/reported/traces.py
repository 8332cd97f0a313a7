"""A model's time, threads and input shapes, from a trace of ONNX Runtime's profiler."""

import math
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import onnx

from onnx_eta.collection.reported.model_files import ModelFiles, open_inputs_of
from onnx_eta.collection.reported.timed_files import TimedFile, TimedFiles, TracedKernel
from onnx_eta.errors import InputError, fault_of_json
from onnx_eta.features.graph.reading.declared_inputs import DeclaredInput
from onnx_eta.features.graph.shapes.bindings import Bindings
from onnx_eta.inference.per_operator.adapting.overheads import SHORT_US, Overheads
from onnx_eta.inference.sequences import group_by

_ENDING = "_kernel_time"
_Operand = tuple[str, tuple[int, ...]]
"""A type as ONNX spells it, and a shape."""


class _Event(NamedTuple):
    start: float
    us: float
    node: str
    op: str
    inputs: list[_Operand]
    outputs: list[_Operand]


def from_trace(path: Path, text: str, events: list[Any], models: ModelFiles) -> TimedFiles:
    """Give a time for each size that the model ran at. The session's first run is its warm-up."""
    try:
        runs = _runs(events, path)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        cause = f"an event lacks {error}" if isinstance(error, KeyError) else fault_of_json(error)
        raise InputError(
            f"{path} is not a trace of ONNX Runtime's profiler ({cause}). Record it again."
        ) from None
    if len(runs) < 2:
        raise InputError(
            f"{path} has no run after the first, which is a warm-up. Run the model ten times or more before "
            "`end_profiling()`."
        )
    file, found = models.of_report(path), TimedFiles()
    graph = models.load(file).graph
    by_shapes = group_by(runs[1:], lambda run: tuple(_input_shapes(graph, run).items()))
    for shapes, alike in by_shapes.items():
        # The median, since the run after the warm-up still allocates.
        times = {"average_ms": round(median(map(_unprofiled_ms, alike)), 6)}
        kernels = {
            each.node: TracedKernel(each.op, each.outputs[0][1] if each.outputs else None, each.us)
            for each in _innermost(alike[-1])
        }
        setting = Bindings(dict(shapes)), _threads(text), "enable_all"
        timed = TimedFile(str(path), file.name, file, *setting, times, traced=[*kernels.values()])
        is_blurred = 1e3 * times["average_ms"] < SHORT_US * len(_innermost(alike[-1]))  # by the profiler
        found.runs.append(timed._replace(quality="unstable") if is_blurred else timed)
    return found


def _runs(events: list[Any], path: Path) -> list[list[_Event]]:
    traced = [each for each in events if each.get("cat") == "Node" and each["name"].endswith(_ENDING)]
    for provider in {each["args"]["provider"] for each in traced} - {"CPUExecutionProvider"}:
        raise InputError(
            f"{path} has kernels of {provider!s:.40}. Record a session that has only the CPU provider."
        )
    kernels = sorted(map(_event, traced), key=lambda each: (each.start, -each.us))
    whole = [each for each in events if each.get("name") == "model_run"]
    spans = sorted((float(each["ts"]), float(each["dur"])) for each in whole)
    if any(start + us > later for (start, us), (later, _) in pairwise(spans)):
        raise InputError(f"{path} has runs that overlap. Record one run at a time, from one thread.")
    starts = [each.start for each in kernels]
    runs = (kernels[bisect_left(starts, start) : bisect_left(starts, start + us)] for start, us in spans)
    return list(filter(None, runs))


def _event(event: Any) -> _Event:
    def operands(key: str) -> list[_Operand]:
        listed = event["args"].get(key, [])  # an old ONNX Runtime lists none
        return [(kind, tuple(map(int, shape))) for each in listed for kind, shape in each.items()]

    names = event["name"].removesuffix(_ENDING), str(event["args"]["op_name"])
    sides = operands("input_type_shape"), operands("output_type_shape")
    return _Event(float(event["ts"]), float(event["dur"]), *names, *sides)


def _threads(text: str) -> int:
    """Count the pool's workers and their caller, or give 0 if the trace does not tell."""
    # Workers that have not run yet share one key, so parsed JSON would lose some.
    if workers := re.search(r'"sub_threads"\s*:\s*\{(.*?)\}\s*\}', text, re.DOTALL):
        return workers[1].count('"num_run"') + 1
    return 1 if re.search(r'"thread_scheduling_stats"\s*:\s*""', text) else 0


def _innermost(run: list[_Event]) -> list[_Event]:
    """Leave out a kernel such as Loop, whose time holds that of its body."""
    later = [each.start for each in run[1:]] + [math.inf]
    return [each for each, start in zip(run, later, strict=True) if start + 1 >= each.start + each.us]


def _unprofiled_ms(run: list[_Event]) -> float:
    """Add up the kernels, since the profiler also works between them."""
    usual, kernels = Overheads(), _innermost(run)
    return (max(sum(each.us - usual.profiler for each in kernels), 0) + usual.call) / 1e3


def _input_shapes(graph: onnx.GraphProto, run: list[_Event]) -> dict[str, tuple[int, ...]]:
    """Find the shapes of the open inputs. A trace names nodes but no tensors, and fusing renames nodes."""
    inputs = [each for each in open_inputs_of(graph) if not each.is_sequence]
    events = {each.node: each for each in run}
    shapes, dims = dict[str, tuple[int, ...]](), dict[str, int]()

    def take(declared: DeclaredInput, operands: Sequence[_Operand], known: dict[str, int]) -> None:
        fitting = [shape for kind, shape in operands if _fits(declared, kind, shape, known)]
        if fitting and declared.name not in shapes:
            shapes[declared.name] = shape = min(fitting, key=lambda each: each in shapes.values())
            axes = zip(declared.axes or (), shape, strict=False)
            dims.update({axis.label: size for axis, size in axes if axis.symbols})

    by_name = {each.name: each for each in inputs}
    for index, node in enumerate(graph.node if inputs else ()):
        event, names = events.get(node.name or f"{node.op_type}_{index}"), list(filter(None, node.input))
        # A packed weight is not listed, which moves the operands after it.
        known = names if event and len(event.inputs) == len(names) else names[:1]
        operands = event.inputs if event and event.op.endswith(node.op_type) else []
        for name, operand in zip(known, operands, strict=False):
            if name in by_name:
                take(by_name[name], [operand], {})
    for declared in inputs:
        if declared.name not in shapes:
            take(declared, list(_not_computed(run)), dims)
    return shapes


def _not_computed(run: list[_Event]) -> Iterator[_Operand]:
    """List the operands that no earlier kernel can have made. Those in first place are rarely weights."""
    computed, others = set[_Operand](), list[_Operand]()
    for event in run:
        yield from (each for each in event.inputs[:1] if each not in computed)
        others += (each for each in event.inputs[1:] if each not in computed)
        computed.update(event.outputs)
    yield from others


def _fits(declared: DeclaredInput, kind: str, shape: tuple[int, ...], dims: dict[str, int]) -> bool:
    if kind.upper() != onnx.TensorProto.DataType.Name(declared.dtype):
        return False
    return declared.axes is None or (
        len(shape) == len(declared.axes)
        and all(axis.size_by(dims) in (None, size) for axis, size in zip(declared.axes, shape, strict=True))
    )
