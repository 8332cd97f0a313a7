"""Add up the answers for a generation's runs, and what its loop takes between them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from onnx_eta.columns import TARGETS
from onnx_eta.features.generation.plans import Plan
from onnx_eta.inference.cases import Part
from onnx_eta.inference.generation.breakdowns import whole_breakdown
from onnx_eta.inference.predictor import Answer
from onnx_eta.inference.results.generations import Generation, tokens_per_second

Figure = Callable[[Answer], float]


@dataclass(frozen=True)
class Totals:
    plan: Plan
    parts: Sequence[Part]
    row: int
    """Which of the settings it is for."""

    @property
    def answer(self) -> Answer:
        estimates = {}
        for target in TARGETS:
            loop_ms = 0 if target == "stddev_ms" else self._all_loop_ms
            for name, figure in zip(
                (target, f"low_{target}", f"high_{target}"), _figures(target), strict=True
            ):
                estimates[name] = loop_ms + sum(
                    each.times * figure(each.answers[self.row]) for each in self.parts
                )
        last = self.parts[-1].answers[self.row]
        breakdown = last.breakdown and whole_breakdown(
            self.parts, self.row, self._all_loop_ms, self._vocabulary
        )
        return Answer(last.method, estimates, [], self._warnings, last.origin, breakdown)

    @property
    def generation(self) -> Generation:
        plan, later_tokens = self.plan, self.plan.new_tokens - 1
        first, first_low, first_high = (
            self._loop_ms + self._of_a_window(figure, "encoder", "prefill")
            for figure in _figures("average_ms")
        )
        later, later_low, later_high = (
            later_tokens * self._loop_ms + self._of_a_window(figure, "decode")
            for figure in _figures("average_ms")
        )
        interval = {
            "first_token_ms": (first_low, first_high),
            "total_ms": (plan.windows * (first_low + later_low), plan.windows * (first_high + later_high)),
        }
        if later_tokens:
            interval["tokens_per_second"] = 1e3 * later_tokens / later_high, 1e3 * later_tokens / later_low
        return Generation(
            plan.prompt_tokens,
            plan.windows * plan.new_tokens,
            first,
            tokens_per_second(later_tokens, later),
            plan.windows * (first + later),
            plan.cache_mb,
            interval,
        )

    @property
    def step_ms(self) -> float:
        """Of the last part."""
        return self._loop_ms + float(self.parts[-1].answers[self.row].estimates["average_ms"])

    def _of_a_window(self, figure: Figure, *phases: str) -> float:
        chosen = (each for each in self.parts if each.phase in phases)
        return sum(each.times * figure(each.answers[self.row]) for each in chosen) / self.plan.windows

    @property
    def _vocabulary(self) -> int:
        outputs = self.parts[-1].model.analysis.inspection.outputs
        return (outputs.get(self.plan.generator.later.logits) or (0,))[-1] or 0

    @property
    def _loop_ms(self) -> float:
        """For each step."""
        generator = self.plan.generator
        logit_ns = generator.library.sampled_logit_ns if generator.samples else generator.library.logit_ns
        return generator.library.step_ms + self.plan.batch * self._vocabulary * logit_ns / 1e6

    @property
    def _all_loop_ms(self) -> float:
        return self.plan.windows * self.plan.new_tokens * self._loop_ms

    @property
    def _warnings(self) -> list[str]:
        """One that holds only for some phases names them. The middle step speaks for the others."""
        phases: dict[str, list[Part]] = {}
        for part in self.parts:
            phases.setdefault(part.phase, []).append(part)
        said: dict[str, list[str]] = {}
        for phase, parts in phases.items():
            for warning in parts[len(parts) // 2].answers[self.row].warnings:
                said.setdefault(warning, []).append(phase)
        return self.plan.warnings + [
            warning if len(where) == len(phases) else f"In the {' and '.join(where)} phase: {warning}"
            for warning, where in said.items()
        ]


def _figures(target: str) -> list[Figure]:
    """The estimate, and its interval's ends. A predictor errs the same way in each run, so those add up too."""
    return [
        lambda answer: answer.estimates[target],
        lambda answer: answer.interval(target)[0],
        lambda answer: answer.interval(target)[1],
    ]
