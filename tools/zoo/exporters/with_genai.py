"""Runs onnxruntime-genai's model builder in int4, with its default options, for each provider."""

import contextlib
import importlib
import importlib.util
import io
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
import transformers
from tokenizers import Tokenizer, models

from ..exporting import seeded
from ..files import cached
from .genai_table import ARCHITECTURES, PROVIDERS, TEXT, Architecture


def _as_phi3_small(layer: Any) -> None:
    width, inner = layer.mlp.up_proj.in_features, layer.mlp.up_proj.out_features
    attention = layer.self_attn
    attention.query_key_value = torch.nn.Linear(width, width + 2 * attention.k_proj.out_features)
    layer.mlp.up_proj = torch.nn.Linear(width, 2 * inner)
    layer.mlp.down_proj = torch.nn.Linear(inner, width)
    del layer.mlp.gate_proj


def _as_phi4_mm(layer: Any) -> None:
    attention, mlp = layer.self_attn, layer.mlp
    for linear in (attention.qkv_proj, attention.o_proj, mlp.gate_up_proj, mlp.down_proj):
        linear.base_layer = SimpleNamespace(weight=linear.weight, bias=None)
        linear.lora_A = SimpleNamespace(vision=torch.nn.Linear(linear.in_features, 32, False))
        linear.lora_B = SimpleNamespace(vision=torch.nn.Linear(32, linear.out_features, False))
        linear.scaling = {"vision": 0.5}


ADAPTERS = {"Phi3SmallForCausalLM": _as_phi3_small, "Phi4MMForCausalLM": _as_phi4_mm}


def _network(row: Architecture) -> Any:
    kind = getattr(transformers, row.network)
    settings = TEXT | {"initializer_range": 0.1} | (row.settings or {})
    if row.vision is not None:
        settings = {"text_config": settings, "vision_config": row.vision or None}
    return seeded(lambda: kind(kind.config_class(**settings)))


def _mxfp4_experts(network: Any) -> dict[str, Any]:
    """gpt-oss is published with its experts in this form, which the builder insists on."""
    tensors = {}
    for name, weights in network.state_dict().items():
        if network.config.model_type == "gpt_oss" and name.endswith("_proj"):
            experts, k, n = weights.shape
            blocks = experts, n, k // 32
            tensors[f"{name}_blocks"] = torch.randint(256, (*blocks, 16), dtype=torch.uint8)
            tensors[f"{name}_scales"] = torch.randint(120, 123, blocks, dtype=torch.uint8)
    return tensors


def _build(builder: Any, row: Architecture, target: Path) -> None:
    with tempfile.TemporaryDirectory() as source, contextlib.ExitStack() as stack:
        network = _network(row)
        network.save_pretrained(source, state_dict=network.state_dict() | _mxfp4_experts(network))
        words = Tokenizer(models.WordLevel({"a": 0, "b": 1, "c": 2}, "a"))
        transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(source)
        if row.alias:
            network.config.architectures = [row.alias]
            network.config.save_pretrained(source)

            def weights(*_: object) -> Any:
                sibling = _network(row)
                for layer in sibling.model.layers:
                    ADAPTERS.get(row.alias or "", id)(layer)
                return sibling

            for owner in (builder.Model, builder.LFM2AudioModel):
                stack.enter_context(mock.patch.object(owner, "load_weights", weights))
        for provider in PROVIDERS:
            arguments = None, source, str(target / provider), "int4", provider, f"{source}/cache"
            options = builder.parse_extra_options(*arguments, ["hf_token=false"])
            config = options["hf_details"]["hf_config"]
            for key, value in (row.legacy or {}).items():
                for holder in (config, config.get_text_config()):
                    setattr(holder, key, value)
            builder.create_model(*arguments, **options)


def main(names: list[str]) -> None:
    spec: Any = importlib.util.find_spec("onnxruntime_genai")
    sys.path.insert(0, str(Path(spec.origin).parent / "models"))
    builder = importlib.import_module("builder")
    for name in names:
        with contextlib.redirect_stdout(io.StringIO()):
            cached(
                f"exporters/genai/{name}",
                lambda target: _build(builder, ARCHITECTURES[name], target),  # noqa: B023
            )


if __name__ == "__main__":
    main(sys.argv[1:])
