"""Where the charts' marks lie: in per cent, so that a chart fits any width and its text keeps its size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from onnx_eta.inference.comparing.layer_times import LayerTime
from onnx_eta.inference.generation.speeds import Speeds
from onnx_eta.inference.results.breakdown import MACS_PER_OPERATION, Peak

_MOST_TICKS = 7
_MOST_POINTS = 150
_MOST_LINES = 8  # as many as there are colours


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
        for steps in (range(1, 10), (1, 2, 5), (1, 3), (1,)):
            ticks = [
                tick
                for power in powers
                for step in steps
                if self.low <= (tick := step * 10.0**power) <= self.high
            ]
            if len(ticks) <= _MOST_TICKS:
                return ticks
        return ticks[:: math.ceil(len(ticks) / _MOST_TICKS)]


def time_axis(times: Sequence[float]) -> LogAxis:
    return LogAxis(min(times) / 1.25, max(times) * 1.25)


class SpeedChart:
    """Tokens a second against the context, for the fastest settings."""

    def __init__(self, speeds: Sequence[Speeds]) -> None:
        self.lines = sorted(speeds, key=lambda each: -each.points[0][1])[:_MOST_LINES]
        self.left_out = len(speeds) - len(self.lines)
        contexts, rates = zip(*(point for line in self.lines for point in line.points), strict=True)
        self.x, self.y = time_axis(contexts), time_axis(rates)


class Point(NamedTuple):
    name: str
    op: str
    average_ms: float
    intensity: float
    """Multiply-adds for each byte."""
    gmacs: float


class Roofline:
    """The heaviest layers that compute, under the machine's two peak rates."""

    def __init__(self, times: Sequence[LayerTime], peak: Peak) -> None:
        points = [
            Point(layer.name, layer.op, spent, macs / layer.bytes, macs / spent / 1e6)
            for layer, spent in times
            if spent
            and layer.bytes
            and (macs := (layer.macs or 0) + MACS_PER_OPERATION * (layer.operations or 0))
        ]
        self.points = sorted(points, key=lambda each: -each.average_ms)[:_MOST_POINTS]
        self.peak, self.ridge = peak, peak.gmacs / peak.gbs
        across = [self.ridge / 4, self.ridge * 2, *(each.intensity for each in self.points)]
        self.x = LogAxis(min(across) / 2, max(across) * 2)
        up = [peak.gmacs, self.x.low * peak.gbs, *(each.gmacs for each in self.points)]
        self.y = LogAxis(min(up) / 1.5, max(up) * 2)
