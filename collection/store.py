"""The run store: append-only batches of Parquet files, each written whole or not at all."""

import time

import pandas as pd
from filelock import FileLock

from onnx_eta.collection.measured_runs import MeasuredRuns
from onnx_eta.collection.parquet_files import read_table, write_table
from onnx_eta.collection.runs import RUN_COLUMNS, Runs
from onnx_eta.home import Home, written_atomically


class RunStore:
    def __init__(self, home: Home) -> None:
        self._folder, self.measured = home.root / "runs", MeasuredRuns(home)

    def read(self) -> Runs:
        """The imported runs, and the measured ones that can be trained on."""
        parts = [
            Runs(read_table(batch / "runs.parquet").assign(machine=""), read_table(batch / "graphs.parquet"))
            for batch in sorted(self._folder.glob("batch-*"))
        ]
        measured = self.measured.for_training()
        if not parts or len(measured.rows):
            parts.append(measured)
        rows = pd.concat([part.rows for part in parts], ignore_index=True)
        graphs = pd.concat([part.graphs for part in parts])
        return Runs(rows, graphs[~graphs.index.duplicated()])

    def add(self, runs: Runs) -> int:
        """Store the imported rows that are not stored yet, and say how many those were."""
        self._folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self._folder / ".lock"):
            new = runs.rows[~_identities(runs.rows).isin(_identities(self.read().rows))]
            if len(new):
                with written_atomically(self._folder / f"batch-{time.time_ns()}") as batch:
                    batch.mkdir()
                    write_table(new[RUN_COLUMNS].reset_index(drop=True), batch / "runs.parquet")
                    write_table(runs.graphs.copy(), batch / "graphs.parquet")
        return len(new)


def _identities(rows: pd.DataFrame) -> pd.MultiIndex:
    """A row's run and model name, and its times in place of its source.

    A source has no stable name: the same runs come as an archive, a folder or a table, and
    different ones come as `runs.csv` twice. Its times tell which it is.
    """
    times = [rows[target].map("{:.6g}".format) for target in ("average_ms", "max_ms")]
    return pd.MultiIndex.from_arrays([rows["run"], rows["model"], rows["num_cores"], *times])
