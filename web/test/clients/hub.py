"""Lays out models in web/build/hub as Transformers.js finds them on a hub, in each precision.

Arguments are the names of folders to make.
"""

import dataclasses
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
from onnxruntime.transformers.onnx_model import OnnxModel

import zoo
from zoo import llama, precisions
from zoo.files import DOWNLOADED
from zoo.hub import download
from zoo.inputs import LLAMAS, SMOLLM2
from zoo.trials import spoken_clip

BUILD = Path(__file__).parents[2] / "build"
TOKENIZER = ("config.json", "tokenizer.json", "tokenizer_config.json")
SUFFIXES = {"fp16": "fp16", "uint8": "quantized", "q4f16": "q4f16"}


def fetch(folder, repository, *files):
    for file in files:
        (folder / file).symlink_to(download(repository, file))


def convert(source, names=SUFFIXES):
    for name in names:
        precisions.write(name, source, source.with_stem(f"{source.stem}_{SUFFIXES[name]}"))


def optimum(program, *words):
    """It needs an older Transformers than ours, and so its own environment."""
    tools = BUILD / "optimum"
    if not (tools / "bin/optimum-cli").exists():
        subprocess.run([sys.executable, "-m", "venv", "--system-site-packages", tools], check=True)
        subprocess.run([tools / "bin/pip", "install", "-q", "optimum-onnx==0.1.0"], check=True)
    subprocess.run([tools / "bin" / program, *words], check=True)


def export(folder, repository, task):
    options = ["--model", repository, "--task", task, "--no-post-process"]
    optimum("optimum-cli", "export", "onnx", *options, folder)
    for graph in list(folder.glob("*.onnx")):
        convert(graph.replace(folder / "onnx" / graph.name))


def minilm(folder):
    repository = DOWNLOADED["minilm"][0]
    fetch(folder, repository, *TOKENIZER, "onnx/model.onnx", "onnx/model_quantized.onnx")
    convert(folder / "onnx/model.onnx", ["fp16", "q4f16"])


def write_smollm2(folder, name, dtype, is_packed):
    sizes = dataclasses.replace(LLAMAS["smollm2"], dtype=dtype, is_packed=is_packed)
    llama.write(sizes, folder / f"onnx/{name}.onnx", random=False)


def smollm2(folder):
    fetch(folder, SMOLLM2, *TOKENIZER, "generation_config.json")
    write_smollm2(folder, "model_q4f16", "float16", is_packed=True)


def smollm2_wide(folder):
    fetch(folder, SMOLLM2, *TOKENIZER, "generation_config.json")
    write_smollm2(folder, "model", "float32", is_packed=False)
    write_smollm2(folder, "model_fp16", "float16", is_packed=False)
    convert(folder / "onnx/model.onnx", ["uint8"])


def whisper(folder):
    """ONNX Runtime's f16 converter spoils a decoder that has been merged already."""
    export(folder, "openai/whisper-tiny", "automatic-speech-recognition-with-past")
    script = "import sys, optimum.onnx as o; o.merge_decoders(*sys.argv[1:], strict=False)"
    for suffix in ["", *(f"_{suffix}" for suffix in SUFFIXES.values())]:
        names = ("decoder_model", "decoder_with_past_model", "decoder_model_merged")
        first, later, merged = (folder / f"onnx/{name}{suffix}.onnx" for name in names)
        for part in (first, later):
            OnnxModel(onnx.load(part)).save_model_to_file(str(part))  # This sorts the nodes.
        optimum("python", "-c", script, first, later, "merged", "", merged)


def resnet(folder):
    export(folder, "microsoft/resnet-50", "image-classification")


def kokoro(folder):
    fetch(folder, DOWNLOADED["kokoro"][0], *TOKENIZER)
    (folder / "onnx/model.onnx").symlink_to(zoo.path("kokoro"))


def speech(folder):
    np.pad(spoken_clip(), 16000).astype(np.float32).tofile(folder / "clip")


def photo(folder):
    from matplotlib import cbook
    from PIL import Image

    shutil.copyfile(cbook.get_sample_data("grace_hopper.jpg", False), folder / "portrait.jpg")
    # At the size that the classifier scales to, since Node and a page would scale differently.
    (folder / "pixels").write_bytes(
        Image.open(folder / "portrait.jpg").resize((256, 256)).tobytes()
    )


if __name__ == "__main__":
    for name in sys.argv[1:]:
        if not (BUILD / "hub" / name).exists():
            part = BUILD / "hub/part"
            shutil.rmtree(part, ignore_errors=True)
            (part / "onnx").mkdir(parents=True)
            globals()[name](part)
            part.replace(BUILD / "hub" / name)
