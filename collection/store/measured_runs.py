"""The part of the run store that `measure` fills: every measurement, whole, the failed ones too."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property

import onnxruntime
import pandas as pd

from onnx_eta.collection.store.measuring_hosts import MeasuringHosts
from onnx_eta.collection.store.parquet_files import as_parquet, joined, read_table
from onnx_eta.collection.store.retirements import Retirements
from onnx_eta.collection.store.runs import RUN_COLUMNS, Runs, identify_graphs
from onnx_eta.collection.store.storage import Batch, Storage
from onnx_eta.collection.timing.cases import Case
from onnx_eta.collection.timing.measurement import Measurement
from onnx_eta.columns import GRAPH_COLUMNS, HARDWARE_COLUMNS, SPEC_COLUMNS, TARGETS
from onnx_eta.hardware.machines import local_profile
from onnx_eta.hardware.profiles import MachineProfile
from onnx_eta.home import Home

_FILE = "measurements.parquet"


class MeasuredRuns:
    def __init__(self, home: Home) -> None:
        self._home, self._storage = home, Storage(home)

    def require_reachable(self) -> None:
        self._storage.names("runs")

    def add(self, timed: Sequence[tuple[Case, Measurement]]) -> None:
        table = pd.DataFrame([self._record(*pair) for pair in timed])
        table = table.astype(dict.fromkeys([*TARGETS, *SPEC_COLUMNS], float))
        MeasuringHosts(self._home).share(self._machine.kind)
        self._storage.add("runs", "measured", {_FILE: as_parquet(table)})

    def batches(self) -> list[Batch]:
        return self._storage.batches("runs", "measured")

    def table(self, columns: list[str], batches: list[Batch] | None = None) -> pd.DataFrame:
        """Every measurement, or those of the `batches`; the retired ones too."""
        batches = self.batches() if batches is None else batches
        return joined([read_table(self._storage, batch, _FILE, columns) for batch in batches], columns)

    def current(self, columns: list[str]) -> pd.DataFrame:
        """The measurements that are not retired."""
        table = self.table(list(dict.fromkeys(["id", *columns])))
        return table.loc[Retirements(self._storage).keeps(table["id"]), columns]

    def missing(self, cases: Sequence[Case]) -> list[Case]:
        """Those that have no successful, current measurement on this machine with this ONNX Runtime."""
        stored = set(self.current(["key", "min_ms"]).dropna()["key"])
        return [case for case in cases if self._key(case) not in stored]

    def for_training(self) -> Runs:
        """The CPU runs with default session options."""
        described = ["id", "model", "variant", "machine"]
        usable = self.of_default_sessions([*described, *GRAPH_COLUMNS, *HARDWARE_COLUMNS, *TARGETS])
        graph = identify_graphs(usable)
        rows = usable.assign(source="measure", run=usable["id"], graph=graph, file_graph=graph)
        graphs = usable[GRAPH_COLUMNS].astype(float).set_index(graph).rename_axis("graph")
        return Runs(rows[[*RUN_COLUMNS, "machine"]], graphs[~graphs.index.duplicated()])

    def runtime_versions(self) -> set[str]:
        """Those of ONNX Runtime that the runs for training had."""
        return set(self.of_default_sessions(["onnxruntime", "min_ms"])["onnxruntime"])

    def count_other_sessions(self) -> int:
        """The successful runs that `for_training` leaves out."""
        return int(
            (~self.current(["default_session", "min_ms"]).dropna()["default_session"].astype(bool)).sum()
        )

    def of_default_sessions(self, columns: list[str]) -> pd.DataFrame:
        """Without the runs that lack one of the columns, as a failed one lacks its times."""
        table = self.current([*columns, "default_session"]).dropna()
        return table[table["default_session"].astype(bool)]

    @cached_property
    def _machine(self) -> MachineProfile:
        return local_profile(self._home)

    def _key(self, case: Case) -> str:
        return case.key(self._machine.kind, onnxruntime.__version__)

    def _record(self, case: Case, measurement: Measurement) -> dict[str, object]:
        record = asdict(measurement)
        del record["best"], record["real_time_factor"]
        if generation := record.pop("generation"):
            record["generation"] = json.dumps(generation)
        return {
            **record,
            **{nested: json.dumps(record[nested]) for nested in ("options", "shapes")},
            "machine": self._machine.kind,
            "onnxruntime": onnxruntime.__version__,
            "key": self._key(case),
            "default_session": case.options.is_default_session and not case.subject.plan,
            **self._machine.spec.row(),
            "num_cores": measurement.threads,
            **{column: float(case.subject.features.get(column, "nan")) for column in GRAPH_COLUMNS},
        }
