"""Make a dataclass of parsed JSON, and check each field against its annotation."""

import sys
from datetime import datetime
from typing import Annotated, TypeVar

import msgspec

T = TypeVar("T")

Count = Annotated[int, msgspec.Meta(ge=0, le=sys.maxsize)]
PositiveInt = Annotated[int, msgspec.Meta(gt=0, le=sys.maxsize)]
Positive = PositiveInt | Annotated[float, msgspec.Meta(gt=0, le=sys.float_info.max)]
"""A finite number above zero. A whole one stays an `int`, since stored digests were made of its text."""
Moment = Annotated[datetime, msgspec.Meta(tz=True)]


def checked(content: object, kind: type[T], *, strict: bool = True) -> T:
    """Convert parsed JSON, or raise a `ValueError` that names the field. Unless `strict`, 3.0 is an `int`."""
    try:
        return msgspec.convert(content, kind, strict=strict)
    except msgspec.ValidationError as error:
        raise ValueError(str(error).replace("`object", "`record")) from None
