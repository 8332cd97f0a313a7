"""Tables as CSV and Markdown, in which names from users' files stay text."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from onnx_eta.reporting.terminal import one_line, plain, table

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


def markdown_text(text: object) -> str:
    # An underscore inside a word, and a colon that starts no link, mean nothing.
    marks = r"[\\`*\[\]<>|~&$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[-+#](?=[-+# ])"
    return re.sub(marks, r"\\\g<0>", one_line(str(text)))


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    text_columns: int = 1
    """How many are aligned left, before the figures."""

    @classmethod
    def of_columns(cls, columns: Mapping[str, Sequence[object]], text_columns: int = 1) -> "Table":
        """One that is empty is left out."""
        shown = {title: cells for title, cells in columns.items() if any(cells)}
        return cls(list(shown), list(zip(*shown.values(), strict=True)), text_columns)

    def text(self) -> str:
        return table(self.header, self.rows, text_columns=self.text_columns)

    def markdown(self) -> str:
        alignments = ["---" if column < self.text_columns else "---:" for column in range(len(self.header))]
        header, *rows = (map(markdown_text, row) for row in (self.header, *self.rows))
        return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, alignments, *rows))


class Code(NamedTuple):
    lines: str

    def text(self) -> str:
        """Not indented, so that it can be pasted."""
        return "\n".join(map(plain, self.lines.splitlines()))

    def markdown(self) -> str:
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", self.lines))])
        return f"{fence}sh\n{self.text()}\n{fence}"


def as_text(parts: Iterable[str | Table | Code], *, markdown: bool = False) -> str:
    if markdown:
        return "\n\n".join(
            markdown_text(each) if isinstance(each, str) else each.markdown() for each in parts
        )
    return "\n\n".join(one_line(each) if isinstance(each, str) else each.text() for each in parts)
