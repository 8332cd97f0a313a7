"""The times in a table of `model,threads,average_ms`, under the titles that people give those."""

import csv
import math
import re
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import NoReturn

from onnx_eta.cells import decimal_mark_of, key_of, number_of, rows_of
from onnx_eta.collection.reported.model_files import ModelFiles
from onnx_eta.collection.reported.timed_files import NOT_ON_THE_CPU, TimedFile, TimedFiles
from onnx_eta.collection.timing.options import MOST_THREADS
from onnx_eta.columns import OPTIMISATION_LEVELS, VARIANTS
from onnx_eta.errors import InputError
from onnx_eta.features.graph.reading.declared_inputs import DeclaredInput, fed_inputs
from onnx_eta.features.graph.shapes.bindings import LARGEST_DIMENSION, Bindings

_MS_IN = {
    "ms|msecs?|millis(?:econds?)?": 1,
    "us|usecs?|micros(?:econds?)?": 1e-3,
    "ns": 1e-6,
    "s|secs?|seconds?": 1e3,
}
_UNIT = "|".join(_MS_IN)
_TIME = "(?:inference|infer|run|cpu)?(?:latency|time|duration)?(?:cost)?"


def _time(statistic: str) -> str:
    in_unit = rf"(?:in)?(?P<unit>{_UNIT})?(?:per(?:run|inference))?"
    return rf"(?=.){_TIME}(?:{statistic}){_TIME}{in_unit}"


# Of a column's titles, an earlier one wins.
_TITLES = {
    "model": [
        "(onnx|model)+(file|path)(name)?",
        "(onnx)?models?(name)?",
        "file(name)?|path|onnx",
        "net(work)?|name",
    ],
    "threads": ["(n|num|numberof|noof|cpu)?(intra(op)?)?(num)?threads?(count|used)?", "(n|num|cpu)?cores"],
    "average_ms": [_time("average|avg|mean"), _time(""), _time("median|p50")],
    "min_ms": [_time("min|minimum|best|fastest")],
    "batch": ["batch(size)?|bs"],
    "shape": ["(input)?shapes?|inputsize"],
    "variant": ["variant|(graph)?opt(imi[sz]ation)?(level)?"],
    "provider": ["(execution)?provider|ep"],
    "machine": ["machine|host(name)?|device|board"],
}
_VARIANTS = {
    key_of(spelling): variant
    for (variant, level), number in zip(OPTIMISATION_LEVELS.items(), ("0", "1", "2", "99"), strict=True)
    for spelling in (variant, level, level.removeprefix("ORT_"), number)
} | {"": "enable_all", "all": "enable_all", "default": "enable_all", "none": "disable_all"}


def variant_of(text: str) -> str | None:
    """Read an optimisation level by our name, ONNX Runtime's, or its number."""
    return _VARIANTS.get(key_of(text))


def from_table(path: Path, text: str, models: ModelFiles) -> TimedFiles | None:
    """Read the table in a text, or give None if it has no header with a model and a time."""
    try:
        found = rows_of(text, lambda cells: all(_places(cells, each) for each in ("model", "average_ms")))
        return _timed(path, *found, models) if found else None
    except csv.Error as error:
        raise InputError(f"{path} is not valid CSV ({error}). Export it again.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _places(header: list[str], column: str) -> list[int]:
    keys = list(map(key_of, header))
    for title in _TITLES[column]:
        if places := [place for place, key in enumerate(keys) if re.fullmatch(title, key)]:
            return places
    return []


@dataclass(frozen=True)
class _ReportedRow:
    line: int
    header: list[str]
    cells: list[str]

    def place(self, column: str) -> int | None:
        places = _places(self.header, column)
        if len(places) > 1:
            titles = " and ".join(repr(self.header[place]) for place in places)
            raise InputError(f"the columns {titles} may each be the {column}. Remove or rename all but one.")
        return next(iter(places), None)

    def __getitem__(self, column: str) -> str:
        return "" if (place := self.place(column)) is None else "".join(self.cells[place : place + 1])

    def reject(self, title: str, cell: str, expected: str) -> NoReturn:
        raise InputError(
            f"in line {self.line}, {title} is {repr(cell[:60]) if cell else 'empty'}; expected {expected}. "
            "Correct or remove the row."
        )

    def count(self, title: str, cell: str, most: int = LARGEST_DIMENSION) -> int:
        """Read a whole number, which is 0 if the row does not tell."""
        if key_of(cell) in ("", "default", "auto", "all"):
            return 0
        for mark in ".,":
            if (number := number_of(cell, mark)) is not None and 0 <= number <= most and number % 1 == 0:
                return int(number)
        return self.reject(title, cell, f"a whole number up to {most:,}")

    def time_and_unit(self, column: str) -> tuple[str, str]:
        """Split a time into its number and its unit, which is the cell's, or else the title's."""
        number, unit = re.split(r"(?<=[\d.])\s*(?=[^\W\d_]+$)|$", self[column], maxsplit=1)
        title = key_of(self.header[self.place(column) or 0])
        of_title = (match["unit"] for each in _TITLES[column] if (match := re.fullmatch(each, title)))
        return number, key_of(unit) or next(of_title, None) or "ms"

    def ms(self, column: str, decimal_mark: str) -> float:
        number, unit = self.time_and_unit(column)
        factor = next((ms for units, ms in _MS_IN.items() if re.fullmatch(units, unit)), math.nan)
        ms = (number_of(number, decimal_mark) or math.nan) * factor
        return round(ms, 9) if 1e-9 < ms < 1e9 else self.reject(column, self[column], "a time above zero")


def _timed(path: Path, separator: str, lines: dict[int, list[str]], models: ModelFiles) -> TimedFiles:
    header, found = lines.pop(min(lines)), TimedFiles()
    if lines and re.fullmatch(_UNIT, key_of(_ReportedRow(0, header, lines[min(lines)])["average_ms"])):
        with_units = zip_longest(header, lines.pop(min(lines)), fillvalue="")
        header = [f"{title} {_unit_in(cell)}" for title, cell in with_units]
    rows = [_ReportedRow(line, header, cells) for line, cells in lines.items()]
    rows = [row for row in rows if not _is_footnote(row, path, models)]
    if len(machines := sorted({row["machine"].lower() for row in rows} - {""})) > 1:
        raise InputError(
            f"it has times of several machines ({', '.join(machines[:5])}). Give the rows of one."
        )
    times = [row.time_and_unit(each)[0] for row in rows for each in ("average_ms", "min_ms")]
    decimal_mark = decimal_mark_of(times, separator)
    for row in rows:
        if any(row.cells[len(header) :]):
            raise InputError(
                f"line {row.line} has more cells than the header. Quote a cell that holds {separator!r}."
            )
        if key_of(row["provider"]).removesuffix("executionprovider") in ("", "cpu", "default"):
            found.runs.append(_run(row, decimal_mark, path, models))
        else:
            found.dropped[NOT_ON_THE_CPU] += 1
    return found


def _unit_in(cell: str) -> str:
    return cell if re.fullmatch(_UNIT, key_of(cell)) else ""


def _is_footnote(row: _ReportedRow, path: Path, models: ModelFiles) -> bool:
    """Tell a sentence or a total from a model's row."""
    filled = list(filter(None, row.cells))
    is_total = key_of(row["model"]) in ("total", "sum", "average", "mean")
    is_sentence = len(filled) == 1 and " " in filled[0]
    return (is_total or is_sentence) and not models.named(filled[0].split()[0], path)


def _run(row: _ReportedRow, decimal_mark: str, path: Path, models: ModelFiles) -> TimedFile:
    times = {"average_ms": row.ms("average_ms", decimal_mark)}
    if row["min_ms"]:
        times["min_ms"] = row.ms("min_ms", decimal_mark)
    if not (file := row["model"] and models.named(row["model"].strip("`"), path)):
        remedy = (
            "Save the table as UTF-8" if "\ufffd" in row["model"] else "Give its folder with --models DIR"
        )
        raise InputError(
            f"in line {row.line}, the model {row['model']!r:.200} was not found. {remedy}, or correct it."
        )
    inputs = fed_inputs(models.load(file).graph)
    labels = {key_of(axis.name): axis.name for each in inputs for axis in each.axes or () if axis.name}
    dims = {
        labels[key_of(title)]: row.count(title, cell)
        for place, (title, cell) in enumerate(zip(row.header, row.cells, strict=False))
        if key_of(title) in labels and cell and place != row.place("batch")
    }
    return TimedFile(
        f"{path}, line {row.line}",
        row["model"],
        file,
        Bindings(_shapes(row, inputs), dims, resizable=True, batch=row.count("batch", row["batch"]) or None),
        row.count("threads", row["threads"], MOST_THREADS),
        variant_of(row["variant"]) or row.reject("variant", row["variant"], f"one of {', '.join(VARIANTS)}"),
        times,
    )


def _shapes(row: _ReportedRow, inputs: list[DeclaredInput]) -> dict[str, list[int]]:
    """Read `1x3x224x224`, `[1, 3, 224, 224]` or `ids=1x128 mask=1x128`. A bare one is every input's."""
    shape = r"[\[(]?(\d+(?:\s*[x\u00d7,*]\s*\d+)*),?[\])]?"
    named = rf"([^\s;,=]+)\s*[=:]\s*{shape}[\s;,]*"
    if bare := re.fullmatch(shape, row["shape"], re.IGNORECASE):
        rank = len(re.findall(r"\d+", bare[1]))
        alike = [each for each in inputs if each.axes is None or len(each.axes) == rank]
        texts = {each.name: bare[1] for each in alike or inputs[:1]}
    elif re.sub(named, "", row["shape"], flags=re.IGNORECASE):
        row.reject("shape", row["shape"], "a shape such as 1x3x224x224, or ids=1x128 mask=1x128")
    else:
        texts = dict(re.findall(named, row["shape"], re.IGNORECASE))
    return {name: list(map(int, re.findall(r"\d+", text))) for name, text in texts.items()}
