"""A table's cells as texts and numbers, however people write them. An error points at its cell."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import numpy.typing as npt
import pandas as pd

from onnx_eta.cells import decimal_mark_of, key_of, number_of
from onnx_eta.columns import LARGEST_NUMBER, TARGETS
from onnx_eta.errors import InputError

WHICH_COLUMNS = (
    "Add the columns that docs/operating/data.md lists. For a table of models and their times alone, "
    "use `onnx-eta machine add`."
)


@dataclass(frozen=True)
class InputTable:
    name: str
    cells: pd.DataFrame
    """Categories, so most take one byte. They are indexed by the row's number in the file."""
    last_row: int

    def has(self, column: str) -> bool:
        matches = (self.cells.columns == key_of(column)).sum()
        if matches > 1:
            raise InputError(f"{self.name} has two columns called {column}. Remove one.")
        return bool(matches)

    def require(self, columns: Sequence[str]) -> None:
        if missing := [column for column in columns if not self.has(column)]:
            listed = ", ".join(missing[:10]) + (f" and {len(missing) - 10} more" if missing[10:] else "")
            raise InputError(f"{self.name} has no column {listed}. {WHICH_COLUMNS}")

    def where(self, keep: "pd.Series[bool]") -> "InputTable":
        return replace(self, cells=self.cells[keep])

    def distinct(self, columns: Sequence[str]) -> tuple["InputTable", npt.NDArray[np.intp]]:
        """Return the first row of each combination of these columns, and which of those each row is like."""
        like = np.zeros(len(self.cells), np.intp)
        for column in columns:  # in turn, since `groupby` would take eight bytes for every cell
            cells = self.cells[key_of(column)].cat
            kinds = len(cells.categories) + 1  # an empty cell of Parquet has the code -1
            like = pd.factorize(like * kinds + cells.codes.to_numpy())[0]
        return self.where(~pd.Series(like, self.cells.index).duplicated()), like

    def text(self, column: str, *, optional: bool = False) -> "pd.Series[str]":
        if optional and not self.has(column):
            return pd.Series("", self.cells.index, dtype=str)
        positions, cells = self._distinct_cells(column)
        values = _texts(cells).str.strip().take(positions).set_axis(self.cells.index)
        if not optional:
            self.check(values != "", column, "a value")
        return values

    def numbers(self, columns: Sequence[str], decimal_mark: str | None = None) -> pd.DataFrame:
        """Return these columns as numbers. Without a `decimal_mark`, their cells settle it."""
        mark, values = decimal_mark or self.decimal_mark(columns), {}
        for column in columns:
            positions, cells = self._distinct_cells(column)
            values[column] = _as_numbers(cells, mark)[positions]
        numbers = pd.DataFrame(values, self.cells.index)
        valid = numbers.ge(0) & numbers.le(LARGEST_NUMBER)
        for column in valid.columns[~valid.all()]:
            self.check(valid[column], column, f"a number from 0 to {LARGEST_NUMBER:.0e}")
        return numbers

    def decimal_mark(self, columns: Sequence[str]) -> str:
        """Return the mark that the cells of these columns have."""
        distinct = [self._distinct_cells(column)[1] for column in columns]
        if any(cells.dtype.kind == "f" for cells in distinct):
            return "."
        try:
            return decimal_mark_of(chain.from_iterable(map(_texts, distinct)))
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None

    def times(self, decimal_mark: str | None = None) -> pd.DataFrame:
        """Return the four times of each row, which must agree with each other."""
        times = self.numbers(TARGETS, decimal_mark)
        self.check(times["min_ms"] > 0, "min_ms", "a number above zero")
        # Each figure was rounded on its own, so equal ones may differ in their last digit.
        self.check(times["min_ms"] <= times["average_ms"] * 1.001, "min_ms", "no more than average_ms")
        self.check(times["max_ms"] >= times["average_ms"] * 0.999, "max_ms", "no less than average_ms")
        return times

    def check(self, valid: "pd.Series[bool]", column: str, expected: str) -> None:
        """Reject the first row that is not `valid`, and quote its cell of the column."""
        if valid.all():
            return
        row = valid.index[~valid][0]
        cell = _texts(self.cells[key_of(column)].loc[[row]]).iloc[0]
        hint = " If the file is truncated, copy it again." if row == self.last_row else ""
        raise InputError(
            f"{self.name}, row {row}: {column} is {repr(cell[:40]) if cell else 'empty'}; "
            f"expected {expected}. Correct or remove the row.{hint}"
        )

    def _distinct_cells(self, column: str) -> tuple[npt.NDArray[np.intp], "pd.Series[Any]"]:
        """Return the position of each row's cell among the column's distinct ones, and those."""
        cells = self.cells[key_of(column)].cat
        positions, used = pd.factorize(cells.codes.to_numpy())
        return positions, pd.Series(cells.categories).reindex(used)


def _as_numbers(cells: "pd.Series[Any]", decimal_mark: str) -> npt.NDArray[np.float64]:
    """Parse cells, with NaN for what is no number. Parquet's float32 stands for its shortest decimal."""
    if cells.dtype.kind in "iu" or cells.dtype == np.float64:
        return cells.to_numpy(float)
    return np.array([number_of(text, decimal_mark) for text in _texts(cells).tolist()], float)


def _texts(cells: "pd.Series[Any]") -> "pd.Series[str]":
    return cells.astype(str).fillna("")
