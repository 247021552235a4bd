"""Runs the manual's Python examples and commands. tests/install and web/test run the others."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from graphs import floats, manual_model

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TILEWRIGHT_CACHE", str(tmp_path))
    Path("model.onnx").write_bytes(manual_model())
    np.save("image.npy", floats(1, 3, 8, 8))
    text = page.read_text()
    if code := "".join(re.findall(r"```python\n(.*?)```", text, re.S)):
        # In a process of its own, since one example replaces the onnxruntime module.
        subprocess.run([sys.executable, "-c", code], check=True)
    for command in re.findall(r"^tilewright .*", text, re.M):
        subprocess.run(shlex.split(command, comments=True), check=True, capture_output=True)
    for link in re.findall(r"\]\(([^)#:]+)[)#]", text):
        assert (page.parent / link).exists()
