"""Make the language and speech models, with the tools that users make them with.

They are written once, into the user's cache folder (9 GB, in about ten minutes), and never committed. The
two exporters need different versions of `transformers`, so each gets an environment of its own there.
"""

import json
import site
import subprocess
import sys
import tempfile
import venv
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import platformdirs

from model_sets.real_model_set import GENERATORS

CACHE = platformdirs.user_cache_path("onnx-eta") / "generative-models"
RANDOM_EXPORTS = Path(__file__).resolve().with_name("random_exports.py")
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
_ARCHITECTURES = {"llama": "Llama", "qwen2": "Qwen2", "phi": "Phi", "gemma3_text": "Gemma3"}
_REQUIREMENTS = {
    "genai": ["onnxruntime-genai==0.18.0", "transformers"],
    "optimum": ["optimum-onnx==0.1.0", "accelerate"],
}


@dataclass(frozen=True)
class Generative:
    name: str
    loop: str
    """Which library runs it: genai, optimum, or onnxruntime for a model that is run once."""
    write: Callable[[Path], None]
    prompts: tuple[int, ...]
    """Tokens, or phonemes. Whisper's prompt is its four starting tokens."""
    sealed: bool = False
    """Nobody looks at its errors while tuning."""
    file: str = ""

    @property
    def path(self) -> Path:
        return CACHE / self.name / self.file


def python_of(library: str) -> Path:
    """Give the library's own environment, which shares this one's ONNX Runtime and PyTorch."""
    folder = CACHE / f"{library}-environment"
    python = folder / "bin" / "python"
    if not python.exists():
        venv.create(folder, with_pip=True)
        next(folder.glob("lib/*/site-packages")).joinpath("shared.pth").write_text(site.getsitepackages()[0])
        subprocess.run([python, "-m", "pip", "install", "-q", *_REQUIREMENTS[library]], check=True)
    return python


def _run(library: str, *arguments: object) -> None:
    # In the checkout, transformers would take our kernels/ for the package of that name.
    subprocess.run([python_of(library), *map(str, arguments)], check=True, stdout=sys.stderr, cwd=CACHE)


def _built(model: str, precision: str, folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        options = ["-p", precision, "-e", "cpu", "-c", scratch, "--extra_options", "hf_token=false"]
        _run("genai", "-m", "onnxruntime_genai.models.builder", "-m", model, "-o", folder, *options)


def _random(kind: str, layers: int, width: int, inner: int, heads: int, cached: int, words: int, **rest):
    config = {
        "architectures": [f"{_ARCHITECTURES[kind]}ForCausalLM"],
        "model_type": kind,
        "bos_token_id": 1,
        "eos_token_id": 2,
        "num_hidden_layers": layers,
        "hidden_size": width,
        "intermediate_size": inner,
        "num_attention_heads": heads,
        "num_key_value_heads": cached,
        "vocab_size": words,
        "max_position_embeddings": 8192,
        "tie_word_embeddings": True,
    }

    def write(folder: Path) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            (file := Path(scratch, "config.json")).write_text(json.dumps(config | rest))
            _run("genai", RANDOM_EXPORTS, f"{file}:int4:{folder}")

    return write


def _exported(model: str, task: str, folder: Path) -> None:
    export = ["-m", "optimum.commands.optimum_cli", "export", "onnx"]
    _run("optimum", *export, "-m", model, "--task", f"{task}-with-past", folder)


def _downloaded(repository: str, files: list[str], folder: Path) -> None:
    download = ["-m", "huggingface_hub.cli.hf", "download"]
    _run("genai", *download, repository, *files, "--local-dir", folder)


_SWEEP, _SHORT_SWEEP, _PHONEMES = (32, 256, 1024, 4096), (32, 512, 2048), (40, 120, 400)
_PIPER, _KOKORO = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx", "onnx/model.onnx"
_PHI = {"partial_rotary_factor": 0.4, "tie_word_embeddings": False, "max_position_embeddings": 2048}
_QWEN = {"max_position_embeddings": 32_768}
# The builder looks for these beside the two sets that transformers keeps, and fails without them.
GEMMA_ROTATION = {"rope_parameters": {"rope_type": "default", "rope_local_base_freq": 1e4}}
_GEMMA = _QWEN | {"sliding_window": 512} | GEMMA_ROTATION
_HEARING = "automatic-speech-recognition"
MODELS = [
    *(
        Generative(f"smollm_{precision}", "genai", partial(_built, SMOLLM, precision), _SWEEP)
        for precision in ("int4", "int8", "fp32")
    ),
    Generative(
        "gpt2", "optimum", partial(_exported, "distilbert/distilgpt2", "text-generation"), (32, 256, 960)
    ),
    Generative(
        "t5", "optimum", partial(_exported, "google-t5/t5-small", "text2text-generation"), (32, 128, 512)
    ),
    Generative("whisper_base", "optimum", partial(_exported, "openai/whisper-base", _HEARING), (4,)),
    Generative("whisper", "optimum", partial(_exported, "openai/whisper-tiny", _HEARING), (4,), sealed=True),
    Generative(
        "gpt2_124m",
        "optimum",
        partial(_exported, "openai-community/gpt2", "text-generation"),
        (32, 512),
        sealed=True,
    ),
    Generative(
        "piper",
        "onnxruntime",
        partial(_downloaded, "rhasspy/piper-voices", [_PIPER, f"{_PIPER}.json"]),
        _PHONEMES,
        file=_PIPER,
    ),
    Generative(
        "kokoro",
        "onnxruntime",
        partial(_downloaded, "onnx-community/Kokoro-82M-v1.0-ONNX", [_KOKORO]),
        _PHONEMES[:2],
        sealed=True,
        file=_KOKORO,
    ),
    Generative("llama_360m", "genai", _random("llama", 32, 960, 2560, 15, 5, 49152), _SHORT_SWEEP),
    Generative("llama_1b", "genai", _random("llama", 16, 2048, 8192, 32, 8, 128256), (512,)),
    Generative(
        "gemma_270m",
        "genai",
        _random("gemma3_text", 18, 640, 2048, 4, 1, 262144, **_GEMMA),
        _SHORT_SWEEP,
        sealed=True,
    ),
    Generative(
        "qwen_500m",
        "genai",
        _random("qwen2", 24, 896, 4864, 14, 2, 151936, **_QWEN),
        _SHORT_SWEEP,
        sealed=True,
    ),
    Generative(
        "qwen_1.5b", "genai", _random("qwen2", 28, 1536, 8960, 12, 2, 151936, **_QWEN), (32, 512), sealed=True
    ),
    Generative(
        "phi_2.7b", "genai", _random("phi", 32, 2560, 10240, 32, 32, 51200, **_PHI), (512,), sealed=True
    ),
]
# Into the bank. The open GPT-2 and Whisper are not, since they have the layers of sealed ones.
HARVESTED = ["smollm_int4", "smollm_int8", "smollm_fp32", "t5", "llama_360m", "llama_1b"]


def case_of(model: Generative) -> dict:
    family = model.name.partition("_")[0]
    return {"family": family, "model": model.name, "path": str(model.path), "sealed": model.sealed}


def main(parser) -> None:
    parser.add_argument("models", nargs="*", default=[each.name for each in MODELS])
    names = parser.parse_args().models
    CACHE.mkdir(parents=True, exist_ok=True)
    for model in MODELS:
        if model.name in names and not (folder := CACHE / model.name).exists():
            print(f"Making {folder}", file=sys.stderr)
            model.write(draft := CACHE / f"partial-{model.name}")
            draft.rename(folder)
    made = [each for each in MODELS if each.name in HARVESTED and each.path.exists()]
    GENERATORS.parent.mkdir(parents=True, exist_ok=True)
    GENERATORS.write_text(json.dumps(list(map(case_of, made)), indent=1))
