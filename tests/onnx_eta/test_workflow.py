"""The manual's workflow for pull requests, in a real repository. Only GitHub's `gh` is a stand-in."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from command_line import ROOT
from graphs import save_mlp

yaml = pytest.importorskip("yaml")

WORKFLOW = (ROOT / "examples/latency-comment.yml").read_text()


def test_the_manual_has_the_same_workflow():
    assert WORKFLOW in (ROOT / "docs/comparing.md").read_text()


@pytest.mark.skipif(not (shutil.which("git") and shutil.which("bash")), reason="needs git and bash")
@pytest.mark.parametrize(
    ("old_width", "status", "said"), [(None, 0, "no baseline"), (512, 0, "+0.0%"), (128, 1, "missed")]
)
def test_it_comments_in_five_columns_with_or_without_a_baseline(tmp_path, old_width, status, said):
    (repository := tmp_path / "repository").mkdir()
    (stand_in := tmp_path / "gh").write_text(f'#!/bin/sh\ncp "$5" {tmp_path}/posted.md\n')
    stand_in.chmod(0o755)
    if old_width:
        shutil.copy(save_mlp(tmp_path / "old", 256, old_width, 10), repository / "model.onnx")
    commit = "git init -q && git add . && git -c user.name=a -c user.email=a@b commit -qm old --allow-empty"
    subprocess.run(commit, shell=True, cwd=repository, check=True)
    shutil.copy(save_mlp(tmp_path / "new", 256, 512, 10), repository / "model.onnx")

    workflow = yaml.safe_load(WORKFLOW)
    path = os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.environ["PATH"]])
    settings = os.environ | workflow["env"] | {"BASE": "HEAD", "NUMBER": "1", "PATH": path}
    step = ["bash", "-e", "-c", workflow["jobs"]["predict"]["steps"][-1]["run"]]
    assert subprocess.run(step, cwd=repository, env=settings).returncode == status

    comment = (tmp_path / "posted.md").read_text()
    rows = [line for line in comment.splitlines() if line.startswith("|")]
    assert said in rows[2]
    assert max(row.count(" | ") + 1 for row in rows) == 5
