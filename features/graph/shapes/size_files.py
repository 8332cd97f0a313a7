"""The file that `measure --save-sizes` writes and `predict --sizes` reads."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec

from onnx_eta.errors import InputError, fault_of_json
from onnx_eta.features.graph.shapes.bindings import LARGEST_DIMENSION
from onnx_eta.features.graph.shapes.hints import DataDependentSizes
from onnx_eta.home import written_atomically
from onnx_eta.records import checked

FORMAT_VERSION = 1

_Size = Annotated[int, msgspec.Meta(ge=0, le=LARGEST_DIMENSION)]


class _SizesFile(msgspec.Struct):
    inputs: dict[str, tuple[_Size, ...]] = {}
    values: dict[str, float] = {}
    tensors: dict[str, tuple[_Size, ...]] = {}
    conditions: dict[str, _Size | bool] = {}
    trips: dict[str, _Size] = {}


@dataclass(frozen=True)
class SavedSizes:
    """The sizes in one run: those of its inputs, and those that their data decided."""

    inputs: Mapping[str, tuple[int, ...]]
    values: Mapping[str, float]
    """The values of the inputs that are one whole number."""
    decided: DataDependentSizes

    def write(self, file: Path) -> None:
        parts = {
            "format": FORMAT_VERSION,
            "inputs": self.inputs,
            "values": self.values,
            "tensors": self.decided.shapes,
            "conditions": self.decided.values,
            "trips": self.decided.trips,
        }
        lines = ",\n".join(f"  {json.dumps(key)}: {json.dumps(part)}" for key, part in parts.items())
        with written_atomically(file) as draft:
            draft.write_text(f"{{\n{lines}\n}}\n", "utf-8")

    @classmethod
    def read(cls, file: Path) -> "SavedSizes":
        try:
            content = json.loads(file.read_bytes())
            if content["format"] > FORMAT_VERSION:
                raise InputError(f"{file} was written by a newer onnx-eta. Upgrade to read it.")
            saved = checked(content, _SizesFile, strict=False)
        except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
            raise InputError(
                f"{file} can't be read as a file of sizes ({fault_of_json(error)}). "
                "Make one with `onnx-eta measure MODEL --inputs FILE.npz --save-sizes FILE.json`."
            ) from None
        decided = DataDependentSizes(saved.tensors, saved.conditions, saved.trips)
        return cls(saved.inputs, saved.values, decided)
