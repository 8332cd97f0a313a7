"""A comparison as one HTML page, which has no script and fetches nothing."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import jinja2

from onnx_eta.features.coverage import Coverage
from onnx_eta.features.execution.breakdown import Peak
from onnx_eta.features.layer_times import LayerTime
from onnx_eta.features.predictions import Comparison, Prediction
from onnx_eta.reporting import comparisons
from onnx_eta.reporting.formats import Table
from onnx_eta.reporting.graphs import coverage_matrix
from onnx_eta.reporting.page.charts import Roofline, time_axis
from onnx_eta.reporting.terminal import one_line, significant
from onnx_eta.reporting.warnings import labelled_warnings

_HEAVIEST = 10


class Timed(NamedTuple):
    average_ms: float
    min_ms: float
    measured_at: datetime
    warnings: list[str]


class Share(NamedTuple):
    name: str
    detail: str
    average_ms: float


@dataclass(frozen=True)
class Section:
    """Where the time of one row goes."""

    prediction: Prediction
    times: Sequence[LayerTime]
    peak: Peak

    @property
    def layers(self) -> list[Share]:
        return _heaviest([Share(layer.name, layer.op, spent) for layer, spent in self.times])

    @property
    def operators(self) -> list[Share]:
        spent, nodes = Counter[str](), Counter(layer.op for layer, average_ms in self.times if average_ms)
        for layer, average_ms in self.times:
            spent[layer.op] += average_ms  # type: ignore[assignment]  # a Counter adds floats too
        return _heaviest([Share(op, f"× {count:,}", spent[op]) for op, count in nodes.items()])  # noqa: RUF001

    @property
    def roofline(self) -> Roofline:
        return Roofline(self.times, self.peak)


def _heaviest(shares: list[Share]) -> list[Share]:
    ranked = sorted((each for each in shares if each.average_ms), key=lambda each: -each.average_ms)
    shown, rest = ranked[:_HEAVIEST], ranked[_HEAVIEST:]
    return shown + [Share(f"{len(rest):,} more", "", sum(each.average_ms for each in rest))] * bool(rest)


def render(
    comparison: Comparison,
    sections: Sequence[Section],
    coverage: Coverage,
    timed: Sequence[Timed | None],
    credit: str,
) -> str:
    """`timed` has an item for each prediction."""
    rows = comparison.predictions
    names = comparisons.short_names(each.model for each in rows)
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: one_line(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "significant": significant,
        "setting": lambda row: comparisons.setting_of(row, names),
    }
    times = [end for each in rows for end in each.interval["average_ms"]]
    times += [each.average_ms for each in timed if each] + list(filter(None, [comparison.budget_ms]))
    return templates.get_template("page.html").render(
        comparison=comparison,
        models=list(names.values()),
        verdicts=comparisons.verdicts(comparison),
        fastest=min(rows, key=lambda each: each.average_ms),
        warnings=labelled_warnings(rows),
        table=comparisons.comparison_table(rows, brief=True),
        growth=comparisons.growth_table(rows, _HEAVIEST),
        intervals=list(zip(rows, timed, strict=True)),
        axis=time_axis(times),
        measured=_measured_table(rows, timed, names),
        sections=sections,
        coverage=Table(*coverage_matrix(coverage, names, for_people=True), 3),
        origins=list(dict.fromkeys(each.predictor for each in rows)),
        credit=credit,
        now=datetime.now(UTC),
    )


def _measured_table(
    rows: Sequence[Prediction], timed: Sequence[Timed | None], names: comparisons.Names
) -> Table:
    cells = [
        [
            comparisons.setting_of(row, names),
            f"{found.measured_at:%Y-%m-%d}",
            *map(significant, (row.average_ms, found.average_ms)),
            f"{row.average_ms / found.average_ms - 1:+.0%}",
            *map(significant, (row.min_ms, found.min_ms)),
            f"{row.min_ms / found.min_ms - 1:+.0%}",
        ]
        for row, found in zip(rows, timed, strict=True)
        if found
    ]
    header = [
        "setting",
        "on",
        "predicted average ms",
        "measured",
        "error",
        "predicted min ms",
        "measured",
        "error",
    ]
    return Table(header, cells, 2)
