"""Read a CSV or Parquet table as people save it, and point at the cell when something is wrong."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import charset_normalizer
import pandas as pd
import pyarrow

from onnx_eta.errors import InputError
from onnx_eta.features.columns import LARGEST_NUMBER

_SEPARATORS = ",;\t|"
_HEADER_WITHIN_LINES = 50
_SPELLINGS = {"memorybandwithgbs": "memorybandwidthgbs"}


def _column_key(name: object) -> str:
    """Only letters and digits count, so `Average (ms)` is `average_ms`."""
    key = re.sub(r"[\W_]+", "", str(name).lower())
    return _SPELLINGS.get(key, key)


@dataclass(frozen=True)
class Table:
    name: str
    cells: pd.DataFrame  # indexed by the row's number in the file

    def has(self, column: str) -> bool:
        matches = (self.cells.columns == _column_key(column)).sum()
        if matches > 1:
            raise InputError(f"{self.name} has two columns called {column}. Remove one.")
        return bool(matches)

    def require(self, columns: Sequence[str]) -> None:
        if missing := [column for column in columns if not self.has(column)]:
            listed = ", ".join(missing[:10]) + (f" and {len(missing) - 10} more" if missing[10:] else "")
            raise InputError(f"{self.name} has no column {listed}. Add it; docs/data.md lists the columns.")

    def where(self, keep: "pd.Series[bool]") -> "Table":
        return Table(self.name, self.cells[keep])

    def text(self, column: str, *, optional: bool = False) -> "pd.Series[str]":
        if optional and not self.has(column):
            return pd.Series("", self.cells.index, dtype=str)
        values = self.cells[_column_key(column)].astype(str).fillna("").str.strip()
        if not optional:
            self.check(values != "", column, "a value")
        return values

    def numbers(self, columns: Sequence[str]) -> pd.DataFrame:
        keys = list(map(_column_key, columns))
        written = {key: pd.factorize(self.cells[key], use_na_sentinel=False) for key in keys}
        texts = {
            key: pd.Series(distinct).astype(str).fillna("").str.normalize("NFKC").str.strip()
            for key, (_, distinct) in written.items()
        }
        decimal_mark = self._decimal_mark(pd.concat(texts.values()))
        numbers = {}
        for column, key in zip(columns, keys, strict=True):
            values = pd.Series(_parse(texts[key], decimal_mark).to_numpy()[written[key][0]], self.cells.index)
            self.check(values.between(0, LARGEST_NUMBER), column, f"a number from 0 to {LARGEST_NUMBER:.0e}")
            numbers[column] = values
        return pd.DataFrame(numbers)

    def check(self, valid: "pd.Series[bool]", column: str, expected: str) -> None:
        if not valid.all():
            self._reject(valid.index[~valid][0], column, expected)

    def _reject(self, row: int, column: str, expected: str) -> NoReturn:
        cell = self.cells.loc[row, _column_key(column)]
        found = "empty" if pd.isna(cell) or cell == "" else repr(str(cell)[:40])
        hint = " If the file is truncated, copy it again." if row == self.cells.index[-1] else ""
        raise InputError(
            f"{self.name}, row {row}: {column} is {found}; expected {expected}. "
            f"Correct or remove the row.{hint}"
        )

    def _decimal_mark(self, texts: "pd.Series[str]") -> str:
        """A comma, if some number can only be read that way and none only the other way."""
        by_point, by_comma = _parse(texts, "."), _parse(texts, ",")
        if (by_point.notna() & by_comma.isna()).any():
            return "."
        if (by_comma.notna() & by_point.isna()).any():
            return ","
        ambiguous = texts[texts.str.contains(",") & by_point.notna()]
        if len(ambiguous):
            raise InputError(
                f"{self.name}: the comma in {ambiguous.iloc[0]!r} may mark decimals or thousands. "
                "Save the numbers with a decimal point and no grouping."
            )
        return "."


def _parse(texts: "pd.Series[str]", decimal_mark: str) -> "pd.Series[float]":
    group = "[" + {".": ",", ",": "."}[decimal_mark] + " '\u2019]"
    number = rf"[+-]?([1-9]\d{{0,2}}({group}\d{{3}})+|\d*)([{decimal_mark}]\d*)?([eE][+-]?\d+)?"
    plain = texts.where(texts.str.fullmatch(number)).str.replace(group, "", regex=True).str.replace(",", ".")
    return pd.to_numeric(plain, errors="coerce").astype(float)


def read_table(path: Path, name: str) -> Table:
    """A table that has a `model` column. Messages call it `name`."""
    with path.open("rb") as file:
        start = file.read(4)
    if not start:
        raise InputError(f"{name} is empty. Copy or export it again.")
    cells = _read_parquet(path, name) if start == b"PAR1" else _read_csv(path, name)
    cells.columns = cells.columns.map(_column_key)
    return Table(name, cells)


def _read_parquet(path: Path, name: str) -> pd.DataFrame:
    try:
        cells = pd.read_parquet(path)
    except (pyarrow.ArrowException, OSError):
        raise InputError(f"{name} is a truncated or damaged Parquet file. Copy or export it again.") from None
    cells = cells.reset_index(drop=cells.index.name is None)
    return cells.set_axis(cells.index + 1)


def _read_csv(path: Path, name: str) -> pd.DataFrame:
    stream = io.StringIO(str(charset_normalizer.from_path(path).best() or ""), newline=None)
    try:
        header_row, separator, header = _find_header(stream, name)
        reader = csv.reader(stream, delimiter=separator, skipinitialspace=True, strict=True)
        rows = {}
        for row in reader:
            if any(cell.strip() for cell in row) and row != header:
                if any(row[len(header) :]):
                    raise csv.Error(f"row {header_row + reader.line_num} has more cells than the header")
                rows[header_row + reader.line_num] = row[: len(header)] + [""] * (len(header) - len(row))
    except csv.Error as error:
        raise InputError(
            f"{name} is truncated or is not valid CSV ({error}). Copy or export it again."
        ) from None
    return pd.DataFrame(list(rows.values()), index=list(rows), columns=header, dtype=object)


def _find_header(stream: io.StringIO, name: str) -> tuple[int, str, list[str]]:
    """The header is the first line with a `model` cell; the separator is whatever sets that cell apart."""
    for row in range(1, _HEADER_WITHIN_LINES):
        line = stream.readline()
        for separator in _SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            if sum(map(bool, cells)) > 2 and "model" in map(_column_key, cells):
                return row, separator, cells
    raise InputError(
        f"{name} has no header with a `model` column. Give a CSV or Parquet table of runs, "
        "or a folder or archive that holds node_counts.csv and logs/."
    )
