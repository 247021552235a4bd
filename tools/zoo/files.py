"""Fetches or builds each model file once, into a cache folder."""

import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from .hub import download
from .inputs import LLAMAS

PIPER = ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
DOWNLOADED = {
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "minilm_quantized": ("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
    "piper": PIPER,
    "kokoro": ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
}
# A model's name may end in one of these.
PRECISIONS = ("fp16", "q4", "q4f16", "bnb4", "uint8", "int8", "qdq")
SHAPES_ONLY = ("bert_base", "bert_small", "whisper_base", "gpt2", "lstm", "gru")


def cached(file: str, write: Callable[[Path], object]) -> Path:
    folder = os.environ.get("TILEWRIGHT_MODELS") or Path(__file__).parents[2] / "build/models"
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
    from .skeletons import strip

    return cached(f"skeletons/{name}.onnx", lambda target: strip(path(name), target))


def path(name: str, random: bool = False) -> Path:
    """The model's file, with published weights or with seeded random ones."""

    if not random and name in (*SHAPES_ONLY, "llama_1b"):
        raise ValueError(f"{name} has only random weights")

    # The builders are imported only when needed, since PyTorch takes seconds to import.
    def write(target: Path) -> None:
        if name in DOWNLOADED and not random:
            shutil.copyfile(download(*DOWNLOADED[name]), target)
        elif name in DOWNLOADED:
            from .skeletons import refill

            refill(skeleton(name), target)
        elif (parts := name.rpartition("_"))[2] in PRECISIONS:
            from .precisions import write as write_precisions

            write_precisions(parts[2], path(parts[0], random), target)
        elif name == "kokoro_phaseless":
            from .kokoro import zero_phase

            zero_phase(path("kokoro", random), target, random)
        elif name in LLAMAS:
            from .llama import write as write_llama

            write_llama(LLAMAS[name], target, random)
        elif name in SHAPES_ONLY:
            from .shapes import write as write_shapes

            write_shapes(name, target)
        elif name.startswith("whisper_"):
            from .whisper import write as write_whisper

            write_whisper(name, target, random)
        else:
            from .vision import write as write_vision

            write_vision(name, target, random)

    return cached(f"random/{name}.onnx" if random else f"{name}.onnx", write)
