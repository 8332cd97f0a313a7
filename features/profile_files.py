"""A profile as one small JSON file. Reading one executes nothing, and checks every field."""

import json
import math
from dataclasses import asdict, is_dataclass
from datetime import datetime
from pathlib import Path
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

from onnx_eta.errors import InputError
from onnx_eta.features.profiles import MachineProfile
from onnx_eta.home import written_atomically

FORMAT_VERSION = 1
_MOST_BYTES = 2**20


def write_profile(profile: MachineProfile, path: Path) -> None:
    fields = {"format_version": FORMAT_VERSION, **asdict(profile), "created": profile.created.isoformat()}
    with written_atomically(path) as draft:
        draft.write_text(json.dumps(fields, indent=1) + "\n")


def read_profile(path: Path) -> MachineProfile:
    remedy = "Make it again with `onnx-eta machine`, and `onnx-eta machine export FILE`."
    if not path.is_file() or path.stat().st_size > _MOST_BYTES:
        raise InputError(f"{path} is not a machine profile, which is a JSON file of under 1 MB. {remedy}")
    try:
        fields = json.loads(path.read_bytes())
        if _decoded(int, fields["format_version"], "format_version") <= FORMAT_VERSION:
            profile: MachineProfile = _decoded(MachineProfile, fields, "the profile")
            return profile
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is damaged, or is not a machine profile ({reason}). {remedy}") from None
    raise InputError(f"{path} was written by a newer onnx-eta. Upgrade to read it.")


def _decoded(kind: Any, value: Any, name: str) -> Any:
    if isinstance(kind, UnionType):
        return None if value is None else _decoded(get_args(kind)[0], value, name)
    if isinstance(kind, type) and is_dataclass(kind):
        return kind(**{key: _decoded(each, value[key], key) for key, each in get_type_hints(kind).items()})
    if get_origin(kind) is list and isinstance(value, list):
        return [_decoded(get_args(kind)[0], item, name) for item in value]
    if kind is datetime:
        return datetime.fromisoformat(value)
    if kind is str and isinstance(value, str):
        return value
    if kind in (int, float) and type(value) in (int, kind) and 0 < float(value) < math.inf:
        return value
    raise ValueError(f"{name} can't be {value!r:.40}")
