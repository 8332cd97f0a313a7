"""Additions and sums, from a plain loop to vector instructions on all of PyTorch's threads.

A sum reads its values as a matrix of `n_columns`, which must divide their number.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from onnx_eta.kernels.arrays import Kind, Values, as_tensor, like
from onnx_eta.kernels.building import cpu_operators


@cache
def _operator(name: str) -> Callable[..., Any]:
    """The dispatcher's own entry point: in cache, PyTorch's Python wrapper is a tenth of a sum's time."""
    call: Callable[..., Any] = getattr(cpu_operators(), name).default._op
    return call


def vector_add(v1: Kind, v2: Values) -> Kind:
    """The sum of two arrays of one shape, on all threads."""
    return like(v1, _operator("vector_add")(as_tensor(v1), as_tensor(v2)))


def vector_add_c(v1: Kind, v2: Values) -> Kind:
    """The same, as a plain C loop."""
    return like(v1, _operator("vector_add_c")(as_tensor(v1), as_tensor(v2)))


def vector_sum(n_columns: int, values: Values | Sequence[float], by_rows: bool) -> float:
    """Copies the values, which may be a list, and adds them up row by row or column by column."""
    if isinstance(values, Sequence):
        values = np.array(values, np.float32)
    return float(_operator("vector_sum")(n_columns, as_tensor(values), by_rows))


def vector_sum_array(n_columns: int, values: Values, by_rows: bool) -> float:
    """The same, without the copy."""
    return float(_operator("vector_sum_array")(n_columns, as_tensor(values), by_rows))


def vector_sum_array_parallel(n_columns: int, values: Values, by_rows: bool) -> float:
    """The same, with the rows or columns shared among the threads."""
    return float(_operator("vector_sum_array_parallel")(n_columns, as_tensor(values), by_rows))


def vector_sum_array_avx(n_columns: int, values: Values) -> float:
    """With AVX-512, AVX2 or 128-bit vectors, whichever is the widest that this CPU has."""
    return float(_operator("vector_sum_array_avx")(n_columns, as_tensor(values)))


def vector_sum_array_avx_parallel(n_columns: int, values: Values) -> float:
    """The same, on all threads."""
    return float(_operator("vector_sum_array_avx_parallel")(n_columns, as_tensor(values)))
