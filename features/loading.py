"""Read an ONNX file's graph, leaving its external weights where they are."""

from pathlib import Path

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError

from onnx_eta.errors import InputError

_SIGNATURES = {
    b"version https://git-lfs": "is a Git LFS pointer. Fetch the model itself with `git lfs pull`.",
    b"<!doctype": "is a web page. Download the raw file instead.",
    b"<html": "is a web page. Download the raw file instead.",
    b"pk\x03\x04": "is a zip archive, such as a PyTorch checkpoint. Export the model to ONNX first.",
}


def load_model(path: Path) -> onnx.ModelProto:
    if not path.is_file():
        problem = "is a folder" if path.is_dir() else "does not exist"
        raise InputError(f"{path} {problem}. Give the path of an .onnx file.")
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError:
        raise InputError(f"{path} {_diagnose(path)}") from None
    # The opsets are written after the graph, so a file cut between the two still parses.
    if not model.graph.output or not model.opset_import:
        raise InputError(f"{path} {_diagnose(path)}")
    return onnx.inliner.inline_local_functions(model) if model.functions else model


def _diagnose(path: Path) -> str:
    with path.open("rb") as file:
        start = file.read(64)
    if not start:
        return "is empty. Export or download the model again."
    for signature, diagnosis in _SIGNATURES.items():
        if start.lstrip().lower().startswith(signature):
            return diagnosis
    return "is truncated, or is not an ONNX model. Export or download it again."
