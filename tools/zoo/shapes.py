"""Exports public architectures that only the benchmark uses, and so with random weights."""

import functools
from pathlib import Path
from typing import Any

import torch

from .exporting import export, seeded
from .inputs import GPT2_CACHE, LSTM_STEPS, SPECTROGRAM, sentences


def bert(**sizes: int) -> Any:
    from transformers import BertConfig, BertModel

    return seeded(lambda: BertModel(BertConfig(attn_implementation="eager", **sizes)))


def _bert(target: Path, **sizes: int) -> None:
    network = bert(**sizes)

    # The library's own masks branch on sizes, which tracing would fix.
    def forward(ids: Any, mask: Any, types: Any) -> Any:
        bias = (1.0 - mask[:, None, None, :].float()) * -10000.0
        return network.encoder(network.embeddings(ids, types), bias)[0]

    inputs = {name: torch.tensor(array) for name, array in sentences(2, 9).items()}
    axes = {0: "batch_size", 1: "sequence_length"}
    export(network, forward, target, inputs, ["states"], dict.fromkeys([*inputs, "states"], axes))


def whisper_base(attention: str) -> Any:
    from transformers import WhisperConfig, WhisperModel

    sizes = {"layers": 6, "attention_heads": 8, "ffn_dim": 2048}
    both = {f"{side}_{key}": n for side in ("encoder", "decoder") for key, n in sizes.items()}
    config = WhisperConfig(d_model=512, attn_implementation=attention, **both)
    return seeded(lambda: WhisperModel(config).encoder)


def _whisper_base(target: Path) -> None:
    encoder = whisper_base("eager")
    inputs = {"input_features": torch.zeros(SPECTROGRAM)}
    export(encoder, lambda x: encoder(x)[0], target, inputs, ["states"], {})


def _gpt2_step(network: Any, ids: Any, mask: Any, *caches: Any) -> tuple[Any, ...]:
    _, heads, size = GPT2_CACHE
    everywhere = torch.arange(mask.shape[1])
    places = everywhere[caches[0].shape[2] :]
    is_seen = (everywhere <= places[:, None]) & (mask[:, None, None, :] > 0)
    bias = torch.where(is_seen, 0.0, torch.finfo(torch.float32).min)
    x = network.wte(ids) + network.wpe(places)
    presents = []
    for i, block in enumerate(network.h):
        queries, *added = (
            part.reshape(1, -1, heads, size).transpose(1, 2)
            for part in block.attn.c_attn(block.ln_1(x)).split(heads * size, 2)
        )
        keys, values = (torch.cat([caches[2 * i + j], added[j]], 2) for j in range(2))
        presents += [keys, values]
        shares = (queries @ keys.transpose(2, 3) * size**-0.5 + bias).softmax(-1)
        x = x + block.attn.c_proj((shares @ values).transpose(1, 2).reshape(1, -1, heads * size))
        x = x + block.mlp(block.ln_2(x))
    return network.ln_f(x) @ network.wte.weight.T, *presents


def _gpt2(target: Path) -> None:
    from transformers import GPT2Config, GPT2Model

    network = seeded(lambda: GPT2Model(GPT2Config()))
    layers, heads, size = GPT2_CACHE
    parts = [f"{i}.{kind}" for i in range(layers) for kind in ("key", "value")]
    pasts, presents = (
        [f"{end}.{part}" for part in parts] for end in ("past_key_values", "present")
    )
    inputs = {
        "input_ids": torch.zeros(1, 2, dtype=torch.int64),
        "attention_mask": torch.ones(1, 5, dtype=torch.int64),
    } | {past: torch.zeros(1, heads, 3, size) for past in pasts}
    axes = (
        {name: {1: "sequence_length"} for name in ("input_ids", "logits")}
        | {"attention_mask": {1: "total_sequence_length"}}
        | {past: {2: "past_sequence_length"} for past in pasts}
        | {present: {2: "total_sequence_length"} for present in presents}
    )
    step = functools.partial(_gpt2_step, network)
    export(network, step, target, inputs, ["logits", *presents], axes)


def recurrent(name: str) -> Any:
    layer, width = {"lstm": torch.nn.LSTM, "gru": torch.nn.GRU}[name], LSTM_STEPS[2]
    return seeded(lambda: layer(width, width, num_layers=2, bidirectional=True))


def _recurrent(name: str, target: Path) -> None:
    network = recurrent(name)
    export(network, lambda x: network(x)[0], target, {"x": torch.zeros(LSTM_STEPS)}, ["y"], {})


def write(name: str, target: Path) -> None:
    match name:
        case "bert_base":
            _bert(target)
        case "bert_small":  # MiniLM's sizes.
            _bert(target, hidden_size=384, intermediate_size=1536, num_hidden_layers=6)
        case "whisper_base":
            _whisper_base(target)
        case "gpt2":
            _gpt2(target)
        case "lstm" | "gru":
            _recurrent(name, target)
