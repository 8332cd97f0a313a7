"""One case on its way through the rounds."""

import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import onnxruntime

from onnx_eta.arguments import shown_name
from onnx_eta.collection.timing.cases import Case
from onnx_eta.collection.timing.host.contention import ContentionMonitor
from onnx_eta.collection.timing.host.stability import instability, is_confirmed
from onnx_eta.collection.timing.inputs.idle_parts import idle_warnings
from onnx_eta.collection.timing.measurement import Measurement, summary
from onnx_eta.collection.timing.options import MeasureOptions
from onnx_eta.collection.timing.workers.worker import Worker, WorkerError
from onnx_eta.features.generation.plans import Plan
from onnx_eta.hardware.profile_store import LOCAL
from onnx_eta.inference.results.generations import Generation, tokens_per_second

_UNCONTENDED_ROUNDS = 3
_FEWEST_GENERATIONS, _ENOUGH_GENERATING_MS = 2, 20_000
_OTHER_LENGTH = 0.05


class TimedCase:
    """Once a step has failed, `error` says why and the later steps do nothing."""

    def __init__(self, case: Case, worker: Worker) -> None:
        self.case, self.worker = case, worker
        self.error = case.subject.error
        self.rounds: list[list[float]] = []
        self.threads = case.options.intra_op_threads
        self._paces: list[float] = []
        self._id = uuid.uuid4().hex[:16]
        self._load_ms = 0.0

    def await_start(self) -> None:
        with self._step():
            self.worker.await_start()

    def load(self) -> None:
        subject, options = self.case.subject, self.case.options
        own_trace = replace(options, profile_path=f"{options.profile_path}_{self._id}")
        with self._step():
            if subject.script:
                self._load_ms, provider = self._call("load_loop", subject.script, own_trace)
            else:
                self._load_ms, provider = self._call(
                    "load", subject.path, own_trace, subject.feeds, subject.real_inputs
                )
            if provider != options.provider:
                raise WorkerError(
                    f"The {options.provider} provider did not start, and ONNX Runtime would have used "
                    f"{provider}. Check its driver and libraries, or pass --provider {provider}."
                )
            for _ in range(0 if subject.script else options.warmup or 0):
                self._call("run")

    def time_round(self, seconds: float, monitor: ContentionMonitor) -> None:
        if self._has_generated_enough:
            return
        with self._step():
            samples, pace = monitor.watch(
                self.threads, lambda core: self._call("round", seconds, core, lasting=seconds)
            )
            self.rounds.append(samples)
            self._paces.append(pace)

    def needs_more(self, monitor: ContentionMonitor) -> bool:
        if self.error or self._has_generated_enough or len(self.rounds) >= 2 * self.case.options.rounds:
            return False
        return sum(map(monitor.is_uncontended, self._paces)) < _UNCONTENDED_ROUNDS or not is_confirmed(
            self.rounds
        )

    @property
    def _has_generated_enough(self) -> bool:
        """One generation can take minutes, and is an average of many steps already."""
        options = self.case.options
        if not self.case.subject.script or options.rounds != MeasureOptions.rounds:
            return False
        is_long = sum(map(sum, self.rounds)) > max(_ENOUGH_GENERATING_MS, 1e3 * options.seconds)
        return is_long and len(self.rounds) >= _FEWEST_GENERATIONS

    def finish(self, other_load: float) -> Measurement:
        subject, options = self.case.subject, self.case.options
        figures: dict[str, Any] = {}
        warnings = list(subject.warnings)
        with self._step():
            seconds = self._audio_seconds(warnings)
            peak_mb, profile = self._call("finish")
            figures = {"load_ms": round(self._load_ms, 3), "peak_memory_mb": round(peak_mb, 1)}
            figures |= {"profile": profile, **summary(self.rounds)}
            figures["real_time_factor"] = seconds and figures["average_ms"] / (1e3 * seconds)
            figures["generation"] = subject.plan and self._generation(subject.plan, figures["average_ms"])
            warnings += instability(self.rounds, options.intra_op_threads, other_load)
            warnings += self._idle_parts() if subject.deciders else []
        self.worker.stop()
        return Measurement(
            model=subject.name,
            variant=options.variant,
            machine=LOCAL,
            threads=options.intra_op_threads,
            warnings=warnings,
            error=self.error,
            provider=options.provider,
            id=self._id,
            measured_at=datetime.now(UTC),
            digest=subject.digest,
            shapes={name: feed.shape for name, feed in subject.feeds.items()},
            onnxruntime=onnxruntime.__version__,
            options=options,
            samples_ms=self.rounds,
            **figures,
        )

    def _generation(self, plan: Plan, total_ms: float) -> Generation:
        first_ms = self._call("first_token_share") * total_ms
        rate = tokens_per_second(plan.new_tokens - 1, total_ms / plan.windows - first_ms)
        return Generation(
            plan.prompt_tokens, plan.windows * plan.new_tokens, first_ms, rate, total_ms, plan.cache_mb, {}
        )

    def _audio_seconds(self, warnings: list[str]) -> float | None:
        """Of all clips in the batch."""
        subject = self.case.subject
        if not subject.audio_seconds:
            return None
        first_input = next(iter(subject.feeds.values())).shape
        asked_for = subject.audio_seconds * (first_input[0] if len(first_input) > 1 else 1)
        if not subject.waveform:
            return asked_for
        spoken = float(self._call("output_size", subject.waveform.output) / subject.waveform.hertz)
        if abs(spoken / asked_for - 1) > _OTHER_LENGTH:
            warnings.append(
                f"The data decides how long the speech is. It was {spoken:.3g} seconds, not {asked_for:g}, "
                "and the real-time factor is for that."
            )
        return spoken or None

    def _idle_parts(self) -> list[str]:
        """From one more run, traced, with the file's own nodes. If that fails, the timing still stands."""
        subject = self.case.subject
        with tempfile.TemporaryDirectory(prefix="onnx-eta-") as folder, suppress(WorkerError):
            traced = replace(
                self.case.options, variant="disable_all", profiling=True, profile_path=f"{folder}/trace"
            )
            self._call("load", subject.path, traced, subject.feeds, subject.real_inputs)
            self._call("run")
            return idle_warnings(Path(self._call("finish")[1]), subject.deciders)
        return []

    def _call(self, method: str, *arguments: object, lasting: float = 0) -> Any:
        if self.error:
            raise WorkerError(self.error)
        script = self.case.subject.script
        runs = script.windows * (len(script.steps) + 1) if script else 1
        return self.worker.call(
            method, *arguments, timeout=runs * (self.case.options.timeout_seconds or 0) + lasting
        )

    @contextmanager
    def _step(self) -> Iterator[None]:
        try:
            yield
        except WorkerError as error:
            self.error = self.error or shown_name(f"{self.case.subject.name}: {error}")
            self.worker.stop()
