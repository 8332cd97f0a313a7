"""What the public functions accept alike."""

from collections.abc import Iterable
from typing import Any


def several(given: object) -> list[Any]:
    """One thing or many, as a list."""
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
