"""Plans for GPUs that are not present keep within what those GPUs allow."""

import json
import subprocess

import pytest
from devices import THOROUGH, leave_to_thorough
from graphs import build, floats, node

import zoo
from tilewright import _native
from zoo import inputs

KIB, MIB = 2**10, 2**20
# Threads and bytes of a workgroup, and registers of a thread, from their makers' guides.
LIMITS = {
    "apple-m": (1024, 32 * KIB, 128),
    "intel-xe": (1024, 32 * KIB, 128),
    "amd-laptop": (1024, 32 * KIB, 256),
    "adreno": (1024, 32 * KIB, 96),
    "mali": (256, 16 * KIB, 64),
}


def sentences(batch, length):
    return {name: x.shape for name, x in inputs.sentences(batch, length).items()}


def decoding(new, past):
    cache = inputs.zero_cache(*inputs.SMOLLM2_CACHE, past)
    shapes = {"input_ids": (1, new), "attention_mask": (1, past + new)}
    return shapes | {name: x.shape for name, x in cache.items()}


MODELS = [
    ("minilm", sentences(1, 19)),
    ("minilm", sentences(64, 512)),
    ("minilm_quantized", sentences(8, 128)),
    ("minilm_fp16", sentences(8, 128)),
]
if THOROUGH:
    MODELS += [
        ("resnet50", {"image": inputs.IMAGE}),
        ("mobilenet_v2", {"image": (8, *inputs.IMAGE[1:])}),
        ("vit", {"image": inputs.IMAGE}),
        ("whisper_encoder", {"input_features": inputs.SPECTROGRAM}),
        ("smollm2", decoding(4000, 0)),
        ("smollm2", decoding(1, 4000)),
    ]


def assert_within(target, launches):
    most_threads, most_shared, most_registers = LIMITS[target]
    assert launches
    for step, variant, threads, shared, registers, scratch, seconds in launches:
        assert threads <= most_threads and shared <= most_shared, (step, variant)
        assert registers <= most_registers, (step, variant)
        assert scratch <= 4 * MIB and 0 < seconds <= 0.1, (step, variant)


@pytest.mark.parametrize(("name", "shapes"), MODELS)
def test_real_models_fit(name, shapes):
    path = zoo.path(name, random=name == "mobilenet_v2")
    for target in LIMITS:
        assert_within(target, _native.launches_on(target, str(path), shapes))


def test_partial_sums_keep_a_run_within_its_memory():
    leave_to_thorough()
    path = zoo.path("whisper_encoder")
    # Most is alive in an MLP: its input, the residual, and a hidden layer of four times the width.
    alive = 1500 * 384 * (1 + 1 + 4) * 4
    for target in LIMITS:
        line = ["tilewright", "explain", path, "--target", target, "--json"]
        plan = json.loads(subprocess.check_output(line))
        assert plan["peak_bytes"] <= 1.1 * path.stat().st_size + 1.3 * alive, target


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("head", [64, 80, 128, 256])
def test_wide_heads_have_a_tiled_kernel(head, dtype, tmp_path):
    feed = dict.fromkeys("qkv", floats(1, 8, 512, head).astype(dtype))
    path = tmp_path / "attention.onnx"
    path.write_bytes(build([node("Attention", list("qkv"), ["y"])], feed, opset=23))
    for target in LIMITS:
        launches = _native.launches_on(target, str(path), {})
        assert_within(target, launches)
        assert "share=" in next(variant for step, variant, *_ in launches if step == "attention")


def test_a_long_gemm_is_cut_where_it_would_take_long(tmp_path):
    feed = {"a": floats(1, 1), "b": floats(1, 1)}
    path = tmp_path / "gemm.onnx"
    path.write_bytes(build([node("MatMul", ["a", "b"], ["y"])], feed, open_axes=True))

    def dispatches(target):
        line = f"tilewright explain {path} --target {target} --json"
        shapes = "--shape a=8192x4096 --shape b=4096x8192"
        done = subprocess.run(f"{line} {shapes}".split(), capture_output=True, text=True)
        return len(json.loads(done.stdout)["dispatches"]) if done.returncode == 0 else done.stderr

    # An M1 does at most 2.6 TFLOP/s.
    assert dispatches("apple-m") >= 2 * 8192**2 * 4096 / 2.6e12 / 0.1
    assert dispatches("nvidia-h100") == 1
    assert '"voodoo" is unknown' in dispatches("voodoo")


@pytest.mark.parametrize(
    ("words", "name"),
    [
        ("apple metal-3 ", "apple-m"),
        ("Apple M2 Max", "apple-m-max"),
        ("amd rdna-3 ", "amd-laptop"),
        ("AMD Radeon 780M (RADV PHOENIX)", "amd-laptop"),
        ("AMD Radeon RX 7900 XTX discrete", "amd-desktop"),
        ("intel gen-12lp ", "intel-xe"),
        ("Intel(R) Arc(TM) A770 Graphics discrete", "intel-arc"),
        ("qualcomm adreno-7xx ", "adreno"),
        ("arm valhall ", "mali"),
        ("nvidia lovelace ", "nvidia-rtx-4070"),
        ("NVIDIA H200 discrete", "nvidia-h100"),
        ("GPU ", "other"),
    ],
)
def test_adapters_are_recognised(words, name):
    assert _native.recognise_gpu(words) == name
