"""The plugin, under the real ONNX Runtime."""

import ctypes
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from conformance import as_array, assert_matches, counts, node_tests, refusals_of
from devices import THOROUGH, leave_to_thorough
from graphs import assert_close, floats, judge

import tilewright as tw
from bench import plugin
from tilewright import ep
from zoo import trials


def source_of(text):
    opsets = '["": 21, "ai.onnx.ml": 3, "own": 1]'
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: {opsets}> {text}")
    return model.SerializeToString()


def split(source, device, **settings):
    """A session, and the sorted operators of each part that is ours."""
    options = ort.SessionOptions()
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    for name, value in settings.items():
        setattr(options, name, value)
    options.add_provider_for_devices([plugin.ep_device(device)], {})
    session = ort.InferenceSession(source, options, enable_fallback=False)
    return session, [
        " ".join(sorted(node.op_type for node in part.get_nodes()))
        for part in session.get_provider_graph_assignment_info()
        if part.ep_name == ep.get_ep_name()
    ]


def check(source, device, parts, *feeds):
    session, ours = split(source, device)
    assert sorted(ours) == sorted(parts)
    for feed in feeds * 2:  # A second run lays its values in one allocation.
        for pair in zip(session.run(None, feed), judge(source).run(None, feed), strict=True):
            if pair[1].dtype == object:
                assert pair[0].tolist() == pair[1].tolist()
            else:
                assert_close(*pair)


def test_it_offers_each_device_with_software_gpus_last():
    plugin.ep_device(tw.Device("cpu"))
    offered = [d for d in ort.get_ep_devices() if d.ep_name in ep.get_ep_names()]
    names = list(dict.fromkeys(device.ep_metadata["device"] for device in offered))
    assert names == [device.id for device in sorted(tw.devices(), key=lambda d: d.software)]
    for device in tw.devices():
        is_gpu = plugin.ep_device(device).device.type == ort.OrtHardwareDeviceType.GPU
        assert is_gpu == (device.kind != "cpu" and not device.software)


SPLIT = """g (string[n] words, float[n, 3] x) => (float[n, 3] y, string[n] labels) {
    ids = ai.onnx.ml.LabelEncoder<keys_strings = ["a", "b"], values_floats = [1.0, 2.0]>(words)
    axis = Constant<value = int64[1] {1}>()
    column = Unsqueeze(ids, axis) scaled = Mul(x, column) aside = Tanh(x)
    normal = ai.onnx.ml.Normalizer<norm = "L1">(scaled)
    y = Add(normal, aside) best = ArgMax<axis = 1, keepdims = 0>(y)
    labels = ai.onnx.ml.LabelEncoder<keys_int64s = [0, 1], values_strings = ["p", "q"]>(best) }"""


def test_a_model_is_split_into_the_largest_parts(kind):
    feeds = ({"words": np.array(list(w)), "x": floats(len(w), 3)} for w in ("abc", "b" * 70, "a"))
    check(source_of(SPLIT), kind, ["Mul Tanh Unsqueeze", "Add ArgMax"], *feeds)


def test_what_is_left_to_onnx_runtime_is_announced(capfd):
    split(source_of(SPLIT), tw.Device("cpu"), log_severity_level=1)
    log = capfd.readouterr().err
    assert "Some nodes were not assigned to the preferred execution providers" in log
    assert 'Tilewright leaves LabelEncoder "": the element type string is not supported' in log


def test_a_type_that_the_device_lacks_is_left(kind):
    source = source_of("""g (float[n] x) => (float[n] y) {
        a = Abs(x) wide = Cast<to = 11>(a) root = Sqrt(wide) b = Cast<to = 1>(root) y = Neg(b) }""")
    parts = ["Abs", "Neg"] if kind.kind == "webgpu" else ["Abs Cast Cast Neg Sqrt"]
    check(source, kind, parts, {"x": floats(50)})


def test_a_sequence_stays_inside_a_part_or_outside(kind):
    body = "a = Abs(x) s = SplitToSequence(a) t = SequenceErase(s)"
    join = "y = ConcatFromSequence<axis = 0>(t)"
    source = source_of(f"g (float[n] x) => (float[m] y) {{ {body} {join} }}")
    check(source, kind, ["Abs ConcatFromSequence SequenceErase SplitToSequence"], {"x": floats(5)})
    session, parts = split(source_of(f"g (float[n] x) => (seq(float[1]) t) {{ {body} }}"), kind)
    assert parts == ["Abs"]
    assert np.concatenate(session.run(None, {"x": np.float32([-1, 2, 3])})[0]).tolist() == [1, 2]


def loop_around(step):
    return source_of(f"""g (float[1, 3] x, int64 n) => (float[1, 3] y)
        <float[3] w = {{1, -2, 3}}> {{ a = Abs(x)
        y = Loop(n, "", x) <body = b (int64 i, bool c, float[1, 3] v) => (bool d, float[1, 3] u) {{
            p = Mul(v, w) q = {step}(p) u = Add(q, a) d = Identity(c) }}> }}""")


def test_a_loop_is_taken_whole_or_else_its_body_is_split(kind):
    feeds = [{"x": floats(1, 3), "n": np.array(n)} for n in (3, 0, 1)]
    check(loop_around("Tanh"), kind, ["Abs Loop"], *feeds)
    session, parts = split(source := loop_around('ai.onnx.ml.Normalizer<norm = "L1">'), kind)
    assert {"Abs", "Mul", "Add"} <= {op for part in parts for op in part.split()}
    for feed in feeds:
        assert_close(session.run(None, feed)[0], judge(source).run(None, feed)[0])


def test_functions_and_inputs_with_defaults(kind):
    source = source_of("""g (float[2] x, float[2] b) => (float[2] y) <float[2] b = {1, 2}> {
        y = own.Shift(x, b) }
        <domain: "own", opset_import: ["": 21]>
        Shift (x, b) => (y) { a = Abs(x) y = Add(a, b) }""")
    check(source, kind, ["Abs Add"], {"x": floats(2)}, {"x": floats(2), "b": floats(2)})


def test_errors_reach_the_caller_and_the_session_goes_on(kind):
    source = source_of("g (float[3] x, int64[n] i) => (float[n] y) { y = Gather(x, i) }")
    session, x = plugin.session(source, kind), np.float32([4, 5, 6])
    with pytest.raises(Exception, match=r"Gather.* 7"):
        session.run(None, {"x": x, "i": np.array([7])})
    assert session.run(None, {"x": x, "i": np.array([2])})[0] == 6
    assert session.run(None, {"x": x, "i": np.zeros(0, np.int64)})[0].shape == (0,)


def test_options():
    def open_with(settings):
        options = ort.SessionOptions()
        options.add_provider_for_devices([plugin.ep_device(tw.Device("cpu"))], settings)
        source = source_of("g (float[n] x) => (float[n] y) { y = Exp(x) }")
        return ort.InferenceSession(source, options, enable_fallback=False)

    session = open_with({"threads": "7"})
    before = set(os.listdir("/proc/self/task"))
    session.run(None, {"x": floats(1 << 20)})
    assert len(set(os.listdir("/proc/self/task")) - before) == 6
    for settings, words in [
        ({"threads": "many"}, "it must be a whole number"),
        ({"threads": "-1"}, "threads is -1"),
        ({"speed": "1"}, 'has no option "speed"'),
    ]:
        with pytest.raises(Exception, match=words):
            open_with(settings)


def test_threads_share_a_session(kind):
    session, reference = split(source_of(SPLIT), kind)[0], judge(source_of(SPLIT))
    feeds = [{"words": np.array(["b"] * n), "x": floats(n, 3)} for n in [20, 30, 40] * 20]
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda feed: session.run(["y"], feed)[0], feeds))
    for result, feed in zip(results, feeds, strict=True):
        assert_close(result, reference.run(["y"], feed)[0])


def test_it_can_be_unregistered_while_its_threads_live():
    program = """import sys, numpy as np, onnxruntime as ort
path, model = sys.argv[1], sys.stdin.buffer.read()
for _ in range(2):
    ort.register_execution_provider_library("ours", path)
    options = ort.SessionOptions()
    cpu = [d for d in ort.get_ep_devices() if d.ep_metadata.get("device") == "cpu"]
    options.add_provider_for_devices(cpu, {"threads": "3"})
    print(ort.InferenceSession(model, options).run(None, {"x": np.zeros(1 << 20, "f")})[0].min())
    del options, cpu
    ort.unregister_execution_provider_library("ours")
    assert path in open("/proc/self/maps").read()"""
    source = source_of("g (float[n] x) => (float[n] y) { y = Exp(x) }")
    command = sys.executable, "-c", program, os.path.realpath(ep.get_library_path())
    assert subprocess.check_output(command, input=source).split() == [b"1.0", b"1.0"]


def loads_in_onnx_runtime(source):
    """It checks a model against its own schemas before it asks any provider."""
    options = ort.SessionOptions()
    options.log_severity_level = 4
    try:
        ort.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    except Exception as error:
        return "NOT_IMPLEMENTED" in str(error)
    return True


def test_node_tests(kind):
    """Each one that a Model runs and ONNX Runtime can read is right, with no node left to it."""
    stride = 1 if THOROUGH else 40 if kind.software else 4
    suite = [c for c in node_tests()[::stride] if counts(c) and not refusals_of(c, kind.kind)]
    passed, faults = 0, {}
    for case in suite:
        source = case.model.SerializeToString()
        try:
            session = plugin.session(source, kind)
            names = [value.name for value in case.model.graph.input]
            for given, expected in case.data_sets:
                values = (as_value(as_array(x)) for x in given)
                results = session.run_with_ort_values(None, dict(zip(names, values, strict=True)))
                assert_matches(case, map(from_value, results), expected)
            passed += 1
        except Exception as error:
            if loads_in_onnx_runtime(source):
                faults[case.name] = str(error)
    assert not faults, "\n".join(f"{name}: {fault[:300]}" for name, fault in faults.items())
    assert passed >= 0.6 * len(suite)


def as_value(array):
    """Unlike `run`, this takes bfloat16."""
    code = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
    return ort.OrtValue.ortvalue_from_numpy_with_onnx_type(np.require(array, None, "C"), code)


def from_value(value):
    dtype = onnx.helper.tensor_dtype_to_np_dtype(value.element_type())
    array = np.empty(value.shape(), dtype)
    ctypes.memmove(array.ctypes.data, value.data_ptr(), array.nbytes)
    return array


FURTHER = "minilm_quantized minilm_fp16 minilm_q4 minilm_bnb4 resnet18 piper whisper smollm2"


@pytest.mark.parametrize("name", ["minilm", *FURTHER.split()])
def test_a_real_model_runs_whole(kind, name):
    leave_to_thorough(name != "minilm" or kind.software)
    if kind.software and name in ("piper", "whisper", "smollm2"):
        pytest.skip("a software GPU would take many minutes")
    error = trials.error(name, lambda file: plugin.plain(file, kind))
    assert error <= trials.TRIALS[name].tolerance
