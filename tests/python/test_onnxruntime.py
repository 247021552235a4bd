"""`tilewright.onnxruntime`. Each script runs on it and on ONNX Runtime, and must see the same."""

import importlib
import json
import pickle
import queue
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from graphs import assert_close, build, floats, node

import tilewright as tw
import tilewright.onnxruntime as ours

X = np.float32([[1, 2, 3], [4, 5, 6]])
FEED = {"x": X, "picks": np.array([2, 0])}
CPU = ["CPUExecutionProvider"]
MODEL = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 18], producer_name: "mill",
    doc_string: "about", metadata_props: ["alphabet": "äb"]>
    g (float[n, 3] x, int64[?] picks, float[3] bias) => (float[n, ?] y, float[n, 3] z)
    <float[3] bias = {1, 2, 3}> { y = Gather<axis=1>(x, picks) z = Add(x, bias) }""")
MODEL.graph.input[1].type.tensor_type.shape.dim[0].denotation = "DATA_TIME"
SOURCE = MODEL.SerializeToString()
SCRIPTS = []


def script(function):
    SCRIPTS.append(function)
    return function


def shown(arrays):
    return [(type(y), y.dtype, y.tolist(), y.flags.writeable, y.flags.c_contiguous) for y in arrays]


def signature(values):
    return [(v.name, v.type, v.shape, str(v)) for v in values]


def caught(ort, call):
    """Which of the classes that programs catch would catch it."""
    with pytest.raises(Exception) as raised:
        call()
    state = ort.capi.onnxruntime_pybind11_state
    names = ("Fail", "InvalidArgument", "NoSuchFile", "InvalidProtobuf")
    kinds = [
        *(getattr(state, name) for name in names),
        ValueError,
        RuntimeError,
        TypeError,
        AttributeError,
    ]
    return [kind.__name__ for kind in kinds if isinstance(raised.value, kind)]


@script
def running(ort, _):
    session = ort.InferenceSession(SOURCE, providers=CPU)
    results = session.run(None, FEED | {"x": X.tolist(), "bias": None})
    results += session.run(["z", "y"], FEED | {"bias": -X[0]}, ort.RunOptions())
    results += session.run(["z"], FEED | {"x": ort.OrtValue.ortvalue_from_numpy(X)})
    values = {name: ort.OrtValue.ortvalue_from_numpy(x) for name, x in FEED.items()}
    results += [y.numpy().copy() for y in session.run_with_ort_values(["y"], values)]
    return shown(results)


@script
def describing(ort, folder):
    (folder / "m.onnx").write_bytes(SOURCE)
    session = ort.InferenceSession(folder / "m.onnx", providers=[(CPU[0], {"arena": 1})])
    session.set_providers(CPU)
    meta = session.get_modelmeta()
    return (
        signature(
            session.get_inputs() + session.get_outputs() + session.get_overridable_initializers()
        ),
        {name: getattr(meta, name) for name in dir(onnxruntime.ModelMetadata) if name[0] != "_"},
        (session.get_providers(), session.get_provider_options(), session._model_path),
        [(m.name, m.device_id, int(m.mem_type)) for m in session.get_input_memory_infos()],
        (session.end_profiling(), ort.__version__, ort.get_version_string()),
    )


@script
def hinting(ort, folder):
    options, seen = ort.SessionOptions(), []
    for name in dir(onnxruntime.SessionOptions):
        if name[0] != "_" and not callable(value := getattr(options, name, len)):
            seen.append((name, value if isinstance(value, str) else int(value)))
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.execution_mode = ort.ExecutionMode.ORT_PARALLEL
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.optimized_model_filepath = str(folder / "optimised.onnx")
    options.enable_profiling, options.profile_file_prefix = True, str(folder / "profile")
    session = ort.InferenceSession(SOURCE, options, CPU)
    results = session.run(None, FEED)
    events = json.loads(Path(session.end_profiling()).read_text())
    results += ort.InferenceSession(folder / "optimised.onnx", providers=CPU).run(None, FEED)
    (folder / "optimised.onnx").unlink()
    entry = session.get_session_options().get_session_config_entry(
        "session.intra_op.allow_spinning"
    )
    return seen, shown(results), entry, [event["name"] for event in events].count("model_run")


@script
def fixing_sizes(ort, _):
    options = ort.SessionOptions()
    options.add_free_dimension_override_by_name("n", 2)
    options.add_free_dimension_override_by_denotation("DATA_TIME", 2)
    session = ort.InferenceSession(SOURCE, options, CPU)
    refusal = caught(ort, lambda: session.run(None, FEED | {"x": X[:1]}))
    return signature(session.get_inputs()), shown(session.run(None, FEED)), refusal


@script
def giving_weights(ort, folder):
    w = np.arange(600, dtype=np.float32)
    proto = onnx.load_from_string(build([node("Add", ["x", "w"], ["y"])], {"x": w}, {"w": w}))
    (folder / "data").unlink(missing_ok=True)
    onnx.save(proto, folder / "m.onnx", save_as_external_data=True, location="data")
    value, data = ort.OrtValue.ortvalue_from_numpy(2 * w), (3 * w).tobytes()
    options = [ort.SessionOptions() for _ in range(4)]
    key = "session.model_external_initializers_file_folder_path"
    options[0].add_session_config_entry(key, str(folder))
    options[1].add_external_initializers(["w"], [value])
    options[2].add_external_initializers_from_files_in_memory(["data"], [data], [len(data)])
    options[3].add_initializer("w", value)
    sources = [(folder / "m.onnx").read_bytes()] * 3 + [folder / "m.onnx"]
    sessions = [ort.InferenceSession(*pair, CPU) for pair in zip(sources, options, strict=True)]
    return [shown(session.run(None, {"x": w})) for session in sessions]


@script
def holding_values(ort, _):
    array = X.copy()
    value = ort.OrtValue.ortvalue_from_numpy(array)
    other = ort.OrtValue.ortvalue_from_shape_and_type([2, 3], onnx.TensorProto.FLOAT)
    value.update_inplace(-X)
    ort.copy_tensors([value], [other]) if ort is ours else other.update_inplace(value)
    bits = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(
        np.uint16([1]), onnx.TensorProto.BFLOAT16
    )
    facts = "shape data_type element_type device_name tensor_size_in_bytes is_tensor has_value"
    return (
        [getattr(v, name)() for v in (value, other, bits) for name in facts.split()],
        [y.tolist() for y in (array, other.numpy(), np.asarray(value), np.from_dlpack(value))],
        value.data_ptr() == array.ctypes.data == ort.OrtValue.from_dlpack(array).data_ptr(),
        ort.OrtValue.from_dlpack(array.__dlpack__()).data_ptr() == array.ctypes.data,
        caught(ort, lambda: value.update_inplace(X[0])),
    )


@script
def binding(ort, _):
    session = ort.InferenceSession(SOURCE, providers=CPU)
    x, z, bound = X.copy(), np.zeros_like(X), session.io_binding()
    seen = [caught(ort, lambda: session.run_with_iobinding(bound))]
    bound.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    bound.bind_cpu_input("picks", FEED["picks"])
    bound.bind_output("z", "cpu", 0, np.float32, z.shape, z.ctypes.data)
    bound.bind_output("y")
    seen.append([value.has_value() for value in bound.get_outputs()])
    for _ in range(2):
        bound.synchronize_inputs()
        session.run_with_iobinding(bound)
        bound.synchronize_outputs()
        seen += [z.tolist(), shown(bound.copy_outputs_to_cpu())]
        x += 1
    bound.clear_binding_outputs()
    bound.bind_ortvalue_output("z", ort.OrtValue.ortvalue_from_numpy(X[:1].copy()))
    return seen, caught(ort, lambda: session.run_with_iobinding(bound))


@script
def running_later(ort, _):
    options, answers = ort.SessionOptions(), queue.Queue()
    options.intra_op_num_threads = 2
    session, seen = ort.InferenceSession(SOURCE, options, CPU), []
    for names in (["z"], ["w"]):
        session.run_async(names, FEED, lambda *answer: answers.put(answer), "mine")
        results, data, message = answers.get(timeout=60)
        seen.append((shown(results), data, bool(message)))
    return seen


@script
def failing(ort, folder):
    session, stop = ort.InferenceSession(SOURCE, providers=CPU), ort.RunOptions()
    stop.terminate = True
    calls = [
        lambda: ort.InferenceSession(folder / "missing.onnx", providers=CPU),
        lambda: ort.InferenceSession(b"junk", providers=CPU),
        lambda: ort.InferenceSession(None, providers=CPU),
        lambda: session.run(["w"], FEED),
        lambda: session.run(None, {"x": X}),
        lambda: session.run(None, FEED | {"w": X}),
        lambda: session.run(None, FEED | {"x": X.astype(float)}),
        lambda: session.run(None, FEED | {"picks": np.array([9])}),
        lambda: session.run(None, FEED, stop),
        lambda: session.io_binding().bind_cpu_input("w", X),
        lambda: stop.get_run_config_entry("missing"),
        lambda: setattr(ort.SessionOptions(), "misspelt", 1),
    ]
    return [caught(ort, call) for call in calls]


@script
def choosing_devices(ort, _):
    options = ort.SessionOptions()
    devices = [device for device in ort.get_ep_devices() if device.ep_name == CPU[0]]
    options.add_provider_for_devices(devices, {})
    policy = ort.SessionOptions()
    policy.set_provider_selection_policy(ort.OrtExecutionProviderDevicePolicy.PREFER_CPU)
    with pytest.warns(UserWarning, match="Tensorrt"):
        lacking = ort.InferenceSession(SOURCE, providers=["TensorrtExecutionProvider"])
    sessions = [lacking, *(ort.InferenceSession(SOURCE, x) for x in (options, policy))]
    return options.has_providers(), [session.get_providers() for session in sessions]


@script
def through_the_backend(ort, _):
    backend = importlib.import_module(f"{ort.__name__}.backend")
    return shown(backend.run(SOURCE, list(FEED.values()), "CPU"))


@pytest.mark.parametrize("function", SCRIPTS)
def test_a_script_moves_by_changing_its_import(function, tmp_path):
    assert function(ours, tmp_path) == function(onnxruntime, tmp_path)


def test_enumerations_have_the_same_numbers():
    for name in ours._enums.__all__:
        theirs = getattr(onnxruntime, name).__members__
        assert getattr(ours, name).__members__ == {key: int(x) for key, x in theirs.items()}


def session_on(device):
    name = {"cpu": "CPU", "webgpu": "WebGpu", "cuda": "CUDA", "hip": "ROCM"}[device.kind]
    name += "ExecutionProvider"
    hints = {"device_id": 0, "arena_extend_strategy": "kSameAsRequested"}
    return name, ours.InferenceSession(SOURCE, providers=[(name, hints), *CPU])


def test_each_device_has_its_provider(kind):
    name, session = session_on(kind)
    assert session.get_providers() == [name]
    assert (name in ours.get_available_providers()) != kind.software
    assert np.array_equal(session.run(["y"], {"x": X, "picks": [1]})[0], X[:, 1:2])
    session.set_providers(CPU)
    assert session.get_providers() == CPU


def test_bound_values_stay_on_the_device(kind):
    session, place = session_on(kind)[1], kind.kind.replace("hip", "cuda")
    bound = session.io_binding()
    bound.bind_cpu_input("picks", [1])
    bound.bind_ortvalue_input("x", ours.OrtValue.ortvalue_from_numpy(X, place))
    bound.bind_output("z", place)
    for _ in range(3):
        session.run_with_iobinding(bound)
        (z,) = bound.get_outputs()
        assert z._tensor.device == kind
        bound.bind_ortvalue_input("x", z)
    assert_close(z.numpy(), X + 3 * X[0])
    z.update_inplace(X)
    fixed = ours.OrtValue.ortvalue_from_shape_and_type([2, 3], np.float32, place)
    bound.bind_ortvalue_output("z", fixed)
    bound.bind_output("y")
    session.run_with_iobinding(bound)
    assert [value.device_name() for value in bound.get_outputs()] == [place, "cpu"]
    assert_close(fixed.numpy(), X + X[0])


def test_what_cannot_be_honoured_is_an_error():
    strict = ours.SessionOptions()
    strict.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    wrong = ours.SessionOptions()
    wrong.add_initializer("bias", ours.OrtValue.ortvalue_from_numpy(X))
    for words, call in {
        "no provider is available": lambda: ours.InferenceSession(SOURCE, strict, ["Tensorrt"]),
        "must match the model's": lambda: ours.InferenceSession(SOURCE, wrong, CPU),
        "custom operators": lambda: strict.register_custom_ops_library("ops.so"),
        "LoraAdapter": ours.LoraAdapter,
        "must be dense": lambda: ours.SparseTensor.sparse_coo_from_numpy([1], X, X, None),
        "is not available": lambda: ours.OrtValue.ortvalue_from_numpy(X, "cuda", 99),
    }.items():
        with pytest.raises(tw.Error, match=words):
            call()


def test_a_seed_makes_sessions_repeat(monkeypatch):
    monkeypatch.setattr(ours._environment.settings, "seed", None)
    feed = {"x": floats(99)}
    nodes = [node("RandomNormalLike", ["x"], [name]) for name in "yz"]

    def draw(seed):
        ours.set_seed(seed)
        return ours.InferenceSession(build(nodes, feed, {}, "yz"), providers=CPU).run(None, feed)

    first = draw(1)
    assert np.array_equal(first, draw(1))
    assert not np.array_equal(first, draw(2))
    assert not np.array_equal(*first)


class EarlierSession:
    """Pickles as a session of the first release did."""

    def __reduce__(self):
        model = tw.Model(SOURCE, "cpu")
        state = {"_model": model, "_inputs": {value.name: value.dtype for value in model.inputs}}
        return object.__new__, (ours.InferenceSession,), state


def test_sessions_pickle():
    for session in (EarlierSession(), ours.InferenceSession(SOURCE, providers=CPU)):
        restored = pickle.loads(pickle.dumps(session))
        restored.set_providers(CPU)
        assert_close(restored.run(["z"], FEED)[0], X + X[0])


PROBES = """
import importlib.metadata, importlib.util
import onnxruntime, onnxruntime.capi._pybind_state as C
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidProtobuf
from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession
assert onnxruntime is ours and InferenceSession is C.InferenceSession is ours.InferenceSession
assert importlib.util.find_spec("onnxruntime")
assert importlib.metadata.version("onnxruntime") == onnxruntime.__version__
try:
    InferenceSession(b"junk", providers=["CPUExecutionProvider"])
except InvalidProtobuf:
    print(bool(importlib.util.find_spec("onnxruntime.quantization")))
"""


@pytest.mark.parametrize(
    ("way", "is_installed"),
    [("ours.install()", False), ("sys.modules['onnxruntime'] = ours", True)],
)
def test_taking_its_place(way, is_installed):
    """ONNX Runtime's own tools are still found, where it is installed."""
    hide = "import numpy, ml_dtypes; sys.path = [p for p in sys.path if 'site-packages' not in p]"
    lines = ["import sys", "" if is_installed else hide, "import tilewright.onnxruntime as ours"]
    program = "\n".join([*lines, way, PROBES])
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == (f"{is_installed}\n", "")
