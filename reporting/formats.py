"""Tables as CSV and Markdown, in which names from users' files stay text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from onnx_eta.reporting.terminal import plain

Rows = Iterable[Sequence[object]]

_FORMULA_STARTS = ("=", "+", "-", "@")


def as_csv(header: Sequence[str], rows: Rows) -> str:
    """A spreadsheet reads a cell that starts with an apostrophe as text."""

    def inert(cell: object) -> object:
        if not isinstance(cell, str):
            return cell
        return "'" * cell.lstrip().startswith(_FORMULA_STARTS) + plain(cell)

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(inert, row) for row in (header, *rows))
    return text.getvalue().removesuffix("\n")


def as_markdown(header: Sequence[str], rows: Rows, *, text_columns: int = 1) -> str:
    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |"

    def escaped(cell: object) -> str:
        # An underscore inside a word, and a colon that starts no link, mean nothing.
        marks = r"[\\`*\[\]<>|~&$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\."
        return re.sub(marks, r"\\\g<0>", plain(str(cell)).replace("\n", r"\n"))

    alignments = ("---" if column < text_columns else "---:" for column in range(len(header)))
    return "\n".join(
        [line(map(escaped, header)), line(alignments), *(line(map(escaped, row)) for row in rows)]
    )
