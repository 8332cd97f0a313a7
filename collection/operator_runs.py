"""The part of the run store that `calibrate` fills: a row for each network and thread count."""

import time
import uuid
from collections.abc import Mapping, Sequence

import pandas as pd

from onnx_eta.collection.parquet_files import read_table, write_table
from onnx_eta.home import Home, written_atomically

_FILE = "operators.parquet"


class OperatorRuns:
    def __init__(self, home: Home, machine_kind: str) -> None:
        self._folder = home.root / "operators" / machine_kind

    def add(self, rows: Sequence[Mapping[str, object]]) -> None:
        with written_atomically(self._folder / f"batch-{time.time_ns()}-{uuid.uuid4().hex[:8]}") as batch:
            batch.mkdir()
            write_table(pd.DataFrame(rows), batch / _FILE)

    def read(self, columns: list[str] | None = None) -> pd.DataFrame:
        tables = [read_table(batch / _FILE, columns) for batch in sorted(self._folder.glob("batch-*"))]
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=columns)
