"""Which runs are out of training, and why. The runs' own files never change.

A restoration names the retirement that it undoes, so hosts need not agree on the time.
"""

from collections.abc import Collection

import pandas as pd

from onnx_eta.collection.parquet_files import as_parquet, joined, read_table
from onnx_eta.collection.runs import is_among
from onnx_eta.collection.storage import Storage

_FOLDER, _FILE = "retirements", "runs.parquet"
_KEY = ["id", "retirement"]


class Retirements:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    def reasons(self) -> "pd.Series[str]":
        """By the id of each run that is retired now."""
        return self._in_force().drop_duplicates("id").set_index("id")["reason"]

    def keeps(self, ids: "pd.Series[str]") -> "pd.Series[bool]":
        return ~is_among(ids, self.reasons().index)

    def retire(self, ids: Collection[str], reason: str) -> None:
        self._add("retired", pd.DataFrame({"id": list(ids), "reason": reason}))

    def restore(self, ids: Collection[str]) -> None:
        in_force = self._in_force()
        self._add("restored", in_force.loc[is_among(in_force["id"], ids), _KEY])

    def _add(self, kind: str, table: pd.DataFrame) -> None:
        if len(table):
            self._storage.add(_FOLDER, kind, {_FILE: as_parquet(table)})

    def _in_force(self) -> pd.DataFrame:
        retired = [
            read_table(self._storage, batch, _FILE).assign(retirement=batch.name)
            for batch in self._storage.batches(_FOLDER, "retired")
        ]
        table = joined(retired, [*_KEY, "reason"])
        for batch in self._storage.batches(_FOLDER, "restored") if retired else ():
            found = table.merge(read_table(self._storage, batch, _FILE), "left", _KEY, indicator=True)
            table = table[(found["_merge"] == "left_only").to_numpy()]
        return table
