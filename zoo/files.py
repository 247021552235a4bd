"""Fetches or builds each model file once, into a cache folder."""

import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

PIPER = ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
DOWNLOADED = {
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "minilm_quantized": ("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
    "piper": PIPER,
    "kokoro": ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
}


def download(repository: str, file: str) -> str:
    from huggingface_hub import hf_hub_download

    return str(hf_hub_download(repository, file))


def _cached(file: str, write: Callable[[Path], object]) -> Path:
    folder = os.environ.get("TILEWRIGHT_MODELS") or Path(__file__).parents[1] / "build/models"
    target = Path(folder) / file
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            part = Path(scratch) / target.name
            write(part)
            part.replace(target)
    return target


def skeleton(name: str) -> Path:
    """A downloaded graph without its weights, small enough to carry to a host with no network."""
    from . import skeletons

    return _cached(f"skeletons/{name}.onnx", lambda target: skeletons.strip(path(name), target))


def path(name: str, random: bool = False) -> Path:
    """The model's file, with published weights or with seeded random ones."""

    # The builders are imported only when needed, since PyTorch takes seconds to import.
    def write(target: Path) -> None:
        if name in DOWNLOADED and not random:
            shutil.copyfile(download(*DOWNLOADED[name]), target)
        elif name in DOWNLOADED:
            from . import skeletons

            skeletons.refill(skeleton(name), target)
        elif name.startswith("minilm_"):
            from . import precisions

            precisions.write(name.removeprefix("minilm_"), path("minilm", random), target)
        elif name == "kokoro_phaseless":
            from . import kokoro

            kokoro.zero_phase(path("kokoro", random), target, random)
        elif name == "kokoro_steady":
            from . import kokoro

            kokoro.steady_phase(path("kokoro", random), target)
        elif name == "smollm2":
            from . import smollm2

            smollm2.write(target, random)
        elif name.startswith("whisper_"):
            from . import whisper

            whisper.write(name, target, random)
        else:
            from . import vision

            vision.write(name, target, random)

    return _cached(f"random/{name}.onnx" if random else f"{name}.onnx", write)
