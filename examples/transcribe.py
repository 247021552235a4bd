"""Transcribes up to 30 seconds of English from a 16-bit WAV file, with Whisper-tiny.

Usage: transcribe.py CLIP.wav
"""

import sys
import wave
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer
from transformers import WhisperFeatureExtractor

import tilewright as tw
import zoo

RATE = 16000
PROMPT = "<|startoftranscript|><|en|><|transcribe|><|notimestamps|>"
MOST_TOKENS = 224


def read(file: str) -> NDArray[Any]:
    """One channel, resampled to `RATE`."""
    with wave.open(file) as clip:
        if clip.getsampwidth() != 2:
            sys.exit(f"{file} must have 16-bit samples")
        samples = np.frombuffer(clip.readframes(30 * clip.getframerate()), np.int16)
        mono = samples.reshape(-1, clip.getnchannels()).mean(axis=1) / 32768
        count = len(mono) * RATE // clip.getframerate()
    return np.fft.irfft(np.fft.rfft(mono, norm="forward"), count, norm="forward")


def main(file: str) -> None:
    tokenizer = Tokenizer.from_file(hf_hub_download("openai/whisper-tiny", "tokenizer.json"))
    encoder, cross, decoder = (
        tw.Model(zoo.path(f"whisper_{part}")) for part in ("encoder", "cross", "decoder")
    )
    features = WhisperFeatureExtractor()(read(file), sampling_rate=RATE, return_tensors="np")
    inputs: dict[str, Any] = cross.run(encoder.run({"input_features": features.input_features}))
    pasts = [value.name for value in decoder.inputs if value.name.startswith("past")]
    inputs |= {name: np.zeros((1, 6, 0, 64), np.float32) for name in pasts}

    ids, transcript = tokenizer.encode(PROMPT, add_special_tokens=False).ids, []
    for _ in range(MOST_TOKENS):
        logits, *presents = decoder.run(inputs | {"input_ids": np.array([ids])}).values()
        inputs.update(zip(pasts, presents, strict=True))  # still on the device
        ids = [int(logits.numpy()[0, -1].argmax())]
        if ids == [tokenizer.token_to_id("<|endoftext|>")]:
            break
        transcript += ids
    print(tokenizer.decode(transcript).strip())


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
