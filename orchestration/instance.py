"""Dagster's own state, shared by the command line and the UI."""

import os
from pathlib import Path

from onnx_eta.home import Home


def dagster_home(home: Home) -> Path:
    if configured := os.environ.get("DAGSTER_HOME"):
        Path(configured).mkdir(parents=True, exist_ok=True)
        return Path(configured)
    settings = home.folder("dagster") / "dagster.yaml"
    if not settings.exists():
        settings.write_text("telemetry:\n  enabled: false\nnux:\n  enabled: false\n")
    return settings.parent
