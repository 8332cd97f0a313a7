"""The run store's files, each stamped with its format."""

from pathlib import Path

import pandas as pd
import pyarrow

from onnx_eta.errors import InputError

FORMAT_VERSION = 1


def write_table(table: pd.DataFrame, path: Path) -> None:
    table.attrs = {"format_version": FORMAT_VERSION}
    table.to_parquet(path)


def read_table(path: Path, columns: list[str] | None = None) -> pd.DataFrame:
    try:
        table = pd.read_parquet(path, columns=columns)
    except (pyarrow.ArrowException, OSError):
        raise InputError(
            f"{path} is damaged. Restore it, or move {path.parent} away and import or measure its runs again."
        ) from None
    if table.attrs.get("format_version") != FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer onnx-eta. Upgrade to read it.")
    return table
