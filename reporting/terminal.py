"""Text for a terminal. Names from users' files are shown, never interpreted."""

import math
from collections.abc import Iterable, Sequence

from rich.cells import cell_len


def plain(text: str) -> str:
    """Control characters, which could move the cursor or recolour the screen, are spelt out."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() or char == "\n" else repr(char)[1:-1] for char in text)


def one_line(text: str) -> str:
    return plain(text).replace("\n", r"\n")


def significant(value: float | None) -> str:
    """Three significant digits, which is more than any estimate deserves."""
    if not value:
        return "" if value is None else "0"
    return f"{value:,.{max(0, 2 - math.floor(math.log10(value)))}f}"


def table(header: Sequence[str], rows: Iterable[Sequence[object]], *, text_columns: int = 1) -> str:
    """The first `text_columns` are aligned left, the rest right. Nothing is cut or wrapped."""
    cells = [[one_line(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def padded(column: int, cell: str) -> str:
        padding = " " * (widths[column] - cell_len(cell))
        return cell + padding if column < text_columns else padding + cell

    return "\n".join("  ".join(padded(*cell) for cell in enumerate(row)).rstrip() for row in cells)
