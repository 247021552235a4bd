"""Values that stay on a device under ONNX Runtime, and what the plugin's runs ask of a GPU."""

import ctypes
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime as ort
import pytest
from devices import open_device
from graphs import assert_close, build, floats, node

import tilewright as tw
from bench import plugin
from zoo import decoding, inputs, llama, trials

TINY = inputs.Llama(layers=2, width=64, hidden=64, heads=4, kv_heads=2, words=96)
PROMPT = np.arange(5)[None]


def continuation(run):
    return decoding.greedy(run, PROMPT, inputs.zero_cache(*TINY.cache), masked=True)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    path = tmp_path_factory.mktemp("decoder") / "tiny.onnx"
    llama.write(TINY, path, random=True)
    return path


def read(value):
    array = np.empty(value.shape(), np.float32)
    ort.copy_tensors([value], [ort.OrtValue.ortvalue_from_numpy(array)])
    return array


def test_one_sessions_output_feeds_another(kind):
    x = floats(3, 40)
    source, target = plugin.upload(x, kind), plugin.allocate(x.shape, x.dtype, kind)
    for op, given in (("Neg", source), ("Relu", target)):  # The second writes over its input.
        session = plugin.session(build([node(op, ["x"], ["y"])], {"x": x}), kind)
        binding = session.io_binding()
        binding.bind_ortvalue_input("x", given)
        binding.bind_ortvalue_output("y", target)
        session.run_with_iobinding(binding)
    assert_close(read(target), np.maximum(-x, 0), 0)
    assert_close(read(source), x, 0)


def test_a_copy_does_not_follow_its_source(kind):
    x = floats(3, 40)
    first, second = plugin.upload(x, kind), plugin.allocate(x.shape, x.dtype, kind)
    ort.copy_tensors([first], [second])
    ort.copy_tensors([ort.OrtValue.ortvalue_from_numpy(-x)], [first])
    assert_close(read(second), x, 0)
    assert_close(read(first), -x, 0)


def test_values_may_lie_inside_another(kind):
    x = floats(4, 40)
    whole = plugin.upload(x, kind)
    memory = plugin.ep_device(kind).memory_info(ort.OrtDeviceMemoryType.DEFAULT)
    place = ort.OrtDevice.make("gpu", memory.device_id, memory.device_vendor_id)._get_c_device()
    session = plugin.session(build([node("Neg", ["x"], ["y"])], {"x": x[0]}), kind)
    binding = session.io_binding()
    # Python's wrapper cannot name a vendor, as the other languages can.
    binding._iobinding.bind_input("x", place, np.float32, [40], whole.data_ptr() + 160)
    binding._iobinding.bind_output("y", place, np.float32, [40], whole.data_ptr() + 320)
    session.run_with_iobinding(binding)
    assert_close(read(whole), np.stack([x[0], x[1], -x[1], x[3]]), 0)

    binding._iobinding.bind_input("x", place, np.float32, [40], x.ctypes.data)
    with pytest.raises(RuntimeError, match="it must lie in memory from Tilewright's allocator"):
        session.run_with_iobinding(binding)


def test_a_bound_decoder_matches_onnx_runtime(kind, tiny):
    ours, theirs = continuation(plugin.decoder(tiny, kind)), continuation(trials.onnx_runtime(tiny))
    for _ in range(6):
        assert_close(next(ours), next(theirs), 1e-4)


def test_past_and_present_may_be_one_buffer(kind, tiny):
    session, theirs = plugin.session(tiny, kind), continuation(trials.onnx_runtime(tiny))
    binding = session.io_binding()
    for name, cache in inputs.zero_cache(*TINY.cache, length=16).items():
        value = plugin.allocate(cache.shape, cache.dtype, kind)
        binding.bind_ortvalue_input(name, value)
        binding.bind_ortvalue_output(name.replace("past_key_values", "present"), value)
    ids = PROMPT
    for length in range(PROMPT.size, PROMPT.size + 4):
        binding.bind_cpu_input("input_ids", ids)
        binding.bind_cpu_input("attention_mask", np.ones((1, length), np.int64))
        binding.bind_output("logits")
        session.run_with_iobinding(binding)
        logits = binding.get_outputs()[-1].numpy()[0, -1]
        assert_close(logits, next(theirs), 1e-4)
        ids = np.array([[logits.argmax()]])


def count_one_token(path):
    """In a process with count_calls.c."""
    names = "dispatches", "copies", "copied_bytes", "waits"
    counters = {name: ctypes.c_uint64.in_dll(ctypes.CDLL(None), name) for name in names}
    device, counts = tw.Device("webgpu"), {}
    for way, run in {
        "model": tw.Model(path, device).run,
        "bound": plugin.decoder(path, device),
        "unbound": plugin.plain(path, device),
    }.items():
        tokens = continuation(run)
        for _ in range(4):
            for counter in counters.values():
                counter.value = 0
            next(tokens)
        counts[way] = {name: counter.value for name, counter in counters.items()}
    return counts


def test_a_bound_cache_grows_in_place(tiny, tmp_path):
    open_device("webgpu")
    counter = tmp_path / "count_calls.so"
    source = Path(__file__).with_name("count_calls.c")
    subprocess.run(["clang-22", "-shared", "-fPIC", source, "-o", counter], check=True)
    variables = {"LD_PRELOAD": str(counter), "PYTHONPATH": os.pathsep.join(sys.path)}
    printed = subprocess.check_output([sys.executable, __file__, tiny], env=os.environ | variables)
    model, bound, unbound = json.loads(printed).values()
    assert bound["dispatches"] == model["dispatches"] > 0
    assert bound["copied_bytes"] == model["copied_bytes"] > 0
    # ONNX Runtime also has a run wait for its end.
    assert bound["waits"] <= model["waits"] + 1
    # A cache that comes from the host has no room, so each is copied to where there is some.
    assert unbound["dispatches"] >= bound["dispatches"] + 2 * TINY.layers


if __name__ == "__main__":
    print(json.dumps(count_one_token(Path(sys.argv[1]))))
