"""Time networks' operators until a deadline: load them while cores are contended, and else time them."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from onnx_eta.collection.timing.host.contention import ContentionMonitor
from onnx_eta.collection.timing.host.disturbances import BusyHostError, Disturbances
from onnx_eta.collection.timing.tracing import OWN, Trace, Workload
from onnx_eta.collection.timing.workers.worker import Worker, WorkerError
from onnx_eta.features.per_operator.timing_form import Timing
from onnx_eta.hardware.quotas import free_memory_mb

log = logging.getLogger(__name__)

_WAITING_NETWORKS = 6
_SECONDS_PER_WAITING_NETWORK = 25  # each needs workers, which a short budget has no time to start
_SPARE_MB = 1500
_LONGEST_WAIT_SECONDS = 0.25  # how long to wait for an uncontended core when no more can be loaded
_STORE_EVERY_SECONDS = 15
_MOST_OVERTIME_SECONDS = 180


@dataclass
class KernelBench:
    store: Callable[[list[Timing]], None]
    threads: Sequence[int]
    folder: Path
    lacking_rows: int = 0
    """Of generated networks. It goes on past its deadline until it has them."""
    _stored: int = 0
    _was_disturbed: bool = False
    _monitor: ContentionMonitor = field(default_factory=ContentionMonitor)
    _idle: list[Worker] = field(default_factory=list)
    _waiting: list[Trace] = field(default_factory=list)
    _due: list[Trace] = field(default_factory=list)
    """Each gets one round between two loads, so that its rounds are spread over time."""
    _timed: list[Trace] = field(default_factory=list)
    _rows: list[Timing] = field(default_factory=list)

    def run(self, workloads: Iterator[Workload], deadline: float) -> int:
        """Until the deadline, or the last of the workloads. Gives how many rows it stored."""
        self._disturbances = Disturbances(max(self.threads))
        try:
            self._work(workloads, deadline)
        finally:
            self._close()
        if self._was_disturbed and (self.lacking_rows > 0 or not self._stored):
            raise BusyHostError
        return self._stored

    def _work(self, workloads: Iterator[Workload], deadline: float) -> None:
        progressed = stored_at = time.monotonic()
        affordable = max((deadline - progressed) / _SECONDS_PER_WAITING_NETWORK, 2)
        most_waiting = min(_WAITING_NETWORKS, round(affordable)) * len(self.threads)
        while (now := time.monotonic()) < self._end(deadline):
            if trace := self._next_to_time():
                self._time_round(trace)
                progressed = time.monotonic()
            elif self._timed:
                self._read(self._timed.pop())
            elif self._has_room(most_waiting) and (workload := next(workloads, None)):
                self._load(workload)
                self._due, progressed = self._waiting.copy(), time.monotonic()
            elif not self._waiting:
                return
            else:
                self._due = self._waiting.copy()
                if now - progressed > _LONGEST_WAIT_SECONDS:
                    self._time_round(self._waiting[0])
            if now - stored_at > _STORE_EVERY_SECONDS or now >= self._end(deadline):
                if not self._store_batch():
                    self._drop_unfinished()
                    self._disturbances.wait_until_over(self._end(deadline))
                stored_at = time.monotonic()
                self._report(deadline - stored_at)

    def _has_room(self, most_waiting: int) -> bool:
        return not self._waiting or (len(self._waiting) < most_waiting and free_memory_mb() > _SPARE_MB)

    def _end(self, deadline: float) -> float:
        is_lacking = self.lacking_rows > _generated(self._rows)
        return deadline + _MOST_OVERTIME_SECONDS * is_lacking

    def _close(self) -> None:
        try:
            self._store_batch()
        finally:
            self._drop_unfinished()
            for worker in self._idle:
                worker.stop()

    def _report(self, seconds_left: float) -> None:
        left = f"{max(seconds_left, 0):.0f} s to go"
        if seconds_left < 0 < self.lacking_rows:
            left = "going on for longer, since validation needs more"
        log.info("Timed the operators of %d networks; %s", self._stored // len(self.threads), left)

    def _next_to_time(self) -> Trace | None:
        promising = set(filter(self._monitor.is_worth_trying, {trace.threads for trace in self._due}))
        return next((trace for trace in self._due if trace.threads in promising), None)

    def _time_round(self, trace: Trace) -> None:
        self._due.remove(trace)
        try:
            if trace.time_round(self._monitor):
                self._waiting.remove(trace)
                self._timed.append(trace)
        except WorkerError as error:
            self._waiting.remove(trace)
            self._skip(trace, error)

    def _load(self, workload: Workload) -> None:
        for threads in self.threads:
            is_new = not self._idle
            trace = Trace(workload, threads, Worker(0.9 * free_memory_mb()) if is_new else self._idle.pop())
            self._waiting.append(trace)
            try:
                if is_new:
                    trace.worker.await_start()
                trace.load(self.folder)
            except WorkerError as error:
                self._skip(self._waiting.pop(), error)

    def _read(self, trace: Trace) -> None:
        try:
            self._rows.append(trace.row())
            self._idle.append(trace.worker)
        except WorkerError as error:
            self._skip(trace, error)

    def _skip(self, trace: Trace, error: WorkerError) -> None:
        trace.worker.stop()
        is_own = trace.workload.family == OWN
        log.log(
            logging.WARNING if is_own else logging.DEBUG, "Passed over %s: %s", trace.workload.name, error
        )

    def _store_batch(self) -> bool:
        """What was timed while other programs had our cores is of no use. Says whether it was kept."""
        rows, self._rows = self._rows, []
        if self._disturbances.occurred():
            self._was_disturbed = True
            return False
        if rows:
            self.store(rows)
            self._stored += len(rows)
            self.lacking_rows -= _generated(rows)
        return True

    def _drop_unfinished(self) -> None:
        for trace in (*self._waiting, *self._timed):
            trace.worker.stop()
        self._waiting, self._due, self._timed = [], [], []


def _generated(rows: list[Timing]) -> int:
    return sum(row["family"] != OWN for row in rows)
