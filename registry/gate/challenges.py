"""Put a challenger to the release gate: find the rows on which it and the champion can be compared."""

from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

from onnx_eta.columns import UNFAMILIARITY_FLAGS
from onnx_eta.errors import InputError
from onnx_eta.inference.catalog.exported import ExportedPredictor
from onnx_eta.inference.per_operator.exported import CalibratedFile
from onnx_eta.registry.backend.connection import RegistryError
from onnx_eta.registry.gate import rules
from onnx_eta.registry.gate.bounds import implausible
from onnx_eta.registry.gate.rules import Verdict
from onnx_eta.registry.versions.artifacts import VALIDATION_ROWS_FILE
from onnx_eta.registry.versions.model_version import ModelVersion
from onnx_eta.registry.versions.registry import Registry
from onnx_eta.targets import OF_A_PROCESS

# A refit is rarely further than this from a run that it was trained on.
_RECALLED_WITHIN = 0.25
_FEWEST_RECALLED = 0.1
_MOST_MEDIAN_ERROR = 0.35
_CPU_AND_THREADS = ["machine", "num_cores"]

_PredictNetworks = Callable[[CalibratedFile, pd.DataFrame], list[float]]


@dataclass(frozen=True)
class CatalogChallenger:
    predictor: ExportedPredictor
    own: pd.DataFrame
    """Its validation rows."""
    predict_again: Callable[[pd.DataFrame], pd.DataFrame]
    """Gives its predictions for those of the champion's rows that still count."""
    settings: pd.DataFrame
    """Those on which its predictions are held to bounds."""
    some_retired: bool
    """Whether someone has retired runs that a catalog is trained on."""


def _against_champion(registry: Registry, compare: Callable[[ModelVersion], Verdict]) -> Verdict:
    if (champion := registry.aliased()) is None:
        return Verdict(True, "There was no champion to compare it with.")
    try:
        return compare(registry.version(champion))
    except RegistryError:
        raise
    except InputError as error:
        return Verdict(False, f"It could not be compared with the champion. {error}")


def check_catalog(registry: Registry, challenger: CatalogChallenger) -> Verdict:
    is_first = registry.aliased() is None
    if is_first and (fault := implausible(challenger.predictor, rules.with_settings(challenger.settings))):
        return Verdict(False, fault)
    return _against_champion(registry, lambda champion: _against_catalog(registry, champion, challenger))


def check_calibrated(registry: Registry, own: pd.DataFrame, predict: _PredictNetworks) -> Verdict:
    """`own` has the challenger's validation rows, and `predict` gives the champion's answers for some."""
    return _against_champion(registry, lambda champion: _against_calibrated(registry, champion, own, predict))


def check_footprint(registry: Registry, own: pd.DataFrame) -> Verdict:
    """On the networks that both were validated on."""

    def compare(champion: ModelVersion) -> Verdict:
        earlier = _validation_rows(registry, champion)
        shared = earlier.index.intersection(own.index)
        return rules.decide(
            champion.version, list(rules.compare(earlier.loc[shared], own.loc[shared], list(OF_A_PROCESS)))
        )

    for target in OF_A_PROCESS:
        if (error := rules.errors_of(own, target).median()) > _MOST_MEDIAN_ERROR:
            return Verdict(False, f"It misses the {target} of unseen networks by {error:.0%} in the median.")
    return _against_champion(registry, compare)


def _against_catalog(registry: Registry, champion: ModelVersion, challenger: CatalogChallenger) -> Verdict:
    """The champion's rows come first, since corrupted labels would be among the challenger's own."""
    with registry.file_of(champion.version) as file:
        predictor = ExportedPredictor(file)
    own = rules.with_settings(challenger.own)
    if champion.gate:
        earlier = _validation_rows(registry, champion)
        shared = rules.with_settings(challenger.predict_again(earlier))
        columns = [f"predicted_{target}" for target in rules.COMPARED]
        champions = shared.assign(**{name: earlier.loc[shared.index, name] for name in columns})
        comparisons = list(rules.compare(champions, shared, rules.COMPARED))
        of_new_settings = list(rules.compare_new_settings(earlier, own, shared))
    else:
        familiar, shared = _recalled_by(predictor, own)
        if len(shared) < _FEWEST_RECALLED * familiar and not challenger.some_retired:
            reason = f"The stored times contradict version {champion.version}, and no run has been retired."
            return Verdict(False, reason)
        comparisons = list(rules.compare_with_record(champion.metrics, shared, "average_ms"))
        of_new_settings = []
    verdict = rules.decide(champion.version, [*comparisons, *of_new_settings])
    if any(each.excess > 0 for each in comparisons):
        return verdict
    # Some shuffled rows are recalled by luck, so recalled rows vouch for no setting.
    if useless := ", ".join(rules.without_skill(own, shared if champion.gate else shared[:0])):
        reason = f"On {useless} it predicts no better than a constant, as if the times were shuffled."
        return Verdict(False, reason, verdict.comparisons)
    settings = rules.with_settings(challenger.settings)
    known, asked = (pd.MultiIndex.from_frame(each[_CPU_AND_THREADS]) for each in (shared, settings))
    fault = implausible(challenger.predictor, settings.assign(is_known=asked.isin(known)), predictor)
    return Verdict(False, fault, verdict.comparisons) if fault and verdict.passed else verdict


def _against_calibrated(
    registry: Registry, champion: ModelVersion, own: pd.DataFrame, predict: _PredictNetworks
) -> Verdict:
    """On the champion's networks and on those timed since, so that following a machine's drift is no fault.

    Only `min_ms` is compared: the other targets describe the host's noise too.
    """
    with registry.file_of(champion.version) as path:
        file = CalibratedFile(path)
    if (own["onnxruntime"] != file.metadata["onnxruntime"]).any():
        return Verdict(True, f"Version {champion.version} is for another ONNX Runtime, so was not compared.")
    if not champion.gate:
        return rules.decide(
            champion.version, list(rules.compare_with_record(champion.metrics, own, "min_ms"))
        )
    predicted = _validation_rows(registry, champion)["predicted_min_ms"].reindex(own.index)
    is_new = predicted.isna()
    predicted.loc[is_new] = pd.Series(predict(file, own[is_new]), own.index[is_new], float)
    comparisons = list(rules.compare(own.assign(predicted_min_ms=predicted), own, ["min_ms"]))
    if is_new.all():
        # After a drift the same networks are timed again. The champion has seen them, which flatters it.
        recorded = rules.compare_with_record(champion.metrics, own, "min_ms")
        comparisons = [max([*comparisons, *recorded], key=lambda each: each.limit)]
    return rules.decide(champion.version, comparisons)


def _validation_rows(registry: Registry, champion: ModelVersion) -> pd.DataFrame:
    with registry.artifact(champion.version, VALIDATION_ROWS_FILE) as file:
        try:
            return pd.read_parquet(file)
        except ValueError:
            raise InputError(f"The {file.name} of version {champion.version} is damaged.") from None


def _recalled_by(champion: ExportedPredictor, own: pd.DataFrame) -> tuple[int, pd.DataFrame]:
    """A champion that is older than the gate kept no rows. Those that its refit recalls stand in for them.

    Also gives how many rows were like its training data.
    """
    outputs = pd.DataFrame(champion.run(dict(own)), own.index)
    is_familiar = ~outputs[UNFAMILIARITY_FLAGS].any(axis=1)
    errors = rules.errors_of(own.assign(predicted_average_ms=outputs["average_ms"]), "average_ms")
    return int(is_familiar.sum()), own[is_familiar & (errors < _RECALLED_WITHIN)]
