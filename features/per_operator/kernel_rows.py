"""The features of each kernel of a model.

A predictor names the version of the features that it was trained on, and always gets those. Version 1 took a
kernel's work from its operator's rule. Version 2 takes what the kernel executes, and tells code paths apart.
Version 3 also leaves out the scores that a long prompt's attention skips, and version 4 follows the paths
that MLAS chooses by shape.
"""

from collections.abc import Sequence
from math import gcd, prod

import numpy as np
import numpy.typing as npt
from onnx import TensorProto

from onnx_eta.features.graph.ir import bits_of
from onnx_eta.features.per_operator.code_paths import code_path
from onnx_eta.features.per_operator.executed_work import executed_work, without_masked_scores
from onnx_eta.features.per_operator.geometry import Geometry
from onnx_eta.features.per_operator.kernels import Kernel
from onnx_eta.features.per_operator.mlas_paths import on_its_path
from onnx_eta.features.per_operator.work import Work, bytes_of, counted_work

FEATURES_VERSION = 4
AMOUNTS = ["calls", *Work._fields[2:]]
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
    "model_kernels",
    "previous_bytes",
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

_SINCE_VERSION_2 = ["model_kernels", "previous_bytes"]
_ACTIVATIONS = {"": 0, "Relu": 1, "Clip": 2, "LeakyRelu": 3, "HardSigmoid": 4, "Sigmoid": 5, "Tanh": 6}


def kernel_columns(version: int) -> list[str]:
    return [name for name in KERNEL_COLUMNS if version > 1 or name not in _SINCE_VERSION_2]


def kernel_operators(kernels: Sequence[Kernel], version: int = FEATURES_VERSION) -> list[str]:
    return [code_path(kernel) if version > 1 else kernel.op for kernel in kernels]


def kernel_rows(kernels: Sequence[Kernel], version: int = FEATURES_VERSION) -> npt.NDArray[np.float32]:
    """The `kernel_columns` of all of one model's kernels, in their order. They share the caches."""
    works = list(map(executed_work if version > 1 else counted_work, kernels))
    if version > 2:
        works = list(map(without_masked_scores, kernels, works))
    if version > 3:
        works = list(map(on_its_path, kernels, works))
    largest = max((bytes_of(kernel.outputs) for kernel in kernels), default=0)
    model = sum(work.weight_bytes for work in works), largest, len(kernels)
    rows, previous_kind, previous_bytes = [], 0, 0
    for kernel, (kind, geometry, *amounts) in zip(kernels, works, strict=True):
        given, result = [each for each in kernel.inputs if each.dtype] or kernel.outputs, kernel.outputs[0]
        second = given[3 if "QLinear" in kernel.op and len(given) > 3 else min(1, len(given) - 1)]
        rows.append(
            (
                1,
                *amounts,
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
                previous_bytes,
                kind,
                geometry.form,
                _ACTIVATIONS.get(kernel.attributes.get("activation", ""), len(_ACTIVATIONS)),
                given[0].dtype == TensorProto.FLOAT,
                second.constant + (second.dtype == TensorProto.INT8),
                given[0].at_edge,
                result.at_edge,
                previous_kind,
            )
        )
        previous_kind, previous_bytes = kind if kernel.bytes else previous_kind, kernel.bytes
    table = np.array(rows, np.float32).reshape(-1, len(KERNEL_COLUMNS))
    return table[:, list(map(KERNEL_COLUMNS.index, kernel_columns(version)))]
