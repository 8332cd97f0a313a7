"""The rule by which a challenger may replace the champion.

It works on validation rows: one for each validation run, indexed by a key, with its `split`, `architecture`
and `machine`, the measured targets, and as `predicted_<target>` what a fit that had not seen it gave.
A setting is a machine with a thread count and an amount of memory.
"""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np
import pandas as pd

from onnx_eta import targets
from onnx_eta.inference.sequences import counted
from onnx_eta.registry.versions.model_version import ALL_MACHINES, GateCheck
from onnx_eta.scores import capped_errors

PASSED, REFUSED = "passed", "refused"
# The strictest come first, so that a refusal names one of them if it can.
COMPARED = sorted(targets.BY_NAME, key=lambda name: targets.BY_NAME[name].metric.tolerance)
# Users bring both, and new architectures matter more.
_LENIENCE = {"unseen": 1, "known": 2}
# Between two honest fits, one architecture's error differs by up to about its own size plus this.
_CHANCE = 0.1
_ENOUGH_ARCHITECTURES = 5
# More threads and other hosts are harder to predict than what a champion may have started with.
_HARDER_SETTING = 0.1
_NO_SKILL_BEYOND = math.log(1.4)
_FIGURES = "gate_on_"


@dataclass(frozen=True)
class Verdict:
    passed: bool
    reason: str
    comparisons: Sequence[GateCheck] = ()

    @property
    def tags(self) -> dict[str, str]:
        """The verdict as MLflow's tags, with one for each machine, since a tag's length is limited."""
        figures: dict[str, list[dict[str, object]]] = {}
        for each in self.comparisons:
            figures.setdefault(_FIGURES + each.machine, []).append(asdict(each))
        decision = {"gate": PASSED if self.passed else REFUSED, "gate_reason": self.reason}
        return decision | {name: json.dumps(each) for name, each in figures.items()}


@dataclass(frozen=True)
class GateResult:
    verdict: Verdict
    rows: pd.DataFrame
    """The challenger's own validation rows. They are kept with it, to compare its challengers on."""


def comparisons_in(tags: Mapping[str, str]) -> list[GateCheck]:
    names = sorted(tags, key=lambda name: (name != _FIGURES + ALL_MACHINES, name))
    figures = [json.loads(tags[name]) for name in names if name.startswith(_FIGURES)]
    return [GateCheck(**each) for of_machine in figures for each in of_machine]


def errors_of(rows: pd.DataFrame, target: str) -> "pd.Series[float]":
    metric = targets.ALL[target].metric
    return pd.Series(capped_errors(rows[f"predicted_{target}"], rows[target], metric), rows.index)


def compare(champion: pd.DataFrame, challenger: pd.DataFrame, compared: Sequence[str]) -> Iterator[GateCheck]:
    """Compare two fits on the same rows, overall and for each machine. Each architecture counts once."""
    machines = champion.groupby("machine").groups if champion["machine"].nunique() > 1 else {}
    for machine, index in [(ALL_MACHINES, champion.index), *machines.items()]:
        for split in _LENIENCE:
            chosen = index[champion.loc[index, "split"] == split]
            for target in compared if len(chosen) else ():
                old, new = (
                    errors_of(rows.loc[chosen], target).groupby(champion["architecture"]).mean()
                    for rows in (champion, challenger)
                )
                yield _comparison(target, split, str(machine), len(old), old.mean(), new.mean())


def compare_with_record(
    metrics: Mapping[str, float], challenger: pd.DataFrame, target: str
) -> Iterator[GateCheck]:
    """Compare with a champion's overall figures. The rows may differ, so more is tolerated."""
    for split in _LENIENCE:
        rows = challenger[challenger["split"] == split]
        if len(rows):
            old, new = metrics[f"{target}_{split}_capped_error"], errors_of(rows, target).mean()
            yield _comparison(target, split, ALL_MACHINES, rows["architecture"].nunique(), old, new, 0.03)


def compare_on_new_rows(
    champion: pd.DataFrame, metrics: Mapping[str, float], challenger: pd.DataFrame, target: str
) -> list[GateCheck]:
    """Compare with what the champion's file predicts, or with its own figures if that is more lenient.

    The file may have been fitted on earlier timings of the same models, which would flatter it.
    """
    answered = compare(champion.assign(machine=""), challenger, [target])
    pairs = zip(answered, compare_with_record(metrics, challenger, target), strict=True)
    return [max(pair, key=lambda each: each.limit) for pair in pairs]


def _comparison(
    target: str, split: str, machine: str, architectures: int, old: float, new: float, extra: float = 0
) -> GateCheck:
    tolerance = _LENIENCE[split] * targets.ALL[target].metric.tolerance
    limit = old + tolerance + extra + (old + _CHANCE) / math.sqrt(architectures)
    figures = (round(float(each), 4) for each in (old, new, limit))
    return GateCheck(target, split, machine, architectures, *figures)


def with_settings(rows: pd.DataFrame) -> pd.DataFrame:
    names = [
        f"{machine} with {counted(round(threads), 'thread')} and {memory:.0f} MB"
        for machine, threads, memory in rows[["machine", "num_cores", "memory_mb"]].itertuples(index=False)
    ]
    return pd.concat([rows, pd.Series(names, rows.index, str, "setting")], axis=1)


def compare_new_settings(
    earlier: pd.DataFrame, own: pd.DataFrame, compared: pd.DataFrame
) -> Iterator[GateCheck]:
    """Compare the challenger on each new setting with the champion on its own, for the same architectures.

    It goes by `min_ms`, which holds on a noisy host too.
    """
    before = earlier[earlier["split"] == "unseen"]
    old = errors_of(before, "min_ms").groupby(before["architecture"]).mean()
    for setting, rows in _newly_covered(own, compared, "setting"):
        new = errors_of(rows, "min_ms").groupby(rows["architecture"]).mean()
        if len(both := new.index.intersection(old.index)) >= _ENOUGH_ARCHITECTURES:
            errors = old.loc[both].mean(), new.loc[both].mean()
            yield _comparison("min_ms", "unseen", setting, len(both), *errors, _HARDER_SETTING)


def without_skill(own: pd.DataFrame, compared: pd.DataFrame) -> list[str]:
    """List the new machines, or else the new settings, where the challenger is about as bad as a constant."""
    machines, settings = (
        [name for name, rows in _newly_covered(own, compared, place) if _is_like_a_constant(rows)]
        for place in ("machine", "setting")
    )
    return machines or settings


def _is_like_a_constant(rows: pd.DataFrame) -> bool:
    measured = np.log(rows["average_ms"])
    miss = np.median(np.abs(np.log(rows["predicted_average_ms"]) - measured))
    return bool(miss > max(_NO_SKILL_BEYOND, 0.75 * np.median(np.abs(measured - np.median(measured)))))


def _newly_covered(
    own: pd.DataFrame, compared: pd.DataFrame, place: str
) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the unseen rows of each `place` that the challenger covers well, and the comparison does not."""
    for name in sorted(_well_covered(own, place) - _well_covered(compared, place)):
        yield name, own[(own[place] == name) & (own["split"] == "unseen")]


def _well_covered(rows: pd.DataFrame, place: str) -> set[str]:
    counts = rows[rows["split"] == "unseen"].groupby(place)["architecture"].nunique()
    return set(counts.index[counts >= _ENOUGH_ARCHITECTURES])


def decide(rival: str, comparisons: Sequence[GateCheck], earlier: Sequence[GateCheck] = ()) -> Verdict:
    """Judge the comparisons with a rival. The rival itself was judged by the `earlier` ones."""
    if not comparisons:
        return incomparable(rival, "No validation run is left that is fair to both.")
    checks = [_held_to_the_best(each, earlier) for each in comparisons]
    if not (failed := [each for each in checks if each.excess > 0]):
        return Verdict(True, f"It is within the limits of {rival}. {_in_words(checks[0])}", checks)
    reason = f"It is worse than {rival} in {len(failed)} of {len(checks)} comparisons. {_in_words(failed[0])}"
    if failed[0] not in comparisons:
        reason += " An earlier version's lower error set that limit."
    return Verdict(False, reason, checks)


def incomparable(rival: str, cause: str) -> Verdict:
    remedy = "If you trust it, run `onnx-eta models promote` with its number."
    return Verdict(False, f"It could not be compared with {rival}. {cause} {remedy}")


def _held_to_the_best(check: GateCheck, earlier: Sequence[GateCheck]) -> GateCheck:
    """Allow no more than the champion left under its own limit, so that small steps can't add up.

    A limit that the user overruled binds no longer, and nor does one from half the architectures or fewer.
    """
    limits = [
        round(check.champion - each.excess, 4)
        for each in earlier
        if (each.target, each.split, each.machine) == (check.target, check.split, check.machine)
        and each.excess <= 0
        and 2 * each.architectures > check.architectures
    ]
    return replace(check, limit=min([check.limit, *limits]))


def _in_words(each: GateCheck) -> str:
    where = "" if each.machine == ALL_MACHINES else f" on {each.machine}"
    return (
        f"Its error in {each.target} for {each.split} architectures{where} is {each.challenger:.1%}, "
        f"against {each.champion:.1%}; the limit is {each.limit:.1%}."
    )
