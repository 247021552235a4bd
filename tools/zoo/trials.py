"""What each model is asked to do, on any runtime, and how closely two runtimes must agree."""

import functools
import itertools
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import inputs
from .cuts import Cuts, run_in_pieces
from .decoding import Run, continuation, greedy
from .files import PIPER, path
from .hub import download
from .inputs import Arrays, floats, tokens

Load = Callable[[Path], Run]
Results = list[NDArray[Any]]

SENTENCE = "The weather is very nice today."
_PHONEMES = "ðə wˈɛðəɹ ɪz vˈɛɹi nˈaɪs tədˈeɪ."  # noqa: RUF001
PIPER_RATE = 22050
_WHISPER_RATE = 16000
# Start, English, transcribe, no timestamps.
_WHISPER_PROMPT, _WHISPER_END = [50258, 50259, 50359, 50363], 50257
_QUESTION = "<|im_start|>user\nWhat is the capital of France?<|im_end|>\n<|im_start|>assistant\n"
_MOST_TOKENS = 16
# In Kokoro's phonemes.
_HELLO_WORLD = [0, 50, 83, 54, 156, 57, 135, 16, 65, 156, 87, 158, 54, 46, 4, 0]


def onnx_runtime(file: Path, optimised: bool = False) -> Run:
    """The judge: ONNX Runtime on the CPU, by default with the graph as it is written."""
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.log_severity_level = 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # Without this, 8-bit products saturate on processors that lack VNNI.
    options.add_session_config_entry("session.x64quantprecision", "1")
    if not optimised:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda feed: dict(zip(names, session.run(names, feed), strict=True))


def _arrays(outputs: Mapping[str, Any]) -> Results:
    return [np.asarray(output) for output in outputs.values()]


def _each(name: str, feeds: Callable[[], list[Arrays]], load: Load, random: bool) -> Results:
    run = load(path(name, random))
    return [array for feed in feeds() for array in _arrays(run(feed))]


def _tokenizer(repository: str) -> Any:
    from tokenizers import Tokenizer

    return Tokenizer.from_file(download(repository, "tokenizer.json"))


def speak(load: Load, random: bool = False) -> Results:
    """`SENTENCE` in the Piper voice, with no noise."""
    if random:
        ids = tokens(1, 40, 3, 130)
    else:
        config = Path(download(PIPER[0], f"{PIPER[1]}.json")).read_text(encoding="utf-8")
        codes = json.loads(config)["phoneme_id_map"]
        ids = np.array([[codes[sign][0] for sign in "_".join(f"^{_PHONEMES}$")]])
    scales = np.array([0, 1, 0], np.float32)
    feed = {"input": ids, "input_lengths": np.array([ids.shape[1]]), "scales": scales}
    return _arrays(load(path("piper", random))(feed))


def spoken_clip() -> NDArray[Any]:
    """`SENTENCE` at 16 kHz."""
    clip = speak(onnx_runtime)[0].ravel()
    count = len(clip) * _WHISPER_RATE // PIPER_RATE
    return np.fft.irfft(np.fft.rfft(clip), count) * count / len(clip)


@functools.cache
def _spoken_features() -> NDArray[Any]:
    from transformers import WhisperFeatureExtractor

    extract = WhisperFeatureExtractor()
    features = extract(spoken_clip(), sampling_rate=_WHISPER_RATE, return_tensors="np")
    return np.asarray(features["input_features"], np.float32)


def _whisper(load: Load, random: bool) -> Results:
    encoder, cross, decoder = (
        load(path(f"whisper_{part}", random)) for part in ("encoder", "cross", "decoder")
    )
    features = floats(*inputs.SPECTROGRAM) if random else _spoken_features()
    encoded = encoder({"input_features": features})
    state = {**cross(encoded), **inputs.zero_cache(*inputs.WHISPER_CACHE)}
    steps = greedy(decoder, np.array([_WHISPER_PROMPT]), state, masked=False)
    spoken = itertools.takewhile(lambda logits: logits.argmax() != _WHISPER_END, steps)
    logits = np.array(list(itertools.islice(spoken, _MOST_TOKENS)))
    if not random:
        text = _tokenizer("openai/whisper-tiny").decode(logits.argmax(-1).tolist())
        if text.strip().lower() != SENTENCE.lower():
            raise ValueError(f"the transcript is {text!r}; it should be {SENTENCE!r}")
    return [logits.argmax(-1), logits, *_arrays(encoded)]


def _smollm2(load: Load, random: bool) -> Results:
    ids = tokens(1, 16) if random else np.array([_tokenizer(inputs.SMOLLM2).encode(_QUESTION).ids])
    steps = continuation(load(path("smollm2", random)), ids)
    logits = np.array(list(itertools.islice(steps, _MOST_TOKENS)))
    return [logits.argmax(-1), logits]


def _kokoro_feed(random: bool) -> Arrays:
    return {
        "input_ids": np.array([_HELLO_WORLD]),
        "style": 0.1 * floats(1, 256),
        # Random weights make every phoneme long.
        "speed": np.array([8 if random else 1], np.float32),
    }


def _kokoro_speech(load: Load, random: bool) -> Results:
    (speech,) = _arrays(load(path("kokoro_phaseless", random))(_kokoro_feed(random)))
    # They also put a spike at the edge, where the window is almost zero, that would hide the rest.
    return [speech[:, 20:-20] if random else speech]


def _kokoro_pieces(load: Load, random: bool) -> Results:
    # The phase comes after the STFT, and the sines take angles that are sums over all the time.
    cuts = Cuts(before={"Conv", "ConvTranspose", "LSTM", "Sin", "CumSum"}, after={"STFT"})
    file = path("kokoro", random)
    return _arrays(run_in_pieces(file, cuts, _kokoro_feed(random), onnx_runtime, load))


def _quantised_pieces(name: str, load: Load, random: bool) -> Results:
    cuts = Cuts(before={"DynamicQuantizeLinear"}, after={"DynamicQuantizeLinear"})
    feed = inputs.sentences(3, 17)
    return _arrays(run_in_pieces(path(name, random), cuts, feed, onnx_runtime, load))


def relative_error(actual: NDArray[Any], expected: NDArray[Any]) -> float:
    """Against the largest expected value. Shapes, types and integers must be the same."""
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        raise ValueError(
            f"a result is {actual.dtype} {actual.shape}; "
            f"it should be {expected.dtype} {expected.shape}"
        )
    if expected.dtype.kind == "i" and not np.array_equal(actual, expected):
        raise ValueError(f"the integers are {actual.tolist()}; they should be {expected.tolist()}")
    if expected.dtype == np.uint8:
        # A quotient that is within rounding of a tie may take either code.
        steps = np.abs(actual.astype(int) - expected)
        return 0 if steps.max() <= 1 and steps.mean() < 1e-3 else np.inf
    error = float(np.abs(actual - expected).max() / np.abs(expected).max())
    return np.inf if np.isnan(error) else error


@dataclass(frozen=True)
class Trial:
    """The relative error allowed with published weights, and with random ones."""

    results: Callable[[Load, bool], Results]
    tolerance: float = 1e-4
    random_tolerance: float = 1e-4


def _minilm(name: str) -> Callable[[Load, bool], Results]:
    # A repeated shape replays its plan.
    shapes = [(1, 128), (3, 17), (1, 1), (3, 17), (3, 17)]
    return functools.partial(_each, name, lambda: [inputs.sentences(*shape) for shape in shapes])


def _images(name: str, *batches: int, shape: tuple[int, ...] = inputs.IMAGE) -> Trial:
    return Trial(
        functools.partial(_each, name, lambda: [{"image": floats(n, *shape[1:])} for n in batches])
    )


# A wider tolerance is a few times the error between ONNX Runtime with and without its optimiser,
# which `python -m zoo --device ort` measures.
TRIALS = {
    "minilm": Trial(_minilm("minilm")),
    # A last bit can move a quantised activation by a whole step: 1e-2. With random weights, a
    # last bit in the norms' gains moves ONNX Runtime's own result by up to 1.7e-1.
    "minilm_quantized": Trial(_minilm("minilm_quantized"), 5e-2, 3e-1),
    "minilm_pieces": Trial(functools.partial(_quantised_pieces, "minilm_quantized")),
    "minilm_uint8": Trial(functools.partial(_quantised_pieces, "minilm_uint8")),
    # ONNX Runtime's CPU provider computes much of these in float32.
    "minilm_fp16": Trial(_minilm("minilm_fp16"), 5e-3, 5e-3),
    "minilm_q4f16": Trial(_minilm("minilm_q4f16"), 5e-3, 5e-3),
    "minilm_q4": Trial(_minilm("minilm_q4")),
    "minilm_bnb4": Trial(_minilm("minilm_bnb4")),
    "resnet18": _images("resnet18", 1, 2),
    "resnet50": _images("resnet50", 1),
    "mobilenet_v2": _images("mobilenet_v2", 1),
    "vit": _images("vit", 1),
    "detr": _images("detr", 1, shape=inputs.DETR_IMAGE),
    "whisper": Trial(_whisper),
    "smollm2": Trial(_smollm2),
    # A waveform magnifies small shifts in time: 8e-5.
    "piper": Trial(speak, 5e-4),
    "kokoro": Trial(_kokoro_pieces),
    # The pitch is summed over time into the angle of a sine: 4e-3.
    "kokoro_phaseless": Trial(_kokoro_speech, 2e-2, 2e-2),
}
_NEVER_PUBLISHED = {"mobilenet_v2"}


@functools.cache
def _expected(name: str, random: bool) -> Results:
    return TRIALS[name].results(onnx_runtime, random)


def error(name: str, load: Load, random: bool = False) -> float:
    """The worst relative error of a runtime's results, against ONNX Runtime's."""
    random = random or name in _NEVER_PUBLISHED
    expected = _expected(name, random)
    actual = TRIALS[name].results(load, random)
    return max(relative_error(*pair) for pair in zip(actual, expected, strict=True))
