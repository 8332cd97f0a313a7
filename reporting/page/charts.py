"""Where the charts' marks lie: in per cent, so that a chart fits any width and its text keeps its size."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from onnx_eta.inference.comparing.layer_times import LayerTime
from onnx_eta.inference.generation.speeds import Speeds
from onnx_eta.inference.results.breakdown import MACS_PER_OPERATION, ModuleTime, Peak, folded
from onnx_eta.inference.sequences import group_by

_MOST_TICKS = 7
_MOST_POINTS = 150
_MOST_LEVELS, _THINNEST_BAR, _NEARLY_ALL = 8, 0.003, 0.995


@dataclass(frozen=True)
class LogAxis:
    low: float
    high: float

    def at(self, value: float) -> float:
        return round(100 * math.log(value / self.low) / math.log(self.high / self.low), 2)

    @property
    def ticks(self) -> list[float]:
        """The finest round steps that leave room for their labels."""
        powers = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
        for steps in (range(1, 10), (1, 2, 3, 5), (1, 2, 5), (1, 3), (1,)):
            candidates = (step * 10.0**power for power in powers for step in steps)
            ticks = [tick for tick in candidates if self.low <= tick <= self.high]
            if len(ticks) <= _MOST_TICKS:
                return ticks
        return ticks[:: math.ceil(len(ticks) / _MOST_TICKS)]


def time_axis(times: Sequence[float]) -> LogAxis:
    return LogAxis(min(times) / 1.25, max(times) * 1.25)


@dataclass(frozen=True)
class AxisFromZero:
    high: float

    def at(self, value: float) -> float:
        return round(100 * value / self.high, 2)

    @property
    def ticks(self) -> list[float]:
        power = 10.0 ** math.floor(math.log10(self.high / _MOST_TICKS))
        step = next(each * power for each in (1, 2, 5, 10) if self.high / (each * power) < _MOST_TICKS)
        return [count * step for count in range(int(self.high / step) + 1)]


class SpeedChart:
    """Tokens a second against the context, with a line for each setting."""

    def __init__(self, lines: Sequence[Speeds]) -> None:
        contexts, rates = zip(*(point for line in lines for point in line.points), strict=True)
        self.lines = lines
        self.x, self.y = time_axis(contexts), AxisFromZero(1.1 * max(rates))


class Bar(NamedTuple):
    module: ModuleTime
    label: str
    depth: int
    start: float
    """Where it begins, as a share of the whole time."""


def icicle(modules: Sequence[ModuleTime]) -> list[Bar]:
    """Lay each module under the one around it. One that only holds another shares its bar with that."""
    children = group_by(folded(modules), lambda each: each.parent)

    def below(parent: str, depth: int, start: float) -> Iterator[Bar]:
        for module in (each for each in children.get(parent, []) if each.share >= _THINNEST_BAR):
            share = module.share
            while (inner := children.get(module.name)) and inner[0].share > _NEARLY_ALL * share:
                module = inner[0]
            yield Bar(module, module.name.removeprefix(parent).lstrip("."), depth, start)
            yield from below(module.name, depth + 1, start) if depth + 1 < _MOST_LEVELS else ()
            start += share

    return list(below("", 0, 0))


class Point(NamedTuple):
    name: str
    op: str
    average_ms: float
    intensity: float
    """Multiply-adds for each byte."""
    gmacs: float


class RooflineChart:
    """The heaviest layers that compute, under the machine's two peak rates."""

    def __init__(self, times: Sequence[LayerTime], peak: Peak) -> None:
        points = []
        for layer, spent in times:
            macs = (layer.macs or 0) + MACS_PER_OPERATION * (layer.operations or 0)
            if spent and layer.bytes and macs:
                points.append(Point(layer.name, layer.op, spent, macs / layer.bytes, macs / spent / 1e6))
        self.points = sorted(points, key=lambda each: -each.average_ms)[:_MOST_POINTS]
        self.peak, self.ridge = peak, peak.gmacs / peak.gbs
        across = [self.ridge / 4, self.ridge * 2, *(each.intensity for each in self.points)]
        self.x = LogAxis(min(across) / 2, max(across) * 2)
        up = [peak.gmacs, self.x.low * peak.gbs, *(each.gmacs for each in self.points)]
        self.y = LogAxis(min(up) / 1.5, max(up) * 2)
