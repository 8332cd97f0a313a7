"""Whether a limit is kept, whatever the work that an estimate leaves out or assumes turns out to take."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Literal

Verdict = Literal["kept", "missed", "unknown"]

_NEGLIGIBLE = 1.1  # an estimate's own error is about as large


@dataclass(frozen=True)
class Estimate:
    """An average time, and what it would be if its missing work took the least and the most that it can."""

    average_ms: float
    least_ms: float
    most_ms: float
    """Infinite where nothing bounds that work."""
    missing: tuple[str, ...] = ()
    """What is missing, and how to supply it."""

    @classmethod
    def whole(cls, average_ms: float) -> "Estimate":
        return cls(average_ms, average_ms, average_ms)


def against_budget(estimate: Estimate, judged_ms: float, budget_ms: float) -> Verdict:
    """`judged_ms` is the average, or its interval's upper end."""
    times = [judged_ms]
    if estimate.least_ms < estimate.average_ms / _NEGLIGIBLE:
        times.append(judged_ms * estimate.least_ms / estimate.average_ms)
    if estimate.most_ms > judged_ms * _NEGLIGIBLE:
        times.append(estimate.most_ms)
    return unanimous({each <= budget_ms for each in times})


def against_baseline(new: Estimate, old: Estimate, max_slowdown: float) -> Verdict:
    """Two versions of a model lack the same kind of work, so their estimates err the same way."""
    if new.most_ms == old.most_ms == math.inf:
        return "unknown"
    pairs = [(new.average_ms, old.average_ms), (new.least_ms, old.least_ms), (new.most_ms, old.most_ms)]
    return unanimous({now - was <= max_slowdown * was if was < math.inf else True for now, was in pairs})


def worst(verdicts: Iterable[Verdict | None]) -> Verdict | None:
    """A missed limit outranks one that can't be judged. None if there is no limit."""
    found = set(verdicts)
    ranked: list[Verdict] = ["missed", "unknown", "kept"]
    return next((each for each in ranked if each in found), None)


def unanimous(is_kept: Collection[bool]) -> Verdict:
    return "kept" if all(is_kept) else "unknown" if any(is_kept) else "missed"
