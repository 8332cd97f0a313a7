"""What a served predictor accepts."""

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, DataType, Schema
from mlflow.types.schema import Array

from onnx_eta.features.columns import (
    LARGEST_NUMBER,
    NUMERIC_INPUTS,
    OPERATOR_COLUMNS,
    PROBE_COLUMNS,
    SPEC_COLUMNS,
    TEXT_INPUTS,
    VARIANTS,
)
from onnx_eta.features.hardware import provider_of

MOST_ROWS = 100_000
_NUMBERS = NUMERIC_INPUTS + PROBE_COLUMNS
_OPTIONAL = OPERATOR_COLUMNS + PROBE_COLUMNS


def signature(estimates: list[str]) -> ModelSignature:
    """An operator or a probe that a request leaves out is zero."""
    inputs = [ColSpec("double", name, required=name not in _OPTIONAL) for name in _NUMBERS]
    outputs = [*(ColSpec("double", name) for name in estimates), ColSpec(Array(DataType.string), "warnings")]
    return ModelSignature(
        Schema([*inputs, *(ColSpec("string", name) for name in TEXT_INPUTS)]), Schema([*outputs])
    )


def checked_rows(request: pd.DataFrame) -> list[dict[str, object]]:
    if not 0 < len(request) <= MOST_ROWS:
        _refuse(f"A request must have from 1 to {MOST_ROWS:,} rows, and this one has {len(request):,}.")
    numbers = request.reindex(columns=_NUMBERS).to_numpy(float, copy=True)
    numbers[np.isnan(numbers) & np.isin(_NUMBERS, _OPTIONAL)] = 0
    valid = np.where(np.isin(_NUMBERS, SPEC_COLUMNS), numbers > 0, numbers >= 0) & (numbers <= LARGEST_NUMBER)
    for row, column in np.argwhere(~valid):
        name = _NUMBERS[column]
        least = "above zero" if name in SPEC_COLUMNS else "of zero or more"
        _refuse(
            f"Row {row}: {name} is {numbers[row, column]}. Give a number {least}, up to {LARGEST_NUMBER:.0e}."
        )
    for variant in set(request["variant"]) - set(VARIANTS):
        _refuse(f"The variant {variant!r} does not exist. Choose from {', '.join(VARIANTS)}.")
    return [
        dict(zip(_NUMBERS, values, strict=True), cpu_provider=provider_of(str(vendor)), variant=variant)
        for values, vendor, variant in zip(
            numbers.tolist(), request["cpu_provider"], request["variant"], strict=True
        )
    ]


def _refuse(message: str) -> None:
    raise MlflowException.invalid_parameter_value(message)
