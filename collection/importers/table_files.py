"""Read a table from a Parquet file, or from CSV in any encoding, with any separator, under a title."""

import csv
import io
import logging
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import charset_normalizer
import numpy as np
import pandas as pd
import pyarrow
import pyarrow.parquet
from pandas.api.types import union_categoricals

from onnx_eta.cells import CSV_SEPARATORS, TextTable, find_table, key_of
from onnx_eta.collection.importers.tables import WHICH_COLUMNS, InputTable
from onnx_eta.errors import InputError

log = logging.getLogger(__name__)

_MISSPELLINGS = {"memorybandwithgbs": "memorybandwidthgbs"}  # as in the published table
_HEADER_WITHIN_LINES = 50
_CELLS_AT_ONCE = 2**21  # until they are categories, each takes some 60 bytes


def read_table(path: Path, name: str, encoding: str | None = None) -> InputTable:
    """Read a table that has a `model` column. Messages call it `name`."""
    with path.open("rb") as file:
        start = file.read(4)
    if not start:
        raise InputError(f"{name} is empty. Copy or export it again.")
    cells = _read_parquet(path, name) if start == b"PAR1" else read_csv(path, name, encoding)
    cells.columns = [_MISSPELLINGS.get(key, key) for key in map(key_of, cells.columns)]
    return InputTable(name, cells, cells.index[-1] if len(cells) else 0)


def _read_parquet(path: Path, name: str) -> pd.DataFrame:
    """Read the columns one at a time, since all at once take gigabytes."""
    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            titles = [field.name for field in file.schema_arrow if not pyarrow.types.is_nested(field.type)]
            columns = {title: _as_categories(file.read([title])[0]) for title in titles}
    except (pyarrow.ArrowException, OSError):
        raise InputError(f"{name} is a truncated or damaged Parquet file. Copy or export it again.") from None
    cells = pd.DataFrame(columns)
    return cells.set_axis(cells.index + 1)


def _as_categories(column: pyarrow.ChunkedArray) -> Any:
    indexable = column.cast("float32") if pyarrow.types.is_float16(column.type) else column
    return indexable.to_pandas().astype("category")


def read_csv(path: Path, name: str, encoding: str | None) -> pd.DataFrame:
    """Read cells as categorical texts, indexed by their row's number, without empty rows and headers."""
    taken = encoding or _detected_encoding(path, name)
    try:
        with path.open(encoding=taken) as text:
            lines = _find_runs(text, name).rows
            _, header = next(lines)
            rows = _fitted(lines, len(header))
            batches = iter(lambda: dict(islice(rows, _CELLS_AT_ONCE // len(header) + 1)), {})
            parts = [_categories(batch, header) for batch in batches] or [_categories({}, header)]
    except UnicodeError:
        raise InputError(f"{name} is not {taken} text. Give its encoding with --encoding.") from None
    except csv.Error as error:
        raise InputError(
            f"{name} is truncated or is not valid CSV ({error}). Copy or export it again."
        ) from None
    columns = {place: union_categoricals([part[place] for part in parts]) for place in range(len(header))}
    numbers = np.concatenate([part.index for part in parts])
    return pd.DataFrame(columns, numbers, copy=False).set_axis(header, axis=1)


def require_known_encoding(encoding: str | None) -> None:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding or "utf-8")
    except LookupError:
        raise InputError(
            f"The encoding {encoding!r} does not exist. Give --encoding one like utf-8, cp1252 or shift_jis."
        ) from None


def _detected_encoding(path: Path, name: str) -> str:
    if (match := charset_normalizer.from_path(path).best()) is None:
        raise InputError(
            f"{name} is not text in a recognised encoding. Give a CSV or Parquet table of runs, or name "
            "its encoding with --encoding."
        )
    if not match.encoding.startswith(("ascii", "utf")):
        log.warning(
            "%s is not UTF-8, and was read as %s. That is a guess: if it garbles names, give --encoding.",
            name,
            match.encoding,
        )
    return match.encoding


def _find_runs(text: IO[str], name: str) -> TextTable:
    """Find the table under the first line that has a `model` cell and at least two others."""
    start = list(islice(text, _HEADER_WITHIN_LINES))
    if table := find_table(chain(start, text), _is_header, CSV_SEPARATORS, _HEADER_WITHIN_LINES):
        return table
    if narrow := find_table(start, _names_model, CSV_SEPARATORS):
        titles = " and ".join(filter(None, next(narrow.rows)[1]))
        raise InputError(f"{name} has no other columns than {titles:.80}. {WHICH_COLUMNS}")
    raise InputError(
        f"{name} has no header with a `model` column. Give a CSV or Parquet table of runs, "
        "or a folder or archive that holds node_counts.csv and logs/."
    )


def _names_model(cells: list[str]) -> bool:
    return "model" in map(key_of, cells)


def _is_header(cells: list[str]) -> bool:
    """Tell a header from a note above the table, like "model,resnet50"."""
    return _names_model(cells) and len(list(filter(None, cells))) > 2


def _fitted(rows: Iterator[tuple[int, list[str]]], width: int) -> Iterator[tuple[int, list[str]]]:
    for row, cells in rows:
        if "".join(cells[width:]).strip():
            raise csv.Error(f"row {row} has more cells than the header")
        yield row, cells[:width] + [""] * (width - len(cells))


def _categories(rows: dict[int, list[str]], header: list[str]) -> pd.DataFrame:
    return pd.DataFrame(list(rows.values()), list(rows), range(len(header)), object).astype("category")
