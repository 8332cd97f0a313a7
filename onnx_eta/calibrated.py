"""Predict with a machine's calibrated predictor, kernel by kernel."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import onnxruntime

from onnx_eta.features.bindings import Bindings
from onnx_eta.features.blind_spots import OTHER_RUNTIME_OFF_BY, WIDER, BlindSpot
from onnx_eta.features.execution.attribution import attribute
from onnx_eta.features.execution.breakdown import Breakdown, break_down, is_compute_bound
from onnx_eta.features.execution.kernel_rows import KERNEL_COLUMNS, kernel_rows
from onnx_eta.features.execution.kernels import execution_of
from onnx_eta.features.execution.runtime_graph import NotOptimisedError, runtime_graph, unoptimised_graph
from onnx_eta.features.inspection import Analysis
from onnx_eta.features.local_machine import describe_system
from onnx_eta.features.machines import Machine
from onnx_eta.features.open_questions import listed
from onnx_eta.features.predictions import Answer, origin_in
from onnx_eta.features.profile_store import LOCAL
from onnx_eta.registry.calibrated import CalibratedFile, KernelAnswer

_NEGLIGIBLE_SHARE = 0.005
_FASTER_THAN_ROOFLINE, _SLOWER_THAN_ROOFLINE = 2.5, 8  # nine in ten measured operators lie between
_FAR_BEYOND = math.log(2)
# If only one of two CPUs has it. AVX2 decides whether convolutions are blocked, and AVX-512 how wide.
_OFF_BY_WITHOUT = {"avx2": 1.8, "avx512f": 1.3}
_OTHER_SETS_OFF_BY = 1.1


@dataclass
class Executed:
    """One model at one optimisation level."""

    analysis: Analysis
    bindings: Bindings
    variant: str

    def __post_init__(self) -> None:
        path, self.spots = Path(self.analysis.inspection.model), []
        try:
            graph = runtime_graph(path, self.bindings, self.variant)
        except NotOptimisedError as error:
            graph = unoptimised_graph(path, self.bindings)
            reason = f"ONNX Runtime can't load this model ({error}), so its fusions are not known. {WIDER}"
            self.spots.append(BlindSpot(reason, shorter=1.6, longer=1.3))
        if self.analysis.inspection.macs is None:
            self.spots.append(
                BlindSpot(f"The data decides how much work there is. {WIDER}", shorter=2, longer=2)
            )
        self.execution = execution_of(graph)
        self.kernels = [call.kernel for call in self.execution.calls]
        self.rows = kernel_rows(self.kernels)

    @cached_property
    def owners(self) -> list[tuple[str, str]]:
        return attribute(self.execution.calls, self.analysis.block, self.analysis.assumed_layers)

    def answer(self, predictor: CalibratedFile, host: Machine, *, breakdown: bool) -> Answer:
        threads, measured = host.spec.num_cores, predictor.metadata["threads"]
        setting = (
            min(max(threads, min(measured)), max(measured)),
            self.execution.edges,
            self.execution.entries,
        )
        operators, runs = [kernel.op for kernel in self.kernels], [call.runs for call in self.execution.calls]
        if operators:
            answer = predictor.answer(self.rows, operators, runs, setting)
            spots = [
                *self.spots,
                *_about_kernels(operators, answer),
                *_about_setting(predictor, host),
                *self._about_instructions(host),
            ]
        else:  # everything was folded, and the call is all that is left
            answer = predictor.answer(np.eye(1, len(KERNEL_COLUMNS), dtype="f"), ["Reshape"], [1], setting)
            spots = self.spots
        warnings = [*self.analysis.about_work, *(spot.warning for spot in spots)]
        parts = self._breakdown(answer, host) if breakdown else None
        return Answer("calibrated", answer.estimates, spots, warnings, origin_in(predictor.metadata), parts)

    def _breakdown(self, answer: KernelAnswer, host: Machine) -> Breakdown:
        bound = [is_compute_bound(kernel, host.probes, host.spec.num_cores) for kernel in self.kernels]
        totals = answer.estimates["average_ms"], answer.estimates["min_ms"]
        return break_down(self.owners, self.kernels, answer.shares.tolist(), bound, *totals)

    def _about_instructions(self, host: Machine) -> list[BlindSpot]:
        """At the highest level ONNX Runtime lays tensors out for the CPU that it finds, which is this one."""
        if self.variant != "enable_all" or host.name == LOCAL:
            return []
        here, there = set(describe_system().instruction_sets), set(host.instruction_sets)
        if here == there:
            return []
        factor = next(
            (off for name, off in _OFF_BY_WITHOUT.items() if name in here ^ there), _OTHER_SETS_OFF_BY
        )
        warning = (
            "The graph was optimised on this CPU, whose instruction sets differ from that machine's "
            f"({listed(sorted(here ^ there))}), so its kernels may too. {WIDER}"
        )
        return [BlindSpot(warning, factor, factor)]


def _about_kernels(operators: list[str], answer: KernelAnswer) -> list[BlindSpot]:
    spots = []
    if share := float(answer.shares[answer.unseen].sum()):
        names = listed(sorted({op for op, unseen in zip(operators, answer.unseen, strict=True) if unseen}))
        warning = (
            f"Calibration has not measured {names}, so {share:.1%} of this time is a roofline estimate. "
            f"{WIDER} `onnx-eta calibrate --like MODEL` measures what it can."
        )
        shorter = 1 / (1 - share + share / _FASTER_THAN_ROOFLINE)
        spots.append(BlindSpot(warning, shorter, 1 - share + share * _SLOWER_THAN_ROOFLINE))
    if (share := float(answer.shares[answer.excess > _FAR_BEYOND].sum())) > _NEGLIGIBLE_SHARE:
        factor = math.exp(0.1 * float(answer.shares @ answer.excess))
        warning = (
            f"{share:.0%} of this time is in layers over twice as large as any that were measured. {WIDER}"
        )
        spots.append(BlindSpot(warning, factor, factor))
    return spots


def _about_setting(predictor: CalibratedFile, host: Machine) -> list[BlindSpot]:
    threads = host.spec.num_cores
    spots, measured, version = [], predictor.metadata["threads"], predictor.metadata["onnxruntime"]
    if threads not in measured:
        factor = 1.1 * math.exp(0.5 * min(abs(math.log(threads / each)) for each in measured))
        warning = f"Calibration has not measured {threads} threads. {WIDER} Give it them with --threads."
        spots.append(BlindSpot(warning, factor, factor))
    if version != onnxruntime.__version__:
        remedy = "Run `onnx-eta calibrate` again" if host.name == LOCAL else f"Install onnxruntime=={version}"
        warning = (
            f"Calibration was with ONNX Runtime {version}, and {onnxruntime.__version__} is installed. "
            f"{WIDER} {remedy}."
        )
        spots.append(BlindSpot(warning, OTHER_RUNTIME_OFF_BY, OTHER_RUNTIME_OFF_BY))
    return spots
