"""Read a table as people save or paste it: with any separator and decimal mark, and under a title."""

import csv
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import NamedTuple

from onnx_eta.errors import InputError

CSV_SEPARATORS = (",", ";", "\t", "|")
_PASTED_SEPARATORS = (*CSV_SEPARATORS, "  ", " ")
_GROUPING = {".": re.compile("[, '\u2019]"), ",": re.compile("[. '\u2019]")}  # by the decimal mark
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?=[{mark}]?\d)([1-9]\d{{0,2}}({group.pattern}\d{{3}})+|\d*)([{mark}]\d*)?([eE][+-]?\d+)?"
    )
    for mark, group in _GROUPING.items()
}
_ENOUGH_VOTES = 1000


class TextTable(NamedTuple):
    separator: str
    rows: Iterator[tuple[int, list[str]]]
    """The header and then the filled rows, each with its line's number. They are read as they are taken."""


def text_of(file: Path) -> str:
    """Read a small file in any UTF. Other encodings are not guessed, since a short file misleads a guess."""
    content = file.read_bytes()
    return "\n".join(content.decode(json.detect_encoding(content), "replace").splitlines())


def key_of(title: str) -> str:
    """Return a title's letters and digits, so that `Average (ms)` matches `average_ms`."""
    plain = unicodedata.normalize("NFKC", title).lower()
    return re.sub(r"[\W_]+", "", re.sub("[\u03bc\ufffd]s", "us", plain))


def find_table(
    lines: Iterable[str],
    is_header: Callable[[list[str]], bool],
    separators: Sequence[str],
    within: int | None = None,
) -> TextTable | None:
    """Find the first line that some separator makes a header of, if it is `within` so many."""
    lines = iter(lines)
    for number, line in enumerate(islice(lines, within), 1):
        for separator in separators:
            if is_header(cells_of(line, separator)):
                rows = _filled_rows(chain([line], lines), separator, number)
                return TextTable(separator, _without_later_headers(rows))
    return None


def rows_of(text: str, is_header: Callable[[list[str]], bool]) -> tuple[str, dict[int, list[str]]] | None:
    """Find a table that may have been pasted. Return its separator, and its rows but comments and rules."""
    if not (table := find_table(text.splitlines(), is_header, _PASTED_SEPARATORS)):
        return None
    header, *rows = ((number, [cell.strip() for cell in cells]) for number, cells in table.rows)
    return table.separator, dict([header, *(row for row in rows if not _is_aside(row[1]))])


def cells_of(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(_split([line], separator))[1]] or [""]


def _is_aside(cells: list[str]) -> bool:
    return cells[0].startswith("#") or not re.search(r"\w", "".join(cells))


def _split(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the cells of each row, after the count of the lines before it."""
    if separator.startswith(" "):
        spaces = re.compile(f"{separator}+")
        lines, separator = (spaces.sub("\t", line.strip()) for line in lines), "\t"
    reader, before = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0
    for cells in reader:
        yield before, cells
        before = reader.line_num


def _filled_rows(lines: Iterable[str], separator: str, first: int) -> Iterator[tuple[int, list[str]]]:
    # The empty line that we add has no cells, unless an open quote has swallowed it.
    for before, cells in _split(chain(lines, [""]), separator):
        if "\0" in (content := "".join(cells)):
            raise csv.Error(f"row {first + before} has zero bytes")
        if content.strip():
            yield first + before, cells
    if cells:
        raise csv.Error(f"row {first + before} has a quote that is never closed")


def _without_later_headers(rows: Iterator[tuple[int, list[str]]]) -> Iterator[tuple[int, list[str]]]:
    """Leave out the header where joined files repeat it."""
    yield (header := next(rows))
    keys = list(map(key_of, header[1]))
    for number, cells in rows:
        if any(key_of(cell) != key for cell, key in zip_longest(cells, keys, fillvalue="")):
            yield number, cells


def number_of(text: str, decimal_mark: str) -> float | None:
    plain = unicodedata.normalize("NFKC", text).strip()
    if _NUMBER[decimal_mark].fullmatch(plain):
        return float(_GROUPING[decimal_mark].sub("", plain).replace(",", "."))
    return None


def decimal_mark_of(texts: Iterable[str], separator: str = "") -> str:
    """Return the mark that reads more of the numbers. Spreadsheets put semicolons between decimal commas."""
    votes, ambiguous = Counter[str](), ""
    for text in texts:
        marks = [mark for mark in ".," if number_of(text, mark) is not None]
        if "," in text and "." in marks:
            ambiguous = ambiguous or text.strip()
        if len(marks) == 1:
            votes.update(marks)
        if votes.total() == _ENOUGH_VOTES:
            break
    if votes["."] != votes[","] or not ambiguous:
        return "," if votes[","] > votes["."] else "."
    if separator == ";":
        return ","
    raise InputError(
        f"the comma in {ambiguous!r} may mark decimals or thousands. "
        "Save the numbers with a decimal point and no grouping."
    )
