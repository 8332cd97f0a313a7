"""What becomes of a file's weights when ONNX Runtime loads it."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from onnx import TensorProto

from onnx_eta.features.graph.ir import Tensor
from onnx_eta.features.graph.reading.constants import constant_of
from onnx_eta.features.graph.reading.program import Program, Step

# The operands that a kernel copies into a layout of its own.
_REPACKED = {
    **dict.fromkeys(["MatMul", "FusedMatMul", "Gemm", "FusedGemm", "Attention", "QAttention"], (1,)),
    **dict.fromkeys(["MatMulInteger", "MatMulIntegerToFloat", "DynamicQuantizeMatMul"], (1,)),
    **dict.fromkeys(["MatMulNBits", "ConvTranspose"], (1,)),
    **dict.fromkeys(["LSTM", "GRU", "DynamicQuantizeLSTM"], (1, 2)),
    **dict.fromkeys(["QLinearMatMul", "QLinearConv", "QGemm"], (3,)),
}
_LOOKUPS = ("Gather", "GatherBlockQuantized")
_SCALES = 2  # of a MatMulNBits, which repacks them twice over and keeps them too


class Weights(NamedTuple):
    """The bytes of a file's weights, by what becomes of them."""

    inside: float  # in the file itself, which is read whole
    mapped: float  # in files of external data, of which only what is read takes memory
    kept: float  # what the kernels use as it is
    repacked: float
    rewritten: float  # what the optimisation makes anew, as when it folds a normalisation into a filter
    largest_copied: float
    listed: float  # the numbers in long attributes, such as a forest's


def weights_of(file: Program, optimised: Program, below: float = math.inf) -> Weights:
    """Sum a file's weights. `inside` and `rewritten` count only those that are `below` so many bytes."""
    stored = {each.name: each for each in _constants(file)}
    uses = defaultdict(list)
    for step, scope in _steps(optimised, {}):
        for place, name in enumerate(step.inputs):
            if name in scope:
                uses[scope[name]].append((step.op.rpartition("::")[2], place))
    kept = repacked = rewritten = largest = 0.0
    for weight, used in uses.items():
        size, origin = weight.assumed_bytes, stored.get(weight.name)
        is_new = not origin or (origin.shape, origin.dtype) != (weight.shape, weight.dtype)
        copies = sum(place in _REPACKED.get(op, ()) and len(weight.assumed_shape) > 1 for op, place in used)
        lookups = sum(op in _LOOKUPS for op, _ in used) if origin and origin.external else 0
        if copies + lookups < len(used) or (copies and lookups):
            kept += size
        repacked += size * (copies + 2 * used.count(("MatMulNBits", _SCALES)))
        rewritten += size if is_new and size < below else 0
        if is_new or copies:
            largest = max(largest, size)
    inside = sum(t.assumed_bytes for t in stored.values() if not t.external and t.assumed_bytes < below)
    mapped = sum(t.assumed_bytes for t in stored.values() if t.external)
    attributes = (each for step in file.all_steps() for each in step.attributes.values())
    listed = sum(len(each) for each in attributes if isinstance(each, list))
    return Weights(inside, mapped, kept, repacked, rewritten, largest, 4.0 * listed)


def _own_constants(program: Program) -> dict[str, Tensor]:
    made = ((step.outputs[0], step.attributes) for step in program.steps if step.op == "Constant")
    return program.constants | {name: constant_of(name, attributes) for name, attributes in made}


def _constants(program: Program) -> Iterator[Tensor]:
    for name, tensor in (own := _own_constants(program)).items():
        yield Tensor(name, tensor.dtype, tensor.shape, external=tensor.external)
    for step in program.steps:
        # A file may hold a weight as its shape and one value. Folding that is much like reading it.
        if step.op == "ConstantOfShape" and (sizes := own.get(step.inputs[0])) and sizes.value is not None:
            dtype = step.attributes["value"].dtype if "value" in step.attributes else TensorProto.FLOAT
            yield Tensor(step.outputs[0], dtype, tuple(sizes.integers))
        for inner in step.subgraphs:
            yield from _constants(inner)


def _steps(program: Program, outer: Mapping[str, Tensor]) -> Iterator[tuple[Step, Mapping[str, Tensor]]]:
    """Yield the steps of every branch, since each has its own kernels, with the constants that they see."""
    scope = {**outer, **_own_constants(program)}
    for step in program.steps:
        yield step, scope
        for inner in step.subgraphs:
            yield from _steps(inner, scope)
