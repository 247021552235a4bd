"""What today's exporters write loads, agrees with ONNX Runtime, and waits once for each token."""

import numpy as np
import pytest
from devices import THOROUGH, leave_to_thorough
from exports import Pair, check_encoder_and_decoder, generate

from zoo.exporters import exported, genai_table, optimum_table

GENAI = list(genai_table.ARCHITECTURES) if THOROUGH else ["gemma3", "qwen3_5_moe"]
OPTIMUM = list(optimum_table.ARCHITECTURES) if THOROUGH else []


@pytest.mark.parametrize("provider", genai_table.PROVIDERS)
@pytest.mark.parametrize("name", GENAI)
def test_genai(kind, name, provider):
    leave_to_thorough(kind.software and (provider == "cpu" or name != "gemma3"))
    folder = exported("genai", GENAI) / name / provider
    if name == "whisper":
        pairs = (Pair(folder / f"{part}.onnx", kind) for part in ("encoder", "decoder"))
        waits = check_encoder_and_decoder(*pairs)
    else:
        model = Pair(folder / "model.onnx", kind)
        waits = generate(model, model, {})
    assert max(waits) <= 1


@pytest.mark.parametrize("name", OPTIMUM)
def test_optimum(kind, name):
    folder = exported("optimum", OPTIMUM) / name
    if (folder / "inputs.npz").exists():
        Pair(folder / "model.onnx", kind).compare(dict(np.load(folder / "inputs.npz")))
        return
    if (folder / "model.onnx").exists():
        model = Pair(folder / "model.onnx", kind)
        waits = generate(model, model, {})
    else:
        names = "encoder_model.onnx", "decoder_model_merged.onnx"
        waits = check_encoder_and_decoder(*(Pair(folder / n, kind) for n in names))
    assert max(waits) <= 1
