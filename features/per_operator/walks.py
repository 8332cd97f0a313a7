"""How ONNX Runtime walks through tensors when it reduces, broadcasts, copies or transposes them."""

from collections.abc import Sequence
from itertools import groupby, takewhile
from math import log2, prod

from onnx_eta.features.graph.ir import bits_of
from onnx_eta.features.per_operator.geometry import Geometry, KernelWork, along, transposition, with_rank
from onnx_eta.features.per_operator.kernels import VERSION, Kernel

_VECTORISED_REDUCTIONS = {"ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum"}
_OWN_LOOPS = ["R", "KR", "RK", "KRK", "RKR"]
_ONE_AXIS_SOFTMAX = 13  # the version. Earlier ones take all later axes too
_SCALAR = 8  # simple operations for one that uses no vector
_NEW_TENSOR = 300  # runs of elements that take as long as allocating one
_INDEXED = 25  # simple operations to find an element's place by counting through the axes


def flat(kernel: Kernel, work: KernelWork) -> KernelWork:
    """Describe one loop over all elements, whatever the shape."""
    return work._replace(geometry=Geometry(run=prod(kernel.inputs[0].shape)), runs_of_elements=1)


def reduced(kernel: Kernel, work: KernelWork) -> KernelWork:
    """Find the spans of axes that are kept (K) or reduced (R). An axis of size 1 counts as any other."""
    shape = kernel.inputs[0].shape
    given = [kernel.attributes.get("axis", 0)] if kernel.op.startswith("Arg") else kernel.listed("axes", 1)
    axes = {axis % len(shape) for axis in given or range(len(shape))}
    sides = [("R" if axis in axes else "K", size) for axis, size in enumerate(shape)]
    spans = [(name, prod(size for _, size in span)) for name, span in groupby(sides, lambda side: side[0])]
    pattern, sizes = "".join(name for name, _ in spans), [size for _, size in spans]
    results, depth = prod(kernel.outputs[0].shape), prod(size for name, size in spans if name == "R")
    is_last_kept, run = pattern.endswith("K"), sizes[-1]
    if kernel.op in _VECTORISED_REDUCTIONS and _has_own_loop(pattern, sizes):
        form, operations, runs = 2 + _OWN_LOOPS.index(pattern), work.operations, prod(shape) / run
    else:  # each result is added up on its own, an element at a time
        innermost = [size for name, size in spans if name == "R"][-1]
        form, operations, runs = is_last_kept, _SCALAR * work.operations, prod(shape) / innermost + results
    loops = Geometry(sizes[0], results, run if is_last_kept else 1, depth, run, axes=len(spans), form=form)
    return work._replace(geometry=loops, operations=operations, runs_of_elements=runs)


def _has_own_loop(pattern: str, sizes: Sequence[int]) -> bool:
    if pattern == "RK":
        return sizes[0] > 16 and max(sizes) > 256
    if len(pattern) == 3:
        return sizes[pattern.index("K")] > 1
    return pattern in _OWN_LOOPS


def broadcast(kernel: Kernel, work: KernelWork) -> KernelWork:
    """Tell which operands are scalars in the innermost loop, since each combination has its own code."""
    shape = kernel.outputs[0].shape
    last = max(axis - len(shape) for axis, size in enumerate(shape) if size > 1)
    moves = [len(each.shape) >= -last and each.shape[last] > 1 for each in kernel.inputs[:3]]
    is_small_power = kernel.op == "Pow" and kernel.inputs[1].value in ([2], [3])
    form = 8 if is_small_power else sum(2**place for place, each in enumerate(moves) if each)
    # A branch predictor learns a small condition by heart.
    condition = prod(kernel.inputs[0].shape) if kernel.op == "Where" else 1
    return work._replace(geometry=work.geometry._replace(form=form, window=condition))


def sliced(kernel: Kernel, work: KernelWork) -> KernelWork:
    """Find a slice's run, which ends at the last axis that is cut, or before it if that has steps."""
    before, after = kernel.inputs[0].shape, kernel.outputs[0].shape
    steps = kernel.listed("steps", 4) or []
    axes = kernel.listed("axes", 3) or range(len(steps))
    stepped = {axis % len(before) for axis, step in zip(axes, steps, strict=False) if step != 1}
    cut = {axis for axis, (old, new) in enumerate(zip(before, after, strict=True)) if old != new}
    last = max(stepped | cut, default=0)
    run = prod(after[last + 1 :]) * (1 if last in stepped else after[last])
    loops = work.geometry._replace(rows=prod(after) / run, columns=after[last], run=run, form=last in stepped)
    return work._replace(geometry=loops, runs_of_elements=loops.rows)


def tiled(kernel: Kernel, work: KernelWork) -> KernelWork:
    """Count a copy of each row, and then of each block for every repeat of its axis."""
    before, after = kernel.inputs[0].shape, kernel.outputs[0].shape
    repeats = [new // old for old, new in zip(before, after, strict=True)]
    last = max((axis for axis, count in enumerate(repeats) if count > 1), default=0)
    is_whole = last <= 1 or prod(before[:last]) == 1
    copies = sum(prod(before[:axis]) * (count - 1) for axis, count in enumerate(repeats))
    copies += 1 if is_whole else prod(before[:-1])
    run = prod(before[last:])
    loops = Geometry(rows=copies, columns=repeats[last], run=run, axes=len(after), form=is_whole)
    return work._replace(geometry=loops, runs_of_elements=copies)


def transposed(kernel: Kernel, work: KernelWork) -> KernelWork:
    """Find a transpose's run: the last axes that stay in place. An axis of size 1 that moves ends it too."""
    source, loops = kernel.inputs[0], work.geometry
    order = kernel.attributes.get("perm") or list(reversed(range(len(source.shape))))
    if loops.axes <= 1:  # the order of the elements stays
        return flat(kernel, work)
    staying = takewhile(lambda axis: order[axis] == axis, reversed(range(len(order))))
    run = prod(source.shape[axis] for axis in staying)
    is_word = run * bits_of(source.dtype) in (8, 16, 32, 64)
    is_indexed = not loops.form and run == 1
    return work._replace(
        geometry=loops._replace(window=run, stride=len(order), form=loops.form + 4 * is_word),
        operations=_INDEXED * prod(source.shape) if is_indexed else 0,
        runs_of_elements=prod(source.shape) / run / (8 if is_word else 1),
    )


def swapped_to_the_end(kernel: Kernel, work: KernelWork) -> KernelWork:
    """Count the two transposes that swap a softmax's axis with the last. Only its neighbour's are quick."""
    source = kernel.inputs[0]
    order, axis = list(range(len(source.shape))), kernel.attributes.get("axis", -1) % len(source.shape)
    is_flattened = kernel.attributes.get(VERSION, _ONE_AXIS_SOFTMAX) < _ONE_AXIS_SOFTMAX
    loops = along(source.shape, order[axis:] if is_flattened else [axis])
    work = work._replace(geometry=loops, runs_of_elements=loops.rows * loops.columns)
    if loops.columns == 1:
        return work
    order[axis], order[-1] = order[-1], order[axis]
    swap = transposition(source.shape, order)
    is_indexed = swap.axes > 1 and not swap.form
    return work._replace(
        geometry=loops._replace(form=1 + is_indexed),
        operations=work.operations + (2 * _INDEXED * prod(source.shape) if is_indexed else 0),
        read_bytes=work.read_bytes + 2 * source.bytes,
        written_bytes=work.written_bytes + 2 * source.bytes,
    )


def expanded(kernel: Kernel, work: KernelWork) -> KernelWork:
    """Count a copy of each run of the input, and then the doublings that fill each new axis."""
    after = kernel.outputs[0].shape
    before = with_rank(kernel.inputs[0].shape, len(after))
    grown = [axis for axis, (old, new) in enumerate(zip(before, after, strict=True)) if old != new]
    copies = sum(prod(before[:axis]) * (1 + log2(after[axis])) for axis in grown)
    run = prod(after[grown[-1] + 1 :])
    loops = Geometry(rows=copies, columns=after[grown[-1]], run=run, axes=len(grown))
    return work._replace(geometry=loops, runs_of_elements=copies)


def reversed_by_step(kernel: Kernel, work: KernelWork) -> KernelWork:
    """Count a copy for each step of each sequence."""
    first, second, *rest = kernel.inputs[0].shape
    loops = Geometry(rows=first, columns=second, run=prod(rest), form=kernel.attributes.get("time_axis", 0))
    return work._replace(geometry=loops, runs_of_elements=first * second)


def split_to_sequence(kernel: Kernel, work: KernelWork) -> KernelWork:
    """Count a new tensor for each place along the axis, or for each of the given sizes."""
    source, sizes = kernel.inputs[0], kernel.input_at(1)
    loops = along(source.shape, [kernel.attributes.get("axis", 0)])
    parts = sizes.shape[0] if sizes and sizes.shape else loops.depth / (kernel.number_at(1) or 1)
    return work._replace(
        geometry=loops._replace(window=parts),
        read_bytes=source.bytes,
        written_bytes=source.bytes,
        runs_of_elements=parts * (_NEW_TENSOR + loops.rows),
    )
