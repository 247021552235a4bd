"""Exports Whisper-tiny as three graphs.

`whisper_encoder` turns a spectrogram into states, `whisper_cross` turns those into the keys and
values that every step attends to, and `whisper_decoder` does one step with a cache.
"""

import functools
from pathlib import Path
from typing import Any

import torch
from transformers import WhisperConfig, WhisperForConditionalGeneration

from .exporting import export, seeded
from .inputs import SPECTROGRAM, WHISPER_CACHE

_LAYERS, _HEADS, _HEAD_SIZE = WHISPER_CACHE
_WIDTH = _HEADS * _HEAD_SIZE


@functools.cache
def _network(random: bool) -> Any:
    if not random:
        return WhisperForConditionalGeneration.from_pretrained(
            "openai/whisper-tiny", attn_implementation="eager"
        ).model
    sizes = {"layers": _LAYERS, "attention_heads": _HEADS, "ffn_dim": 4 * _WIDTH}
    both = {f"{side}_{key}": n for side in ("encoder", "decoder") for key, n in sizes.items()}
    config = WhisperConfig(d_model=_WIDTH, attn_implementation="eager", **both)
    return seeded(lambda: WhisperForConditionalGeneration(config)).model


def _heads(x: Any) -> Any:
    return x.reshape(1, -1, _HEADS, _HEAD_SIZE).transpose(1, 2)


def _keys_and_values(attention: Any, x: Any) -> list[Any]:
    return [_heads(attention.k_proj(x)), _heads(attention.v_proj(x))]


def _attend(attention: Any, x: Any, keys: Any, values: Any, mask: Any = None) -> Any:
    scores = _heads(attention.q_proj(x) * _HEAD_SIZE**-0.5) @ keys.transpose(2, 3)
    shares = (scores if mask is None else scores + mask).softmax(-1)
    return attention.out_proj((shares @ values).transpose(1, 2).reshape(1, -1, _WIDTH))


def _step(decoder: Any, ids: Any, *caches: Any) -> tuple[Any, ...]:
    """Written out because the library's cache classes change between versions."""
    past = caches[0].shape[2]
    everywhere = torch.arange(past + ids.shape[1])
    places = everywhere[past:]
    mask = torch.where(everywhere <= places[:, None], 0.0, torch.finfo(torch.float32).min)
    x = decoder.embed_tokens(ids) + decoder.embed_positions.weight[places]
    presents = []
    for i, layer in enumerate(decoder.layers):
        normal = layer.self_attn_layer_norm(x)
        for j, new in enumerate(_keys_and_values(layer.self_attn, normal)):
            presents.append(torch.cat([caches[2 * i + j], new], 2))
        x = x + _attend(layer.self_attn, normal, presents[-2], presents[-1], mask)
        keys, values = caches[2 * (_LAYERS + i) :][:2]
        x = x + _attend(layer.encoder_attn, layer.encoder_attn_layer_norm(x), keys, values)
        x = x + layer.fc2(torch.nn.functional.gelu(layer.fc1(layer.final_layer_norm(x))))
    return decoder.layer_norm(x) @ decoder.embed_tokens.weight.T, *presents


def _names(prefix: str) -> list[str]:
    return [f"{prefix}.{i}.{kind}" for i in range(_LAYERS) for kind in ("key", "value")]


def write(name: str, target: Path, random: bool) -> None:
    encoder, decoder = _network(random).encoder, _network(random).decoder
    frames = SPECTROGRAM[2] // 2
    if name == "whisper_encoder":
        inputs = {"input_features": torch.zeros(SPECTROGRAM)}
        export(encoder, lambda x: encoder(x)[0], target, inputs, ["states"], {})
    elif name == "whisper_cross":

        def project(x: Any) -> list[Any]:
            return [y for layer in decoder.layers for y in _keys_and_values(layer.encoder_attn, x)]

        inputs = {"states": torch.zeros(1, frames, _WIDTH)}
        export(decoder, project, target, inputs, _names("cross"), {})
    elif name == "whisper_decoder":
        pasts, presents = _names("past_key_values"), _names("present")
        inputs = (
            {"input_ids": torch.zeros(1, 2, dtype=torch.int64)}
            | {past: torch.zeros(1, _HEADS, 3, _HEAD_SIZE) for past in pasts}
            | {cross: torch.zeros(1, _HEADS, frames, _HEAD_SIZE) for cross in _names("cross")}
        )
        axes = (
            {tokens: {1: "sequence_length"} for tokens in ("input_ids", "logits")}
            | {past: {2: "past_sequence_length"} for past in pasts}
            | {present: {2: "total_sequence_length"} for present in presents}
        )
        step = functools.partial(_step, decoder)
        export(decoder, step, target, inputs, ["logits", *presents], axes)
    else:
        raise ValueError(f"there is no model named {name!r}")
