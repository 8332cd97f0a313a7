"""The models in a folder that onnxruntime-genai or Optimum wrote, and their configuration."""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePath
from typing import Any, NamedTuple, TypeVar

from onnx_eta.errors import InputError

P = TypeVar("P", bound=PurePath)

GENAI_CONFIG = "genai_config.json"
CONFIGS = [GENAI_CONFIG, "config.json", "generation_config.json", "preprocessor_config.json"]
MOST_MODELS = 32
# Of one variant's decoders, Optimum runs the first of these that there is.
_DECODERS = ["decoder_model_merged", "decoder_with_past_model", "decoder_model"]
_PART = re.compile(rf"({'|'.join(_DECODERS)}|encoder_model)([_.-].+)?\.onnx")
_GENAI_FOLDERS = [".", "*", "*/*"]  # a repository has one for each precision and device


class Export(NamedTuple):
    """One model, in one precision."""

    name: str
    file: Path
    """Its graph, or else the decoder that leads to its other graphs."""
    is_from_folder: bool = False


def exports_in(path: Path) -> list[Export]:
    """A file is one. A folder has one for each variant, and lends its name to an only one."""
    if not path.is_dir():
        return [Export(str(path), path)]
    configs = sorted(each for place in _GENAI_FOLDERS for each in path.glob(f"{place}/{GENAI_CONFIG}"))
    graphs = sorted([*path.glob("*.onnx"), *path.glob("onnx/*.onnx")])
    if configs:
        found = [file for each in configs for file in _genai_decoder(each)]
    elif has_config(path):
        found = leading_graphs(graphs or sorted(path.rglob("*.onnx")))
    else:
        found = leading_graphs(each for each in graphs if part_of(each.name))
    if not found:
        raise InputError(
            f"{path} is a folder, and has no model that onnxruntime-genai or Optimum exported for a CPU. "
            "Give such a folder, or the path of an .onnx file."
        )
    if len(found) > MOST_MODELS:
        raise InputError(
            f"{path} has {len(found):,} models, and the limit is {MOST_MODELS}. Name their files."
        )
    if len(found) == 1:
        return [Export(str(path), found[0], True)]
    return [Export(str(file.parent if configs else file), file, True) for file in found]


def has_config(folder: Path) -> bool:
    return any((each / name).is_file() for each in with_repository(folder) for name in CONFIGS)


def leading_graphs(files: Iterable[P]) -> list[P]:
    """One for each model. Where there are decoders, the other graphs are only their parts."""
    files, decoders = list(files), dict[tuple[P, str], P]()
    for name in _DECODERS:
        for file in files:
            if (part := part_of(file.name)) and part[0] == name:
                decoders.setdefault((file.parent, part[1]), file)
    return sorted(decoders.values()) or files


def part_of(name: str) -> tuple[str, str] | None:
    """The part of a model that Optimum gives this name, and the ending that tells its variant."""
    found = _PART.fullmatch(name)
    return (found[1], found[2] or "") if found else None


def config_near(file: Path, name: str) -> dict[str, Any]:
    """Empty if there is none."""
    return next((_read(each / name) for each in with_repository(file.parent) if (each / name).is_file()), {})


def with_repository(folder: Path) -> list[Path]:
    """A repository keeps its graphs in onnx/, and their configuration above that."""
    folder = folder.absolute()
    return [folder, folder.parent] if folder.name == "onnx" else [folder]


def section(config: Mapping[str, Any], *keys: str) -> Mapping[str, Any]:
    for key in keys:
        config = found if isinstance(found := config.get(key), dict) else {}
    return config


def runs_on_a_cpu(genai_config: Mapping[str, Any]) -> bool:
    return not section(genai_config, "model", "decoder", "session_options").get("provider_options")


def _genai_decoder(file: Path) -> list[Path]:
    config = _read(file)
    name = section(config, "model", "decoder").get("filename", "model.onnx")
    return [file.parent / Path(str(name)).name] * runs_on_a_cpu(config)


def _read(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_bytes()))
    except (OSError, ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{file} can't be read ({error!s:.200}). Export or download it again.") from None
