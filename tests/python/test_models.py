"""Published models against ONNX Runtime. TILEWRIGHT_MODELS may name a folder that has them."""

import os
import subprocess
import sys
import wave
from pathlib import Path

import numpy as np
import pytest
from devices import leave_to_thorough

import tilewright as tw
from zoo import trials

ROOT = Path(__file__).parents[2]


def check(name, device):
    error = trials.error(name, lambda file: tw.Model(file, device).run)
    assert error <= trials.TRIALS[name].tolerance


def example(name, *arguments):
    paths = os.pathsep.join(sys.path)
    return subprocess.check_output(
        [sys.executable, ROOT / "examples" / name, *arguments],
        env=os.environ | {"PYTHONPATH": paths},
        text=True,
    ).splitlines()


@pytest.mark.parametrize("name", ["minilm", "minilm_quantized", "resnet18"])
def test_small_model(kind, name):
    leave_to_thorough(kind.software and name != "minilm_quantized")
    check(name, kind)


@pytest.mark.parametrize(
    "name",
    [
        "minilm_pieces",
        "minilm_uint8",
        "minilm_fp16",
        "minilm_q4",
        "minilm_q4f16",
        "minilm_bnb4",
        "piper",
        "whisper",
        "smollm2",
    ],
)
def test_further_model_on_the_cpu(name):
    leave_to_thorough(name == "whisper")
    check(name, "cpu")


@pytest.mark.parametrize("name", ["minilm", "minilm_uint8"])
def test_a_wrong_result_is_caught(name):
    def load(file):
        run = trials.onnx_runtime(file)
        return lambda feed: {
            name: 1.001 * y if y.dtype.kind == "f" else y for name, y in run(feed).items()
        }

    assert trials.error(name, load) > trials.TRIALS[name].tolerance


def test_the_demo_ranks_the_relevant_sentence_first():
    lines = example("rank_sentences.py", "a pet", "Taxes are due.", "My dog sleeps.")
    assert lines[1].endswith("My dog sleeps.")
    assert lines[-1].startswith(tw.Device().id)


def test_the_classifier_recognises_a_portrait():
    from matplotlib.cbook import get_sample_data

    lines = example("classify_image.py", get_sample_data("grace_hopper.jpg", asfileobj=False))
    assert any("military uniform" in line for line in lines)


def test_the_transcriber_hears_the_piper_voice(tmp_path):
    leave_to_thorough()
    with wave.open(str(tmp_path / "clip.wav"), "wb") as clip:
        clip.setparams((1, 2, trials.PIPER_RATE, 0, "NONE", ""))
        clip.writeframes((trials.speak(trials.onnx_runtime)[0] * 32767).astype(np.int16).tobytes())
    assert example("transcribe.py", tmp_path / "clip.wav") == [trials.SENTENCE]


def test_the_generator_answers_a_question():
    assert "Paris" in example("generate_text.py", "What is the capital of France?")[0]


def test_a_cluster_embeds_a_corpus_in_order(tmp_path):
    lines = ["My dog sleeps.", "Taxes are due.", "A puppy naps.", "Pay the tax.", "My dog sleeps."]
    (tmp_path / "corpus.txt").write_text("\n".join(lines))
    example("embed_corpus.py", tmp_path / "corpus.txt", tmp_path / "vectors.npy", "--batch", "2")
    vectors = np.load(tmp_path / "vectors.npy")
    assert np.allclose(np.linalg.norm(vectors, axis=1), 1)
    assert list((vectors @ vectors.T - np.eye(5)).argmax(1))[:2] == [4, 3]
    assert np.allclose(vectors[0], vectors[4], atol=1e-5)
