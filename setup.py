"""What pyproject.toml can't say: the packages inside its mapped folders, and a choice of ONNX Runtime.

ONNX Runtime's builds overwrite each other, so ONNX_ETA_RUNTIME can name another, such as onnxruntime-gpu.
"""

import os
import tomllib
from pathlib import Path

from setuptools import find_packages, setup

RUNTIME = os.environ.get("ONNX_ETA_RUNTIME") or "onnxruntime"
FOLDERS = tomllib.loads(Path("pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"]
SUBPACKAGES = [f"{package}.{each}" for package, folder in FOLDERS.items() for each in find_packages(folder)]

setup(
    packages=[*FOLDERS, *SUBPACKAGES],
    install_requires=[
        "filelock>=3.16",
        "jinja2>=3.1",
        "joblib>=1.4",
        "msgspec>=0.19",
        "numpy>=2.0.1",
        "onnx>=1.24",
        f"{RUNTIME}>=1.32,<2",
        "platformdirs>=4",
        "protobuf>=4.25.1",
        "psutil>=6",
        "rich>=13.9",
        "typer>=0.26",
    ],
)
