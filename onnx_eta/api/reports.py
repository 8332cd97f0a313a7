"""Write a comparison as one page. Only the measurements in the run store need the pipeline extra."""

import json
import logging
from collections.abc import Sequence
from functools import reduce
from importlib.util import find_spec
from pathlib import Path
from typing import Unpack

from onnx_eta.api import measuring
from onnx_eta.arguments import Model, is_on_the_hub, several
from onnx_eta.errors import InputError
from onnx_eta.features.inspection.coverage import Usage, coverage_of
from onnx_eta.features.sources.digests import file_digest
from onnx_eta.features.sources.locating import located
from onnx_eta.hardware.cpus.microarchitectures import MICROARCHITECTURES
from onnx_eta.hardware.machines import Machine
from onnx_eta.hardware.profile_store import LOCAL
from onnx_eta.hardware.spec_sheets import published_cpu
from onnx_eta.home import Home, written_atomically
from onnx_eta.inference.cases import Case
from onnx_eta.inference.comparing.comparator import Comparator, Limits
from onnx_eta.inference.comparing.layer_times import layer_times
from onnx_eta.inference.generation.speeds import speeds_of
from onnx_eta.inference.grid import Grid, Settings
from onnx_eta.inference.results.breakdown import Peak
from onnx_eta.inference.results.predictions import Comparison
from onnx_eta.reporting.page import Section, Timed, render

log = logging.getLogger(__name__)

MOST_ROWS = 200


def report(
    models: Model | Sequence[Model],
    file: str | Path,
    *,
    measure: bool = False,
    budget_ms: float | None = None,
    upper_end: bool = False,
    baseline: Model | None = None,
    max_slowdown: float | None = None,
    memory_budget_mb: float | None = None,
    **settings: Unpack[Settings],
) -> Comparison:
    """What `compare` gives, also written to `file` as HTML. With `measure`, this machine's rows are timed."""
    file = Path(file)
    if file.suffix.lower() not in (".html", ".htm") or file.is_dir():
        raise InputError(f"{file} can't be the report. Give --output a file that ends in .html.")
    if measure and any(map(is_on_the_hub, models := several(models))):
        raise InputError(
            "--measure needs a model's weights, and from the Hub only its graph is fetched. Download it."
        )
    with located(models) as paths, located([baseline] if baseline else []) as older:
        limits = Limits(budget_ms, upper_end, next(iter(older), None), max_slowdown, memory_budget_mb)
        comparator = Comparator(paths, limits, settings, most_rows=MOST_ROWS, breakdown=True)
        return _write(comparator, file, measure)


def _write(comparator: Comparator, file: Path, measure: bool) -> Comparison:
    hosts = [host for host, _ in comparator.grid.settings]
    if measure and not any(host.name == LOCAL for host in hosts):
        raise InputError("--measure times this machine, which is not compared. Add --machine local.")
    cases = list(comparator.cases())
    comparison = comparator.comparison(each for case in cases for each in case.predictions)
    if not cases:
        return comparison
    stored = _stored_times()
    timed = [each for case in cases for each in _times_of(case, hosts, stored, measure)]
    last_size = {case.predictions[0].model: case for case in cases}
    usages = {model: _usage(case, comparator.grid) for model, case in last_size.items()}
    speeds = [
        each
        for case in last_size.values()
        if case.plan
        for each in speeds_of(comparator.grid, case.plan, case.predictions)
    ]
    sections = [section for case in cases for section in _sections(case, hosts)]
    cpus = {host.name: _cpu_of(host) for host in hosts}
    credit = max(predictor.metadata.get("credit", "") for predictor in comparator.grid.rows_of)
    with written_atomically(file) as draft:
        draft.write_text(
            render(comparison, sections, coverage_of(usages), timed, cpus, credit, speeds), "utf-8"
        )
    return comparison


def _usage(case: Case, grid: Grid) -> Usage:
    """With what any of the predictors lacks."""
    usages = [each.usage(case.model, grid.settings[rows[0]].variant) for each, rows in grid.rows_of.items()]
    return reduce(Usage.with_gaps_of, usages)


def _cpu_of(host: Machine) -> str:
    design = MICROARCHITECTURES.get(host.microarchitecture or "")
    if host.kind:
        return host.cpu + (f" ({design.title})" if design else "")
    if published := published_cpu(host.name):
        return published.model
    return (
        design.title
        if design
        else f"a CPU of {host.spec.cpu_provider} at {host.spec.base_clock_mhz:,.0f} MHz"
    )


def _sections(case: Case, hosts: Sequence[Machine]) -> list[Section]:
    """One for each machine, at its fastest setting."""
    rows, fastest = case.predictions, dict[str, int]()
    for index, host in enumerate(hosts):
        if rows[index].average_ms < rows[fastest.setdefault(host.name, index)].average_ms:
            fastest[host.name] = index
    return [
        Section(rows[index], layer_times(case, index), Peak.of(hosts[index].probes, rows[index].threads))
        for index in fastest.values()
    ]


def _times_of(
    case: Case, hosts: Sequence[Machine], stored: dict[object, Timed], measure: bool
) -> list[Timed | None]:
    path, given = case.export.file, case.given
    digest = file_digest(path) if stored else ""
    shapes = json.dumps(case.model.analysis.inspection.inputs, sort_keys=True)
    times = {
        (host.name, row.threads, row.variant): stored.get(
            (digest, shapes, host.kind, row.threads, row.variant)
        )
        for row, host in zip(case.predictions, hosts, strict=True)
    }
    if given.values or case.plan or case.model.analysis.bindings.decided:  # stored ones don't tell these
        times = dict.fromkeys(times)
    if measure:
        here = [row for row in case.predictions if row.machine == LOCAL]
        for each in measuring.measure(
            path,
            threads=list(dict.fromkeys(row.threads for row in here)),
            variant=list(dict.fromkeys(row.variant for row in here)),
            shapes=given.shapes,
            dims=given.dims,
            values=given.values,
            batch=given.batch,
            **(
                case.plan.request._replace(sample_rate=case.request.sample_rate)
                if case.plan
                else case.request
            )._asdict(),
        ):
            if each.average_ms and each.min_ms:
                times[LOCAL, each.threads, each.variant] = Timed(
                    each.average_ms, each.min_ms, each.measured_at, each.warnings
                )
            else:
                log.warning("A row was not measured. %s", each.error)
    return [times[row.machine, row.threads, row.variant] for row in case.predictions]


def _stored_times() -> dict[object, Timed]:
    """The latest measurement of each file, shapes, kind of machine, thread count and variant."""
    home = Home.current()
    if not (home.store or any(home.root.glob("runs/measured-*"))) or not find_spec("pyarrow"):
        return {}
    from onnx_eta.collection.store.measured_runs import MeasuredRuns

    setting = ["digest", "shapes", "machine", "threads", "variant"]
    runs = MeasuredRuns(home).of_default_sessions([*setting, *Timed._fields]).sort_values("measured_at")
    runs["warnings"] = runs["warnings"].map(list)
    runs["shapes"] = [json.dumps(json.loads(shapes), sort_keys=True) for shapes in runs["shapes"]]
    keys, times = (
        runs[columns].itertuples(index=False, name=None) for columns in (setting, list(Timed._fields))
    )
    return {key: Timed(*each) for key, each in zip(keys, times, strict=True)}
