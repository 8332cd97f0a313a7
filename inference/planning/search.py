"""Find the fewest machines and workers of one kind that keep a limit on the latency."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import takewhile

import numpy as np

from onnx_eta.errors import InputError
from onnx_eta.inference.cases import Case
from onnx_eta.inference.grid import Grid
from onnx_eta.inference.planning import neighbours
from onnx_eta.inference.planning.queues import Service, latencies_ms
from onnx_eta.inference.results.deployments import Deployment
from onnx_eta.inference.results.predictions import Prediction

MOST_LOAD = 0.9  # beyond it, the error of a predicted time decides whether the queue ever empties
_LEAST_LOAD = 0.005  # even fewer requests wait than p99 leaves out
_IDLE = 1e-4  # a load. At less, the simulation's clock would lose its precision
_USABLE_MEMORY = 0.9
BATCHES = (1, 2, 4, 8, 16, 32)


@dataclass(frozen=True)
class Demand:
    rate: float
    p99_ms: float
    batches: Sequence[int]
    upper_end: bool
    memory_budget_mb: float | None

    def __post_init__(self) -> None:
        limits = {"--rate": self.rate, "--p99-ms": self.p99_ms, "--memory-budget-mb": self.memory_budget_mb}
        for flag, value in limits.items():
            if value is not None and not 0 < value <= 1e9:
                raise InputError(f"{flag} can't be {value:g}. Give a number above zero, of up to a billion.")
        if not all(1 <= each <= 1024 for each in self.batches):
            raise InputError("A batch must be from 1 to 1,024. Change --batch.")


class Search:
    """For one model on one machine, whose thread counts and variants are the grid's settings."""

    def __init__(self, grid: Grid, cases: Sequence[Case], shares: Sequence[float], demand: Demand) -> None:
        self._grid, self._cases, self._shares, self._demand = grid, cases, shares, demand
        self._host, self._batched = grid.settings[0].machine, cache(self._with_batch)
        self._cores = self._host.cores or max(host.spec.num_cores for host, _ in grid.settings)
        self._room_mb = min(
            _USABLE_MEMORY * (self._host.memory_mb or math.inf), demand.memory_budget_mb or math.inf
        )
        self._percentiles = cache(self._simulate)

    def deployments(self) -> Iterator[Deployment]:
        """For each setting the smallest batch that holds, and then each larger one that needs less."""
        for row in range(len(self._grid.settings)):
            fewest = math.inf
            for batch in takewhile(self._batched, sorted(self._demand.batches)):
                if found := self._smallest(row, batch, fewest):
                    fewest = found.count * found.workers
                    yield found
                if fewest == 1 or self._run_ms(self._batched(batch), row).min() > self._demand.p99_ms:
                    break

    def rejection(self) -> str:
        rows, where = (
            range(len(self._grid.settings)),
            f"{self._cases[0].predictions[0].model} on {self._host.name}",
        )
        if not self._batched(batch := min(self._demand.batches)):
            return f"{where}: the file takes no batch of {batch}. Leave out --batch."
        if not any(self._room(row, batch) for row in rows):
            return (
                f"{where}: one worker needs {self._peak_mb(0, batch):,.0f} MB and {self._threads(0)} of "
                f"the cores, and there are {self._room_mb:,.0f} MB and {self._cores}."
            )
        idle_ms = min(self._percentiles(row, batch, 1, 0)[1] for row in rows)
        return (
            f"{where}: p99 is {idle_ms:,.3g} ms even when no request waits, and the limit is "
            f"{self._demand.p99_ms:g}. `onnx-eta advise` shows what would make the model faster."
        )

    def _smallest(self, row: int, batch: int, to_beat: float) -> Deployment | None:
        """With fewer workers in all than `to_beat`."""
        if not (room := self._room(row, batch)):
            return None
        rate, capacity = self._demand.rate, self.service(row, batch, room).capacity

        def holds(count: int, workers: int) -> bool:
            has_capacity = rate / count <= MOST_LOAD * self.service(row, batch, workers).capacity
            return (
                has_capacity
                and self._percentiles(row, batch, workers, rate / count)[1] <= self._demand.p99_ms
            )

        least = math.ceil(rate / (MOST_LOAD * capacity))
        most = math.ceil(
            min(
                rate / (_LEAST_LOAD * capacity),
                max((to_beat - 1) // room, 1) if to_beat < math.inf else math.inf,
            )
        )
        if least > most or not holds(most, room):
            return None
        enough = least
        while not holds(enough, room):
            least, enough = enough + 1, min(2 * enough, most)
        count = least + bisect_left(range(least, enough), True, key=lambda each: holds(each, room))
        workers = (
            1 + bisect_left(range(1, room), True, key=lambda each: holds(1, each)) if count == 1 else room
        )
        return self._deployment(row, batch, count, workers) if count * workers < to_beat else None

    def _deployment(self, row: int, batch: int, count: int, workers: int) -> Deployment:
        rate, price, first = (
            self._demand.rate / count,
            self._host.price_per_hour,
            self._cases[0].predictions[row],
        )
        warnings = [warning for case in self._cases for warning in case.predictions[row].warnings]
        if not self._host.cores:
            warnings.append(
                f"{self._host.name} names a CPU, so a machine was taken to have as many cores as the most "
                "--threads. Name a cloud type or a profile for a real machine's cores and memory."
            )
        if workers > 1 and self._cores > neighbours.MEASURED_CORES:
            warnings.append(
                "How workers slow each other was measured with two of them on two cores. For this wider "
                "machine it is extrapolated, so test the plan under load."
            )
        return Deployment(
            self._host.name,
            count,
            workers,
            self._threads(row),
            batch,
            rate / self.service(row, batch, workers).capacity,
            *self._percentiles(row, batch, workers, rate),
            workers * self._peak_mb(row, batch),
            price and count * price,
            cores=count * self._cores,
            model=first.model,
            variant=first.variant,
            warnings=list(dict.fromkeys(warnings)),
        )

    def _simulate(self, row: int, batch: int, workers: int, rate: float) -> tuple[float, float]:
        service = self.service(row, batch, workers)
        median, p99 = np.percentile(latencies_ms(service, max(rate, _IDLE * service.capacity)), [50, 99])
        return float(median), float(p99)

    def service(self, row: int, batch: int, workers: int) -> Service:
        known = sorted({batch, *(each for each in BATCHES if each < batch and self._batched(each))})
        times = np.array([self._run_ms(self._batched(each), row) for each in known]).T
        run_ms = np.array([np.interp(range(1, batch + 1), known, each) for each in times])
        heaviest = self._batched(batch)[int(np.argmax(run_ms[:, -1] * self._shares))]
        usual, spec = heaviest.predictions[row], self._grid.settings[row].machine.spec
        footprints = self._grid.footprints
        rates = footprints.file.metadata["neighbours"][footprints.cpu_for(self._host).name]
        step_ms = usual.average_ms / sum(part.times for part in heaviest.parts)
        room = self._cores // self._threads(row)
        slowdowns = neighbours.slowdowns(
            rates, spec, heaviest.footprints[row].footprint, step_ms, workers, room
        )
        return Service(self._shares, run_ms, usual.stddev_ms / usual.average_ms, slowdowns)

    def _with_batch(self, batch: int) -> Sequence[Case]:
        """Empty if the file does not allow it. A request that is a batch already gets no other."""
        if batch == 1:
            return self._cases
        with suppress(InputError):
            if all(case.predictions[0].batch == 1 for case in self._cases):
                return [self._grid.batched(case, batch) for case in self._cases]
        return []

    def _run_ms(self, cases: Sequence[Case], row: int) -> np.ndarray:
        def judged(each: Prediction) -> float:
            return each.interval["average_ms"][1] if self._demand.upper_end else each.average_ms

        return np.array([judged(case.predictions[row]) for case in cases])

    def _threads(self, row: int) -> int:
        return self._grid.settings[row].machine.spec.num_cores

    def _peak_mb(self, row: int, batch: int) -> float:
        return max(case.predictions[row].peak_memory_mb for case in self._batched(batch))

    def _room(self, row: int, batch: int) -> int:
        """The most workers that a machine has cores and memory for."""
        return int(min(self._cores // self._threads(row), self._room_mb / self._peak_mb(row, batch)))
