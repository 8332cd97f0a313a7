"""What a served predictor accepts."""

from typing import Any, NoReturn

import numpy as np
import numpy.typing as npt
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, DataType, Schema
from mlflow.types.schema import Array

from onnx_eta.features.columns import (
    LARGEST_NUMBER,
    OPERATOR_COLUMNS,
    PROBE_COLUMNS,
    SPEC_COLUMNS,
    TEXT_INPUTS,
    VARIANTS,
)
from onnx_eta.features.hardware import provider_of
from onnx_eta.registry.exported import NUMBERS, Batch

MOST_ROWS = 100_000
_OPTIONAL = OPERATOR_COLUMNS + PROBE_COLUMNS
_REQUIRED = [name for name in NUMBERS + TEXT_INPUTS if name not in _OPTIONAL]
_IS_OPTIONAL = np.isin(NUMBERS, _OPTIONAL)
_LEAST = np.where(np.isin(NUMBERS, SPEC_COLUMNS), np.finfo(float).tiny, 0)


def signature(estimates: list[str]) -> ModelSignature:
    """An operator or a probe that a request leaves out is zero."""
    inputs = [ColSpec("double", name, required=name not in _OPTIONAL) for name in NUMBERS]
    outputs = [*(ColSpec("double", name) for name in estimates), ColSpec(Array(DataType.string), "warnings")]
    return ModelSignature(
        Schema([*inputs, *(ColSpec("string", name) for name in TEXT_INPUTS)]), Schema([*outputs])
    )


def checked_rows(request: object) -> Batch:
    """It leaves pandas at once: a call to it costs as much as the whole check of an array."""
    table = request if isinstance(request, pd.DataFrame) else _as_table(request)
    if not 0 < len(table) <= MOST_ROWS:
        _refuse(f"A request must have from 1 to {MOST_ROWS:,} rows, and this one has {len(table):,}.")
    positions = {name: position for position, name in enumerate(table.columns.tolist())}
    if missing := [name for name in _REQUIRED if name not in positions]:
        _refuse(f"The request lacks {', '.join(missing)}. Give that in each row.")
    cells = table.to_numpy(object)
    vendors, variants = (_texts(cells[:, positions[name]], name) for name in TEXT_INPUTS)
    for variant in set(variants) - set(VARIANTS):
        _refuse(f"The variant {variant!r:.40} does not exist. Choose from {', '.join(VARIANTS)}.")
    providers = {vendor: provider_of(vendor) for vendor in set(vendors)}
    return Batch(
        _numbers(cells, positions),
        np.array([providers[vendor] for vendor in vendors], object),
        np.array(variants, object),
    )


def _as_table(request: Any) -> pd.DataFrame:
    """MLflow hands over `inputs` and `instances` as arrays by name, or as a list of such rows."""
    try:
        if isinstance(request, dict):
            return pd.DataFrame({name: np.atleast_1d(values) for name, values in request.items()})
        return pd.DataFrame(
            [{name: np.asarray(cell).item() for name, cell in row.items()} for row in request]
        )
    except (ValueError, TypeError, AttributeError):
        _refuse("The request is not a table with named columns. Send its rows as dataframe_records.")


def _texts(cells: npt.NDArray[np.object_], name: str) -> list[str]:
    texts: list[Any] = cells.tolist()
    for row, text in enumerate(texts):
        if not isinstance(text, str):
            _refuse(f"Row {row}: {name} is {text!r:.40}. Give a text.")
    return texts


def _numbers(cells: npt.NDArray[np.object_], positions: dict[str, int]) -> npt.NDArray[np.float64]:
    given = [column for column, name in enumerate(NUMBERS) if name in positions]
    cells, numbers = (
        cells[:, [positions[NUMBERS[column]] for column in given]],
        np.zeros((len(cells), len(NUMBERS))),
    )
    try:
        numbers[:, given] = cells
    except (ValueError, TypeError, OverflowError):
        row, column = next(where for where, cell in np.ndenumerate(cells) if not _is_number(cell))
        _refuse_number(row, NUMBERS[given[column]], cells[row, column])
    # MLflow fills with NaN what only other rows give. One that no row has a number for was sent as NaN.
    is_nan = np.isnan(numbers)
    numbers[is_nan & _IS_OPTIONAL & ~is_nan.all(0)] = 0
    is_valid = (numbers >= _LEAST) & (numbers <= LARGEST_NUMBER)
    if not is_valid.all():
        row, column = np.argwhere(~is_valid)[0]
        _refuse_number(row, NUMBERS[column], float(numbers[row, column]))
    return numbers


def _is_number(cell: Any) -> bool:
    try:
        float(np.nan if cell is None else cell)
    except (ValueError, TypeError, OverflowError):
        return False
    return True


def _refuse_number(row: int, name: str, cell: object) -> NoReturn:
    least = "above zero" if name in SPEC_COLUMNS else "of zero or more"
    shown = "NaN" if isinstance(cell, float) and np.isnan(cell) else repr(cell)[:40]
    _refuse(f"Row {row}: {name} is {shown}. Give a number {least}, up to {LARGEST_NUMBER:.0e}.")


def _refuse(message: str) -> NoReturn:
    raise MlflowException.invalid_parameter_value(message)
