"""Time networks' operators until a deadline: prepare them while the host is busy, and time them when calm."""

import logging
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import onnxruntime
import psutil

from onnx_eta.collection import specimens
from onnx_eta.collection.host_lock import host_to_ourselves
from onnx_eta.collection.operator_runs import OperatorRuns
from onnx_eta.collection.timing.calm import Lookout
from onnx_eta.collection.timing.stability import foreign_cpu_seconds
from onnx_eta.collection.timing.tracing import Specimen, Trace
from onnx_eta.collection.timing.worker import Worker, WorkerError
from onnx_eta.errors import InputError
from onnx_eta.features.bindings import Bindings
from onnx_eta.features.quotas import free_memory_mb

log = logging.getLogger(__name__)

_WAITING_NETWORKS = 6
_SECONDS_PER_WAITING_NETWORK = 25  # each needs workers, which a short budget has no time to start
_SPARE_MB = 1500
_PATIENCE_SECONDS = 0.25  # with every worker taken, for a calm spell
_STORE_EVERY_SECONDS = 15
_BUSY_CORES = 0.7
_FEWEST_NETWORKS = 85  # with fewer, luck decides whether a predictor passes its validation
_MOST_OVERTIME_SECONDS = 120


def collect_operators(
    store: OperatorRuns,
    seconds: float,
    threads: Sequence[int],
    errors: Mapping[str, float],
    like: Sequence[Path],
    bindings: Bindings,
) -> int:
    """Gives how many rows were added. Families with larger `errors` are sampled more.

    It takes longer than `seconds` if the store would otherwise hold too few networks to validate on.
    """
    stored = store.read(["index", "family", "onnxruntime"])
    usable = stored["family"].ne(specimens.OWN) & stored["onnxruntime"].eq(onnxruntime.__version__)
    with host_to_ourselves(), tempfile.TemporaryDirectory(prefix="onnx-eta-calibration-") as folder:
        first = int(stored["index"].max()) + 1 if len(stored) else 0
        supply = chain(specimens.around(like, bindings), specimens.generated(Path(folder), first, errors))
        bench = _Bench(store, threads, Path(folder), _FEWEST_NETWORKS * len(threads) - int(usable.sum()))
        try:
            bench.work(supply, time.monotonic() + seconds)
        finally:
            bench.close()
    return bench.stored


@dataclass
class _Bench:
    store: OperatorRuns
    threads: Sequence[int]
    folder: Path
    lacking_rows: int
    stored: int = 0
    _lookout: Lookout = field(default_factory=Lookout)
    _idle: list[Worker] = field(default_factory=list)
    _waiting: list[Trace] = field(default_factory=list)
    _due: list[Trace] = field(default_factory=list)
    """Each gets one round between two loads, so that its rounds meet different spells of the host."""
    _timed: list[Trace] = field(default_factory=list)
    _rows: list[dict[str, Any]] = field(default_factory=list)
    _busy_batches: int = 0

    def work(self, supply: Iterator[Specimen], deadline: float) -> None:
        self._start_batch()
        progressed = time.monotonic()
        affordable = max((deadline - progressed) / _SECONDS_PER_WAITING_NETWORK, 2)
        most_waiting = min(_WAITING_NETWORKS, round(affordable)) * len(self.threads)
        while (now := time.monotonic()) < deadline + _MOST_OVERTIME_SECONDS * (self.lacking_rows > 0):
            if trace := self._next_to_play():
                self._play(trace)
                progressed = time.monotonic()
            elif self._timed:
                self._read(self._timed.pop())
            elif not self._waiting or (len(self._waiting) < most_waiting and free_memory_mb() > _SPARE_MB):
                self._load(next(supply))
                self._due, progressed = self._waiting.copy(), time.monotonic()
            else:
                self._due = self._waiting.copy()
                if now - progressed > _PATIENCE_SECONDS:
                    self._play(self._waiting[0])
            if now - self._batch_start > _STORE_EVERY_SECONDS:
                self._store_batch()
                self._report(deadline - now)

    def close(self) -> None:
        try:
            self._store_batch()
        finally:
            for worker in self._workers:
                worker.stop()

    @property
    def _workers(self) -> list[Worker]:
        return [*self._idle, *(trace.worker for trace in (*self._waiting, *self._timed))]

    def _report(self, seconds_left: float) -> None:
        left = f"{max(seconds_left, 0):.0f} s to go"
        if seconds_left < 0 < self.lacking_rows:
            left = f"going on for longer, since validation needs {_FEWEST_NETWORKS}"
        log.info("Timed the operators of %d networks; %s", self.stored // len(self.threads), left)

    def _next_to_play(self) -> Trace | None:
        promising = set(filter(self._lookout.is_worth_trying, {trace.threads for trace in self._due}))
        return next((trace for trace in self._due if trace.threads in promising), None)

    def _play(self, trace: Trace) -> None:
        self._due.remove(trace)
        try:
            if trace.play(self._lookout):
                self._waiting.remove(trace)
                self._timed.append(trace)
        except WorkerError as error:
            self._waiting.remove(trace)
            self._give_up(trace, error)

    def _load(self, specimen: Specimen) -> None:
        for threads in self.threads:
            is_new = not self._idle
            trace = Trace(specimen, threads, Worker(0.9 * free_memory_mb()) if is_new else self._idle.pop())
            self._waiting.append(trace)
            try:
                if is_new:
                    trace.worker.await_start()
                trace.load(self.folder)
            except WorkerError as error:
                self._give_up(self._waiting.pop(), error)

    def _read(self, trace: Trace) -> None:
        try:
            self._rows.append(trace.row())
            self._idle.append(trace.worker)
            self.lacking_rows -= trace.specimen.family != specimens.OWN
        except WorkerError as error:
            self._give_up(trace, error)

    def _give_up(self, trace: Trace, error: WorkerError) -> None:
        trace.worker.stop()
        is_own = trace.specimen.family == specimens.OWN
        log.log(
            logging.WARNING if is_own else logging.DEBUG, "Passed over %s: %s", trace.specimen.name, error
        )

    def _foreign_seconds(self) -> float:
        return foreign_cpu_seconds([worker.process for worker in self._workers])

    def _start_batch(self) -> None:
        self._batch_start, self._foreign_before = time.monotonic(), self._foreign_seconds()

    def _store_batch(self) -> None:
        """What was timed while other programs had our cores is of no use."""
        load = (self._foreign_seconds() - self._foreign_before) / max(time.monotonic() - self._batch_start, 5)
        rows, self._rows = self._rows, []
        self._start_batch()
        if load < _BUSY_CORES + max((psutil.cpu_count() or 1) - max(self.threads), 0):
            self._busy_batches = 0
            if rows:
                self.store.add(rows)
                self.stored += len(rows)
            return
        self._busy_batches += 1
        log.warning("Other programs kept %.1f cores busy, so the last timings were dropped", load)
        if self._busy_batches == 2:
            raise InputError(
                f"This host is too busy to measure: other programs keep {load:.1f} cores busy. Stop them, "
                "and calibrate again. What was measured before is kept."
            )
