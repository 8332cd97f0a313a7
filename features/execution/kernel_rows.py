"""The features of each kernel of a model."""

from collections.abc import Sequence
from math import gcd, prod

import numpy as np
import numpy.typing as npt
from onnx import TensorProto

from onnx_eta.features.execution.geometry import Geometry, geometry_of
from onnx_eta.features.execution.kernels import Kernel, Operand
from onnx_eta.features.graph import bits_of

# A kernel's time is taken to be a sum of these, each at a rate of its own.
AMOUNTS = ["calls", "macs", "operations", "read_bytes", "weight_bytes", "written_bytes", "runs_of_elements"]
_SIZES = [
    *Geometry._fields[:-1],
    "operands",
    "elements_in",
    "elements_out",
    "bits_in",
    "bits_out",
    "aligned_columns",
    "aligned_depth",
    "aligned_rows",
    "aligned_run",
    "macs_per_byte",
    "model_weight_bytes",
    "model_largest_bytes",
]
_FLAGS = [
    "kind",
    "form",
    "activation",
    "is_float",
    "constant_second",
    "reads_input",
    "writes_output",
    "after_kind",
]
KERNEL_COLUMNS = [*AMOUNTS, *_SIZES, *_FLAGS]
FIRST_FLAG = len(KERNEL_COLUMNS) - len(_FLAGS)

_ACTIVATIONS = {"": 0, "Relu": 1, "Clip": 2, "LeakyRelu": 3, "HardSigmoid": 4, "Sigmoid": 5, "Tanh": 6}


def _bytes(operands: Sequence[Operand]) -> float:
    return sum(prod(each.shape) * bits_of(each.dtype) for each in operands) / 8


def _weight_bytes(kernel: Kernel) -> float:
    """A lookup reads only a part of its table."""
    return min(_bytes([each for each in kernel.inputs if each.constant]), kernel.bytes)


def kernel_rows(kernels: Sequence[Kernel]) -> npt.NDArray[np.float32]:
    """The `KERNEL_COLUMNS` of all of one model's kernels, in their order. They share the caches."""
    weights = list(map(_weight_bytes, kernels))
    model = sum(weights), max((_bytes(kernel.outputs) for kernel in kernels), default=0)
    rows, previous = [], 0
    for kernel, weight_bytes in zip(kernels, weights, strict=True):
        kind, geometry = geometry_of(kernel)
        given, result = [each for each in kernel.inputs if each.dtype] or kernel.outputs, kernel.outputs[0]
        written = _bytes(kernel.outputs) if kernel.bytes else 0
        second = given[3 if "QLinear" in kernel.op and len(given) > 3 else min(1, len(given) - 1)]
        rows.append(
            (
                1,
                kernel.macs,
                kernel.operations,
                max(kernel.bytes - weight_bytes - written, 0),
                weight_bytes,
                written,
                prod(result.shape) / max(geometry.run, 1) if kernel.bytes else 0,
                *geometry[:-1],
                len(given),
                prod(given[0].shape),
                prod(result.shape),
                bits_of(given[0].dtype),
                bits_of(result.dtype),
                *(
                    gcd(int(size), 64)
                    for size in (geometry.columns, geometry.depth, geometry.rows, geometry.run)
                ),
                kernel.macs / max(kernel.bytes, 1),
                *model,
                kind,
                geometry.form,
                _ACTIVATIONS.get(kernel.attributes.get("activation", ""), len(_ACTIVATIONS)),
                given[0].dtype == TensorProto.FLOAT,
                second.constant + (second.dtype == TensorProto.INT8),
                given[0].at_edge,
                result.at_edge,
                previous,
            )
        )
        previous = kind if kernel.bytes else previous
    return np.array(rows, np.float32).reshape(-1, len(KERNEL_COLUMNS))
