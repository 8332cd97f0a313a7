"""Add to the bank what it lacks for this host's CPU."""

import logging
import tempfile
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

from onnx_eta.collection.bank import loading, real_models, side_by_side
from onnx_eta.collection.bank.files import MOST_BYTES_PER_CPU, Bank, Part, Recording
from onnx_eta.collection.bank.gaps import recorded, thinnest_first
from onnx_eta.collection.calibration import fingerprinting, probing, workloads
from onnx_eta.collection.networks.sampling import Sample
from onnx_eta.collection.timing.host.disturbances import Disturbances
from onnx_eta.collection.timing.host.lock import host_to_ourselves
from onnx_eta.collection.timing.kernel_bench import KernelBench
from onnx_eta.errors import InputError
from onnx_eta.hardware.quotas import usable_cores
from onnx_eta.home import Home

log = logging.getLogger(__name__)

Task = TypeVar("Task")
Rows = list[dict[str, Any]]

_CLOSING_SECONDS = 15  # for the last round, and for compressing
_SPARE_BYTES = 100_000  # for the parts other than the kernel timings, and for the last batch of those


class _FullError(Exception):
    """The CPU has had its share of the repository."""


def record(bank: Bank, cpu: str, minutes: float, threads: Sequence[int], parts: Sequence[Part]) -> Recording:
    """Each part is saved as it grows, and a later call goes on with what is still lacking."""
    deadline = time.monotonic() + 60 * minutes - _CLOSING_SECONDS
    if bank.bytes_of(cpu) > MOST_BYTES_PER_CPU - _SPARE_BYTES:
        raise InputError(f"The bank is full for {cpu}. Remove its oldest recording to make room.")
    with host_to_ourselves(), tempfile.TemporaryDirectory(prefix="onnx-eta-bank-") as folder:
        recording = bank.start_recording(cpu, probing.profile_machine(Home(Path(folder)), cpu))
        recorder = _Recorder(bank, cpu, recording, threads, Path(folder), deadline)
        for part in parts:
            getattr(recorder, part)()
    return recording


def lacking_side_by_side(bank: Bank, cpu: str) -> list[Sample]:
    visits, samples = (
        Counter(row["name"] for row in recorded(bank, cpu, "side_by_side")),
        list(side_by_side.fixed_set()),
    )
    return [
        each for visit in range(side_by_side.VISITS) for each in samples if visits[each.network.name] <= visit
    ]


def lacking_loading(bank: Bank, cpu: str) -> list[Sample]:
    done = {row["index"] for row in recorded(bank, cpu, "loading")}
    samples = (loading.network_to_load(index) for index in loading.INDICES if index not in done)
    return [each for each in samples if loading.is_affordable(each)]


def lacking_real_models(bank: Bank, cpu: str, threads: Sequence[int]) -> Rows:
    done = set(map(real_models.identity, recorded(bank, cpu, "real_models")))
    return [case for case in real_models.listed_cases(threads) if real_models.identity(case) not in done]


@dataclass
class _Recorder:
    """It has a method for each `Part`."""

    bank: Bank
    cpu: str
    recording: Recording
    threads: Sequence[int]
    folder: Path
    deadline: float

    def side_by_side(self) -> None:
        samples = lacking_side_by_side(self.bank, self.cpu) if usable_cores() > 1 else []
        self._in_batches(
            "side_by_side", samples, 20, partial(side_by_side.time_side_by_side, folder=self.folder)
        )

    def loading(self) -> None:
        samples = lacking_loading(self.bank, self.cpu)
        self._in_batches("loading", samples, 25, partial(loading.time_loading, folder=self.folder))

    def real_models(self) -> None:
        if not real_models.listed_cases(self.threads):
            log.warning(
                "The real models are left out. To make them, run: python benchmarks/real_model_set.py"
            )
        cases = lacking_real_models(self.bank, self.cpu, self.threads)
        self._in_batches("real_models", cases, 32, real_models.time_real_models)

    def timings(self) -> None:
        room = MOST_BYTES_PER_CPU - _SPARE_BYTES - self.bank.bytes_of(self.cpu)

        def keep(batch: Rows) -> None:
            if self.recording.append("timings", batch) > room:
                raise _FullError

        done = {row["name"] for row in recorded(self.bank, self.cpu, "timings")}
        first = fingerprinting.samples(name for name in fingerprinting.NETWORKS if name not in done)
        samples = chain(first, thinnest_first(self.bank, self.cpu, fingerprinting.NETWORKS))
        supply = workloads.generated(self.folder, samples)
        with suppress(_FullError):
            KernelBench(keep, self.threads, self.folder).run(supply, self.deadline)
        self.recording.compact("timings")

    def _in_batches(
        self,
        part: Part,
        tasks: Sequence[Task],
        size: int,
        measure: Callable[[Sequence[Task]], Iterable[dict[str, Any]]],
    ) -> None:
        """A batch that was disturbed is done again. One is not begun unless there is time for it."""
        waiting = deque(tasks[start : start + size] for start in range(0, len(tasks), size))
        disturbances, longest = Disturbances(max(2, *self.threads)), 0.0
        while waiting and (start := time.monotonic()) + longest < self.deadline:
            log.info("Recording %s: %d to go", part.replace("_", " "), sum(map(len, waiting)))
            rows = list(measure(waiting[0]))
            longest = max(longest, time.monotonic() - start)
            if disturbances.occurred():
                disturbances.wait_until_over(self.deadline)
            else:
                self.recording.append(part, rows)
                waiting.popleft()
        self.recording.compact(part)
