"""Packages built on ONNX Runtime run unmodified on us, and give what they give on it."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock

from zoo.trials import spoken_clip

HERE = Path(__file__).parent
FOLDER = HERE.parents[1] / "build/clients"
# For each program, the difference allowed in floats, as a share of the largest.
TOLERANCES = {
    "rapidocr": 1e-3,
    "magika": 1e-4,
    "faster_whisper": 1e-4,
    "silero_vad": 1e-4,
    "piper": 2e-3,  # A waveform magnifies small shifts in time.
    "fastembed": 1e-4,
    "optimum": 1e-4,
}

pytestmark = pytest.mark.skipif(
    "TILEWRIGHT_THOROUGH" not in os.environ, reason="it installs and runs many packages"
)


def run(*command):
    done = subprocess.run(command, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert done.returncode == 0, done.stdout[-6000:]


@pytest.fixture(scope="session", autouse=True)
def installed():
    """Optimum needs an older Transformers than ours, so they get an environment on top of ours."""
    with FileLock(FOLDER.with_suffix(".lock")):
        if not (FOLDER / "bin/pip").exists():
            run(sys.executable, "-m", "venv", "--system-site-packages", FOLDER)
        run(FOLDER / "bin/pip", "install", "--no-compile", "-r", HERE / "requirements.txt")
        if not (FOLDER / "speech.npy").exists():
            np.save(FOLDER / "speech.npy", np.pad(spoken_clip(), 16000).astype(np.float32))


def results_of(program, way, folder):
    run(FOLDER / "bin/python", HERE / "programs.py", program, way, folder / way)
    return pickle.loads((folder / way).read_bytes())


def assert_agree(actual, wanted, tolerance):
    assert actual.keys() == wanted.keys()
    for name, value in wanted.items():
        if isinstance(value, np.ndarray) and value.dtype.kind == "f":
            assert (actual[name].shape, actual[name].dtype) == (value.shape, value.dtype), name
            allowed = tolerance * np.abs(value).max()
            np.testing.assert_allclose(actual[name], value, 0, allowed, err_msg=name)
        else:
            np.testing.assert_equal(actual[name], value, err_msg=name)


@pytest.mark.parametrize("program", TOLERANCES)
def test_a_package_agrees(program, tmp_path):
    wanted = results_of(program, "onnxruntime", tmp_path)
    ways = {"optimum": ["install", "alone"], "fastembed": ["assign"]}.get(program, ["install"])
    for way in ways:
        assert_agree(results_of(program, way, tmp_path), wanted, TOLERANCES[program])


def test_a_voice_detector_stays_bounded_over_many_lengths(tmp_path):
    ours, theirs = (
        results_of("many_clips", way, tmp_path)["sizes"] for way in ("install", "onnxruntime")
    )
    assert max(ours) <= max(theirs)
