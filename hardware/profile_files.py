"""A profile as one JSON file, which may carry a predictor. Reading one executes nothing, and checks all."""

import base64
import hashlib
import json
import lzma
from dataclasses import asdict, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from onnx_eta.errors import InputError, fault_of_json
from onnx_eta.hardware.profiles import MachineProfile
from onnx_eta.home import written_atomically
from onnx_eta.records import checked

FORMAT_VERSION = 2
_MOST_MB, _MOST_UNPACKED_MB = 32, 256
_REMEDY = "Make it again with `onnx-eta machine`, and `onnx-eta machine export FILE`."


def write_profile(profile: MachineProfile, path: Path, predictor: bytes | None = None) -> None:
    content = {"format_version": FORMAT_VERSION, **asdict(profile)}
    if profile.timings:  # the times of one model repeat its kernels, so they are compressed together
        kernels = json.dumps([[each.pop("kernels"), each.pop("runs")] for each in content["timings"]])
        content["kernels"] = base64.b64encode(lzma.compress(kernels.encode())).decode()
    if predictor:
        content["predictor"] = {"sha256": _checksum(predictor), "onnx": base64.b64encode(predictor).decode()}
    with written_atomically(path) as draft:
        draft.write_text(json.dumps(content, indent=1, default=datetime.isoformat) + "\n")


def read_profile(path: Path) -> MachineProfile:
    return read_exported_machine(path)[0]


def read_exported_machine(path: Path) -> tuple[MachineProfile, bytes | None]:
    """Return the profile, and the ONNX file of its calibrated predictor if it carries one."""
    if not path.is_file() or path.stat().st_size > _MOST_MB * 2**20:
        raise InputError(
            f"{path} is not a machine profile, which is a JSON file of under {_MOST_MB} MB. {_REMEDY}"
        )
    try:
        content = json.loads(path.read_bytes())
        if content["format_version"] <= FORMAT_VERSION:
            profile = checked(_with_kernels(content), MachineProfile)
            if not profile.kind.isalnum():  # it becomes part of a file's name
                raise ValueError(f"kind can't be {profile.kind!r:.40}")
            return _upgraded(profile, content), _unpacked(content.get("predictor"))
    except (ValueError, LookupError, TypeError, RecursionError, lzma.LZMAError) as error:
        raise damaged(path, fault_of_json(error)) from None
    raise InputError(f"{path} was written by a newer onnx-eta. Upgrade to read it.")


def damaged(path: Path, reason: object) -> InputError:
    return InputError(f"{path} is damaged, or is not a machine profile ({reason}). {_REMEDY}")


def _with_kernels(content: dict[str, Any]) -> dict[str, Any]:
    if not content.get("timings"):
        return content
    most = _MOST_UNPACKED_MB * 2**20
    unpacked = lzma.LZMADecompressor(memlimit=most).decompress(base64.b64decode(content["kernels"]), most)
    pairs = zip(content["timings"], json.loads(unpacked), strict=True)
    timings = [each | {"kernels": kernels, "runs": runs} for each, (kernels, runs) in pairs]
    return content | {"timings": timings}


def _upgraded(profile: MachineProfile, content: dict[str, Any]) -> MachineProfile:
    """Read a file of one fingerprint, which named no CPU and may be of a later ONNX Runtime."""
    if "other_fingerprints" in content or not (only := profile.fingerprint):
        return profile
    return replace(
        profile,
        onnxruntime=only.onnxruntime if only.taken > profile.created else profile.onnxruntime,
        fingerprint=replace(only, microarchitecture=profile.microarchitecture),
    )


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _unpacked(predictor: Any) -> bytes | None:
    if predictor is None:
        return None
    content = base64.b64decode(predictor["onnx"])
    if _checksum(content) != predictor["sha256"]:
        raise ValueError("its predictor does not match its checksum")
    return content
