"""The validation rows with what the winners predict for them, which is what the gate compares."""

import re
from collections.abc import Mapping, Sequence

import pandas as pd

from onnx_eta.features.columns import CPU_COLUMNS, TARGETS
from onnx_eta.features.hardware import PUBLISHED_CPUS
from onnx_eta.features.profiles import MachineProfile
from onnx_eta.training.samples import Samples
from onnx_eta.training.selection import Trial, predict_ms
from onnx_eta.training.splits import Split

# Of one architecture on one machine. The gate counts each architecture once, so more would add only bulk.
_MOST_ROWS = 32
_CPU = ["cpu_provider", *CPU_COLUMNS]


class JudgedRows:
    def __init__(
        self,
        table: pd.DataFrame,
        split: Split,
        winners: Mapping[str, Trial],
        profiles: Sequence[MachineProfile],
    ) -> None:
        """The `winners` were fitted without the validation rows."""
        self._table, self._winners = table.reset_index(drop=True), winners
        self._keys = _hashes(self._table[["run", "model", "variant", *TARGETS]])
        rows = _hashes(self._table[["architecture", *TARGETS]])
        self._splits = pd.concat(
            pd.Series(name, rows.index[rows.isin(_hashes(samples.rows[["architecture", *TARGETS]]))])
            for name, samples in split.validation.items()
        )
        specs = {name: cpu.spec.row() for name, cpu in PUBLISHED_CPUS.items()}
        specs |= {profile.name: profile.spec.row() for profile in profiles}
        self._names = {tuple(spec[column] for column in _CPU): name for name, spec in specs.items()}

    def own_rows(self) -> pd.DataFrame:
        labels = self._table.loc[self._splits.index, ["architecture", *_CPU]].assign(key=self._keys)
        chosen = labels.sort_values("key").groupby(["architecture", *_CPU]).head(_MOST_ROWS)
        return self._predicted(self._validation_rows(chosen.index))

    def rows_of(self, earlier: pd.DataFrame, *, with_missing: bool) -> pd.DataFrame:
        """Those of an earlier version that these winners have not seen either, with their predictions.

        A row that is still stored is described as it is now, since a machine's profile can change.
        """
        keys = self._keys[self._splits.index]
        parts = [self._validation_rows(keys.index[keys.isin(earlier.index)])]
        if with_missing:
            parts.append(earlier[~earlier.index.isin(self._keys)])
        return self._predicted(pd.concat(parts))

    def _validation_rows(self, index: "pd.Index[int]") -> pd.DataFrame:
        rows = self._table.loc[index]
        machines = [self._name_of(cpu) for cpu in rows[_CPU].itertuples(index=False, name=None)]
        labels = {"key": self._keys[index], "split": self._splits[index], "machine": machines}
        rows = pd.concat([rows, pd.DataFrame(labels, index)], axis=1)
        return rows.drop_duplicates("key").set_index("key")

    def _name_of(self, cpu: tuple[float | str, ...]) -> str:
        vendor, _, _, l2_kb, mhz, gbs = cpu
        name = self._names.get(cpu) or f"{vendor!s:.20}-{mhz:g}MHz-{l2_kb:g}KB-{gbs:g}GBs"
        return re.sub(r"[^\w.-]", "-", name)

    def _predicted(self, rows: pd.DataFrame) -> pd.DataFrame:
        if rows.empty:
            return rows
        samples, average = Samples.of(rows), self._winners["average_ms"].candidate
        return rows.assign(
            **{
                f"predicted_{target}": predict_ms(trial.candidate, samples, average)
                for target, trial in self._winners.items()
            }
        )


def _hashes(table: pd.DataFrame) -> "pd.Series[int]":
    return pd.util.hash_pandas_object(table, index=False)
