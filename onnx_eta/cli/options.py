"""Flags that several commands share, and how their text is read."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from typer import Option

from onnx_eta.errors import InputError

T = TypeVar("T")

Json = Annotated[bool, Option("--json", help="Print JSON.")]
Shapes = Annotated[
    list[str] | None, Option("--shape", metavar="NAME=1x3x224x224", help="An input's shape. Repeatable.")
]
Dims = Annotated[
    list[str] | None, Option("--dim", metavar="NAME=8", help="A named dimension's size. Repeatable.")
]
Values = Annotated[
    list[str] | None, Option("--value", metavar="NAME=16000", help="A scalar input's value. Repeatable.")
]


def bindings(shapes: list[str] | None, dims: list[str] | None, values: list[str] | None) -> dict[str, Any]:
    """The three flags, as the keyword arguments of `inspect` and `predict`."""
    return {
        "shapes": _assignments("--shape", shapes, _shape, "input=1x3x224x224"),
        "dims": _assignments("--dim", dims, int, "batch=8"),
        "values": _assignments("--value", values, _number, "length=16000"),
    }


def _shape(text: str) -> list[int]:
    return [int(size) for size in text.lower().replace(",", "x").split("x")]


def _number(text: str) -> float:
    return float({"true": 1, "false": 0}.get(text.strip().lower(), text))


def _assignments(flag: str, texts: list[str] | None, parse: Callable[[str], T], example: str) -> dict[str, T]:
    assigned = {}
    for text in texts or []:
        try:
            name, value = text.rsplit("=", 1)
            assigned[name.strip()] = parse(value)
        except ValueError:
            raise InputError(f"Can't read {flag} {text!r}. Write it like {flag} {example}.") from None
    return assigned


def thread_counts(texts: list[str] | None) -> list[int]:
    counts = [count.strip() for text in texts or [] for count in text.split(",")]
    for count in counts:
        if not count.isdecimal() or int(count) == 0:
            raise InputError(
                f"Can't read --threads {count!r}. Give whole numbers above zero, like --threads 1,2,4."
            )
    return list(map(int, counts))
