"""The run store: append-only batches of Parquet files, each written whole or not at all."""

import time
from pathlib import Path

import pandas as pd
import pyarrow
from filelock import FileLock

from onnx_eta.collection.runs import RUN_COLUMNS, Runs
from onnx_eta.errors import InputError
from onnx_eta.features.columns import GRAPH_COLUMNS
from onnx_eta.home import Home, written_atomically

FORMAT_VERSION = 1


class RunStore:
    def __init__(self, home: Home) -> None:
        self._folder = home.root / "runs"

    def read(self) -> Runs:
        batches = sorted(self._folder.glob("batch-*"))
        if not batches:
            return Runs(pd.DataFrame(columns=RUN_COLUMNS), pd.DataFrame(columns=GRAPH_COLUMNS))
        rows = pd.concat([_read(batch / "runs.parquet") for batch in batches], ignore_index=True)
        graphs = pd.concat([_read(batch / "graphs.parquet") for batch in batches])
        return Runs(rows, graphs[~graphs.index.duplicated()])

    def add(self, runs: Runs) -> int:
        """Store the rows that are not stored yet, and say how many those were."""
        self._folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self._folder / ".lock"):
            new = runs.rows[~_identities(runs.rows).isin(_identities(self.read().rows))]
            if len(new):
                with written_atomically(self._folder / f"batch-{time.time_ns()}") as batch:
                    batch.mkdir()
                    _write(new.reset_index(drop=True), batch / "runs.parquet")
                    _write(runs.graphs.copy(), batch / "graphs.parquet")
        return len(new)


def _identities(rows: pd.DataFrame) -> pd.MultiIndex:
    """A row's run and model name, and its times in place of its source.

    A source has no stable name: the same runs come as an archive, a folder or a table, and
    different ones come as `runs.csv` twice. Its times tell which it is.
    """
    times = [rows[target].map("{:.6g}".format) for target in ("average_ms", "max_ms")]
    return pd.MultiIndex.from_arrays([rows["run"], rows["model"], rows["num_cores"], *times])


def _write(table: pd.DataFrame, path: Path) -> None:
    table.attrs = {"format_version": FORMAT_VERSION}
    table.to_parquet(path)


def _read(path: Path) -> pd.DataFrame:
    try:
        table = pd.read_parquet(path)
    except (pyarrow.ArrowException, OSError):
        raise InputError(
            f"{path} is damaged. Restore it, or move {path.parent} away and import its source again."
        ) from None
    if table.attrs.get("format_version") != FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer onnx-eta. Upgrade to read it.")
    return table
