"""The sessions that a case opens in one process."""

from collections.abc import Sequence

from onnx_eta.features.generation.plans import Plan
from onnx_eta.features.memory.footprints import Session
from onnx_eta.inference.per_operator.optimised_model import OptimisedModel


def sessions_of(runs: Sequence[OptimisedModel], plan: Plan | None = None) -> list[Session]:
    """One for each file among the runs. With a `plan`, they are those of a generation."""
    by_file: dict[str, list[OptimisedModel]] = {}
    for run in runs:
        by_file.setdefault(run.analysis.inspection.model, []).append(run)
    caches = plan.generator.later.with_role("cache") if plan and plan.generator.shares_cache else []
    encoder = str(plan.generator.encoder.file) if plan and plan.generator.encoder else ""
    return [
        Session(
            own[-1].analysis,
            own[-1].body,
            [[call.node for call in run.execution.calls] for run in own],
            in_inputs={slot.filled_by for slot in caches},
            feeds_itself=bool(plan) and file != encoder,
        )
        for file, own in by_file.items()
    ]
