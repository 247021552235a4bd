"""Programs as each package's users write them: `programs.py NAME WAY FILE` pickles one's results.

The way is `onnxruntime` itself, or ours by `install`, by `assign`ment, or `alone`, with ONNX
Runtime's own tools out of reach as they are where it is not installed.
"""

import pickle
import sys
from pathlib import Path

import numpy as np

FOLDER = Path(sys.prefix)
MINILM = "Xenova/all-MiniLM-L6-v2"
SENTENCES = ["The weather is very nice today.", "Kernels run on many kinds of device, or on none."]


def speech():
    return np.load(FOLDER / "speech.npy")


def page():
    from PIL import Image, ImageDraw, ImageFont

    image = Image.new("RGB", (640, 200), "white")
    for line, words in enumerate(["Invoice 2041, due in March", "Total: 318.50 euros"]):
        ImageDraw.Draw(image).text((30, 40 + 70 * line), words, "black", ImageFont.load_default(36))
    return np.array(image)


def rapidocr():
    from rapidocr import RapidOCR

    read = RapidOCR()(page())
    assert "Invoice" in read.txts[0]
    return {"words": read.txts, "boxes": read.boxes, "scores": np.array(read.scores)}


def magika():
    from magika import Magika

    root = Path(__file__).parents[2]
    names = ("README.md", "tests/clients/programs.py", "src/api/model.cpp", "pyproject.toml")
    found = Magika().identify_paths([root / name for name in names])
    labels = [str(result.output.label) for result in found]
    assert labels[1] == "python"
    return {"labels": labels, "scores": np.array([result.score for result in found])}


def faster_whisper():
    from faster_whisper.vad import get_speech_timestamps, get_vad_model

    stamps = get_speech_timestamps(speech())
    assert stamps
    return {"stamps": stamps, "chances": get_vad_model()(speech()[: 100 * 512])}


def many_clips():
    import psutil
    from faster_whisper.vad import get_speech_timestamps

    clip, process, sizes = np.resize(speech(), 60 * 16000), psutil.Process(), []
    for seconds in [10, *np.random.default_rng(0).uniform(10, 60, 100)]:
        assert get_speech_timestamps(clip[: int(seconds * 16000)])
        sizes.append(process.memory_info().rss)
    return {"sizes": sizes}


def silero_vad():
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    results, clip = {}, torch.from_numpy(speech())
    for opset in (15, 16):
        model = load_silero_vad(onnx=True, opset_version=opset)
        results[f"stamps {opset}"] = get_speech_timestamps(clip, model)
        assert results[f"stamps {opset}"]
        results[f"chances {opset}"] = model.audio_forward(clip, 16000).numpy()
    return results | {"chances at 8 kHz": model.audio_forward(clip[::2], 8000).numpy()}


def piper():
    from piper import PiperVoice, SynthesisConfig

    from zoo.files import PIPER
    from zoo.hub import download

    voice = PiperVoice.load(download(*PIPER), download(PIPER[0], f"{PIPER[1]}.json"))
    quiet = SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0)
    (plain,), (noisy,) = (voice.synthesize(SENTENCES[0], config) for config in (quiet, None))
    assert 0.5 < len(noisy.audio_float_array) / len(plain.audio_float_array) < 2
    return {"sound": plain.audio_float_array}


def fastembed():
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    TextEmbedding.add_custom_model("minilm", PoolingType.MEAN, True, ModelSource(hf=MINILM), 384)
    model = TextEmbedding("minilm", cache_dir=str(FOLDER / "fastembed"))
    return {"vectors": np.stack(list(model.embed(SENTENCES)))}


def optimum():
    from optimum_models import results

    return results(FOLDER / "exported", MINILM, SENTENCES)


def take_place(way):
    import tilewright.onnxruntime as ours

    if way == "alone":
        ours.__path__[:] = [folder for folder in ours.__path__ if "tilewright" in folder]
    if way == "assign":
        sys.modules["onnxruntime"] = ours
    else:
        ours.install()


if __name__ == "__main__":
    name, way, file = sys.argv[1:]
    if way != "onnxruntime":
        take_place(way)
    Path(file).write_bytes(pickle.dumps(globals()[name]()))
    is_theirs = "onnxruntime_pybind11_state" in Path("/proc/self/maps").read_text()
    assert is_theirs == (way == "onnxruntime")
