"""Record a training in MLflow: a parent run, a child run per candidate, and the registered models."""

from collections.abc import Mapping

import onnx
from mlflow.entities import LoggedModel

from onnx_eta.hardware.profiles import MachineProfile
from onnx_eta.home import Home, scratch_folder
from onnx_eta.inference.catalog.exported import stamp
from onnx_eta.inference.predictor import Subject
from onnx_eta.registry.backend.connection import connect, explaining_failures, logging_to
from onnx_eta.registry.backend.experiment import open_experiment
from onnx_eta.registry.tracking.descriptions import describe_candidate, describe_training
from onnx_eta.registry.tracking.packaging import log_predictor, only_target
from onnx_eta.registry.tracking.records import CandidateRecord, TableRecord, TrainingRecord
from onnx_eta.registry.tracking.runs import Run, RunDetails
from onnx_eta.registry.versions.artifacts import PREDICTOR_FILE
from onnx_eta.registry.versions.names import CATALOG, KIND
from onnx_eta.registry.versions.registry import Registry
from onnx_eta.reporting import plots

__all__ = ["CandidateRecord", "TableRecord", "TrainingRecord", "record_training", "record_unregistered"]


def record_training(home: Home, training: TrainingRecord, subject: Subject = None) -> int:
    """Log a training and register what it made. Gives the new version, which is not yet the champion."""
    example, gate = training.example, training.gate
    assert example is not None and gate is not None, "a version needs an example and a verdict"
    registry = Registry(home, subject)
    title, predictor = registry.name.removeprefix("onnx-eta-"), stamp(training.predictor, name=registry.name)

    def register(run: Run, name: str, model: LoggedModel, tags: Mapping[str, str]) -> int:
        run.log_results(model)
        return registry.register(name, model.model_uri, run.id, tags, run.details.description)

    # A database looks a new version's model up through MLflow's module-level choice, not its client's.
    with explaining_failures(home), logging_to(home), _training_run(home, title, training) as parent:
        for candidate in training.candidates:
            with parent.child(_details_of(candidate, training)) as child:
                _log_plots(child, candidate)
                if candidate.won and not subject:
                    target = candidate.target
                    model = log_predictor(child, target, only_target(predictor, target), example)
                    register(child, f"{CATALOG}-{target}", model, child.details.tags)
                else:
                    child.log_results()
        model = log_predictor(parent, "predictor", predictor, example, gate.rows, subject)
        # One write makes the version with its verdict, so that no kill leaves one without.
        kind = {KIND: subject.kind} if isinstance(subject, MachineProfile) else {}
        tags = training.origin | gate.verdict.tags | kind
        version = register(parent, registry.name, model, tags)
        parent.client.update_run(parent.id, name=f"{title} version {version}")
    return version


def record_unregistered(home: Home, name: str, training: TrainingRecord) -> None:
    """Log a training whose file ships in the wheel, and so has no registered versions."""
    with explaining_failures(home), _training_run(home, name, training) as parent, scratch_folder() as folder:
        parent.log_results()
        onnx.save(training.predictor, folder / PREDICTOR_FILE)
        parent.client.log_artifacts(parent.id, str(folder))
        for candidate in training.candidates:
            with parent.child(_details_of(candidate, training)) as child:
                child.log_results()


def _training_run(home: Home, name: str, training: TrainingRecord) -> Run:
    winners = [candidate for candidate in training.candidates if candidate.won]
    metrics = {f"{each.target}_{key}": value for each in winners for key, value in each.metrics.items()}
    details = RunDetails(
        name,
        describe_training(training),
        parameters=training.origin | {f"{each.target}_winner": each.name for each in winners},
        metrics=metrics | dict(training.metrics),
        dataset=training.dataset,
        started=training.started,
    )
    client = connect(home)
    return Run(client, open_experiment(home, client), details)


def _details_of(candidate: CandidateRecord, training: TrainingRecord) -> RunDetails:
    labels = {"target": candidate.target, "candidate": candidate.name, "winner": str(candidate.won).lower()}
    return RunDetails(
        f"{candidate.target}: {candidate.name}" + " (winner)" * candidate.won,
        describe_candidate(candidate, training),
        parameters={**candidate.parameters, "data_digest": training.provenance["data_digest"]},
        metrics=candidate.metrics,
        tags=labels | training.origin,
        dataset=training.dataset,
        started=candidate.started,
        ended=candidate.ended,
    )


def _log_plots(run: Run, candidate: CandidateRecord) -> None:
    title = f"{candidate.name}, {candidate.target}"
    for split, (predicted, measured) in candidate.splits.items():
        figure = plots.predicted_against_measured(predicted, measured, f"{title}: {split} architectures")
        run.client.log_figure(run.id, figure, f"predicted_against_measured_{split}.png")
    if candidate.importance:
        run.client.log_dict(run.id, dict(candidate.importance), "feature_importance.json")
        figure = plots.feature_importance(candidate.importance, title)
        run.client.log_figure(run.id, figure, "feature_importance.png")
