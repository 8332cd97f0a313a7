"""From the winners to a champion: the export, the release gate's verdict, a version, and its promotion."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any

import dagster as dg
import pandas as pd

from onnx_eta.collection.store.run_store import RunStore
from onnx_eta.home import Home
from onnx_eta.orchestration.assets.previews import bullets, records
from onnx_eta.orchestration.assets.release.kind import PredictorKind, call, inputs
from onnx_eta.orchestration.pages import run_url
from onnx_eta.registry.backend.pages import version_url
from onnx_eta.registry.gate.rules import REFUSED, GateResult, Verdict
from onnx_eta.registry.tracking.trainings import CandidateRecord, TrainingRecord, record_training
from onnx_eta.registry.versions import retention
from onnx_eta.registry.versions.model_version import GateCheck
from onnx_eta.registry.versions.registry import Registry
from onnx_eta.training.common.export import PARITY_TOLERANCE, Export
from onnx_eta.training.common.trials import Trial, why_it_won, winner

log = logging.getLogger(__name__)

_CHECK = "gate"


def export_asset(kind: PredictorKind) -> dg.AssetsDefinition:
    @dg.asset(
        name=kind.keys.export,
        description=f"The winners of {kind.title}, fitted again on all rows, as one ONNX file.\n\n"
        f"On the validation rows it may differ from the trained models by {PARITY_TOLERANCE:.1%} at most.",
        ins=inputs(*kind.winner_keys.values(), step=kind.export),
        kinds={"onnx"},
        partitions_def=kind.partitions,
    )
    def exported(store: dg.ResourceParam[RunStore], **upstream: Any) -> dg.Output[Export]:
        export = call(kind.export, upstream, winners=kind.winners(upstream), store=store)
        size = round(export.model.ByteSize() / 2**20, 2)
        return dg.Output(export, metadata={"largest relative difference": export.parity, "MB": size})

    return exported


def verdict_asset(kind: PredictorKind) -> dg.AssetsDefinition:
    @dg.asset(
        name=kind.keys.verdict,
        description=f"Whether the new version of {kind.title} may replace the one in use, the champion.\n\n"
        "This is the release gate. It compares the two on validation rows that neither was fitted on.",
        ins=inputs(kind.keys.export, *kind.winner_keys.values(), step=kind.gate),
        partitions_def=kind.partitions,
    )
    def verdict(
        home: dg.ResourceParam[Home], store: dg.ResourceParam[RunStore], **upstream: Any
    ) -> dg.Output[GateResult]:
        export, winners = upstream[kind.keys.export], kind.winners(upstream)
        registry = Registry(home, export.subject)
        result = call(kind.gate, upstream, export=export, winners=winners, registry=registry, store=store)
        if export.fault:
            result = replace(result, verdict=Verdict(False, export.fault))
        figures = _figures(result.verdict.reason, result.verdict.comparisons)
        return dg.Output(result, metadata={"passed": result.verdict.passed, **figures})

    return verdict


def version_asset(kind: PredictorKind) -> dg.AssetsDefinition:
    @dg.asset(
        name=kind.keys.version,
        description=f"A new version of {kind.title} in MLflow, with a run for each candidate.\n\n"
        "It is registered whether or not the release gate passed it.",
        ins=inputs(
            kind.keys.export, kind.keys.verdict, *kind.candidate_keys(*kind.candidates), step=kind.data
        ),
        kinds={"mlflow"},
        partitions_def=kind.partitions,
    )
    def version(
        context: dg.AssetExecutionContext,
        home: dg.ResourceParam[Home],
        store: dg.ResourceParam[RunStore],
        **upstream: Any,
    ) -> dg.Output[int]:
        log.info("Recording the training in MLflow")
        export = upstream[kind.keys.export]
        rivals = [[upstream[key] for key in kind.candidate_keys(target)] for target in kind.candidates]
        table, example = call(kind.data, upstream, export=export, store=store)
        record = TrainingRecord(
            export.model,
            export.provenance,
            [_record_of(each, won=each is winner(trials)) for trials in rivals for each in trials],
            {"export_parity": export.parity},
            example,
            upstream[kind.keys.verdict],
            table=table,
            selection=" ".join(map(why_it_won, rivals)),
            started=min(each.started for trials in rivals for each in trials),
            dagster_url=run_url(context.run.run_id),
        )
        number = record_training(home, record, export.subject)
        told: dict[str, Any] = {"trained on": table.description, "winners": bullets(map(why_it_won, rivals))}
        return dg.Output(number, metadata=_linked(Registry(home, export.subject), number) | told)

    return version


def champion_asset(kind: PredictorKind) -> dg.AssetsDefinition:
    rule = "The new version is plausible, is no worse than the champion, and agrees with its export."

    @dg.asset(
        name=kind.keys.champion,
        description=f"The version of {kind.title} that `predict` and `serve` answer with.\n\n"
        "It is the new one, unless the release gate refused that.",
        ins=inputs(kind.keys.version, kind.keys.export),
        kinds={"mlflow"},
        check_specs=[dg.AssetCheckSpec(_CHECK, asset=kind.keys.champion, description=rule)],
        partitions_def=kind.partitions,
    )
    def champion(home: dg.ResourceParam[Home], **upstream: Any) -> Iterator[dg.MaterializeResult[None]]:
        registry = Registry(home, upstream[kind.keys.export].subject)
        yield promote_unless_refused(registry, upstream[kind.keys.version])

    return champion


def promote_unless_refused(registry: Registry, number: int) -> dg.MaterializeResult[None]:
    """A refusal fails the check and not the run, since nothing is broken."""
    version = registry.version(number)
    passed = version.gate != REFUSED
    log.info("Version %d %s the release gate", number, "passed" if passed else "was refused by")
    if passed:
        registry.promote(number)
    keep = retention.versions_to_keep()
    pruned = retention.prune(registry, keep) if keep else []
    check = dg.AssetCheckResult(
        check_name=_CHECK,
        passed=passed,
        description=version.gate_reason,
        metadata={"challenger": number, **_figures(version.gate_reason, version.comparisons)},
    )
    metadata = _linked(registry, champion) if (champion := registry.aliased()) else {"model": registry.name}
    metadata["outcome"] = f"Version {number} was {'promoted' if passed else 'refused'}. {version.gate_reason}"
    if pruned:
        metadata["pruned"] = ", ".join(map(str, pruned))
    return dg.MaterializeResult(metadata=metadata, check_results=[check])


def _record_of(trial: Trial[Any], *, won: bool) -> CandidateRecord:
    return CandidateRecord(
        trial.candidate.target,
        trial.candidate.name,
        won,
        trial.candidate.parameters,
        {split: (predicted, trial.measured[split]) for split, predicted in trial.predicted.items()},
        trial.importance,
        selection_error=trial.error,
        started=trial.started,
        ended=trial.ended,
    )


def _linked(registry: Registry, number: int) -> dict[str, Any]:
    link = dg.MetadataValue.url(version_url(registry.name, number))
    return {"model": registry.name, "version": number, "in MLflow": link}


def _figures(reason: str | None, comparisons: Sequence[GateCheck]) -> dict[str, Any]:
    table = {"comparisons": records(pd.DataFrame(map(asdict, comparisons)))} if comparisons else {}
    return {"reason": reason, **table}
