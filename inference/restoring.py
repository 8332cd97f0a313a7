"""How to get a predictor's file back, which depends on how it came."""

from contextlib import suppress
from pathlib import Path

from onnx_eta.errors import InputError
from onnx_eta.hardware.local_machine import describe_system
from onnx_eta.hardware.profile_store import LOCAL, ProfileStore
from onnx_eta.home import Home


def how_to_restore(predictor: Path) -> str:
    if predictor.is_relative_to(Path(__file__).parent):
        return "It is part of onnx-eta, so install that again."
    if predictor.parent.match("machines/added"):
        return f"Add that machine's file again, with `onnx-eta machine add FILE --name {predictor.stem}`."
    if predictor.stem == "footprint":
        return "Remove it, and the one that onnx-eta ships answers."
    kind = predictor.stem.removeprefix("calibrated-")
    flag = "" if kind == predictor.stem else f" --machine {_name_of(kind, Home(predictor.parent.parent))}"
    return (
        f"Restore it with `onnx-eta models pull{flag}`, or choose a version with "
        f"`onnx-eta models promote VERSION{flag}`."
    )


def _name_of(kind: str, home: Home) -> str:
    if kind == describe_system().kind:
        return LOCAL
    with suppress(InputError):
        return next((each.name for each in ProfileStore(home).all() if each.kind == kind), "NAME")
    return "NAME"
