"""A candidate's results on validation rows, and the choice of a winner among candidates."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
import numpy.typing as npt
from torch import nn

from onnx_eta import targets
from onnx_eta.scores import Score, capped_errors, score

Array = npt.NDArray[np.float64]

# Users bring both new and known architectures, and new ones matter more.
SPLIT_WEIGHTS = {"unseen": 3, "known": 1}


class Fitted(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def target(self) -> str: ...
    @property
    def parameters(self) -> Mapping[str, object]: ...
    @property
    def module(self) -> nn.Module | None:
        """What is exported. A baseline has none, and can't win."""


F = TypeVar("F", bound=Fitted, covariant=True)


@dataclass(frozen=True)
class Trial(Generic[F]):
    """A candidate that was fitted without the validation rows, and its predictions for each split."""

    candidate: F
    predicted: Mapping[str, Array]
    measured: Mapping[str, Array]
    _: KW_ONLY
    importance: Mapping[str, float] | None = None
    started: float | None = None
    ended: float | None = None

    @property
    def scores(self) -> dict[str, Score]:
        return {split: score(values, self.measured[split]) for split, values in self.predicted.items()}

    @property
    def error(self) -> float:
        """The selection error: the target's metric, with the splits weighted."""
        metric, splits = targets.ALL[self.candidate.target].metric, list(self.predicted)
        means = [capped_errors(self.predicted[each], self.measured[each], metric).mean() for each in splits]
        return float(np.average(means, weights=[SPLIT_WEIGHTS[each] for each in splits]))

    @property
    def is_baseline(self) -> bool:
        return self.candidate.module is None


T = TypeVar("T", bound=Trial[Any])


def winner(trials: Iterable[T]) -> T:
    return _ranked(trials)[0]


def why_it_won(trials: Sequence[Trial[Any]]) -> str:
    """One sentence, with the figures that decided."""
    best, *others = _ranked(trials)
    name, target = best.candidate.name, best.candidate.target
    told = f"For {target}, {name} won with the lowest selection error: {best.error:.3%}"
    if others:
        told += ", against " + " and ".join(f"{each.error:.3%} for {each.candidate.name}" for each in others)
    for each in trials:
        if each.is_baseline and each.error < best.error:
            told += f"; {each.candidate.name} has {each.error:.3%}, but is a baseline and can't win"
    return f"{told}."


def _ranked(trials: Iterable[T]) -> list[T]:
    return sorted((each for each in trials if not each.is_baseline), key=lambda each: each.error)
