"""Published models against ONNX Runtime. TILEWRIGHT_MODELS may name a folder that has them."""

import os
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
from graphs import assert_matches_onnx_runtime, floats

import tilewright as tw

ROOT = Path(__file__).parents[2]
FOLDER = Path(os.environ.get("TILEWRIGHT_MODELS", ROOT / "build/models"))


@pytest.fixture(scope="session")
def minilm():
    if (FOLDER / "minilm.onnx").exists():
        return FOLDER / "minilm.onnx"
    from huggingface_hub import hf_hub_download

    return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


@pytest.fixture(scope="session")
def resnet():
    path = FOLDER / "resnet18.onnx"
    if not path.exists():
        import timm
        import torch

        FOLDER.mkdir(parents=True, exist_ok=True)
        network = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            torch.onnx.export(
                network,
                torch.zeros(1, 3, 224, 224),
                path.with_suffix(".part"),
                input_names=["image"],
                dynamic_axes={"image": {0: "batch"}},
                dynamo=False,
            )
        path.with_suffix(".part").rename(path)
    return path


def tokens(batch, length):
    ids = np.random.default_rng(length).integers(1000, 30000, (batch, length))
    mask = np.arange(length) < np.linspace(length, 1, batch)[:, None]
    return {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": ids % 2}


def test_minilm(device, minilm):
    model = tw.Model(minilm, device)
    for batch, length in [(1, 128), (3, 17), (1, 1), (3, 17), (3, 17)]:
        assert_matches_onnx_runtime(minilm, tokens(batch, length), model)


def test_resnet(device, resnet):
    model = tw.Model(resnet, device)
    for batch in (1, 2):
        assert_matches_onnx_runtime(resnet, {"image": floats(batch, 3, 224, 224)}, model)


def test_the_demo_ranks_the_relevant_sentence_first():
    command = [
        sys.executable,
        ROOT / "examples/rank_sentences.py",
        "a pet",
        "Taxes are due.",
        "My dog sleeps.",
    ]
    lines = subprocess.check_output(command, text=True).splitlines()
    assert lines[1].endswith("My dog sleeps.")
    assert lines[-1].startswith(tw.Device().id)
