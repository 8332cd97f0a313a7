"""The predictors that ship in the wheel."""

from pathlib import Path

FOLDER = Path(__file__).parent
STARTER_FILE = FOLDER / "starter.onnx"
THREAD_SCALING_FILE = FOLDER / "thread_scaling.onnx"
FOOTPRINT_FILE = FOLDER / "footprint.onnx"
PRETRAINED_FOLDER = FOLDER / "pretrained"


def measured_cpus() -> list[str]:
    """Those of the bank, which have a pretrained predictor each."""
    return sorted(file.stem for file in PRETRAINED_FOLDER.glob("*.onnx"))


def pretrained_file(cpu: str) -> Path:
    return PRETRAINED_FOLDER / f"{cpu}.onnx"
