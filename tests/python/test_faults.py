"""Bad data, names and faults give an Error, and leave everything else as it was.

Those of a WebGPU device itself are injected in gpu/faults_test.cpp.
"""

import resource
import signal
import subprocess
import threading

import numpy as np
import onnx
import pytest
from graphs import Case, build, endless_model, floats, ints, node

import tilewright as tw
from tilewright import _native, onnxruntime

X = floats(3, 4)


def indexing(index, dtype):
    bad = np.array([[1, index]], dtype)
    return [
        Case("Gather", X, bad, fed=2),
        Case("GatherElements", X, bad, fed=2),
        Case("GatherND", X, bad, fed=2),
        Case("ScatterElements", X, bad, floats(1, 2), fed=2),
        Case("ScatterElements", X, bad, floats(1, 2), fed=2, reduction="add"),
        Case("ScatterND", X, bad, floats(1), fed=2),
    ]


@pytest.mark.parametrize("index", [4, -5, 2**31 - 1, -(2**31), 2**32 + 1, 2**63 - 1])
def test_an_index_out_of_range_is_reported_and_spoils_nothing(kind, index):
    neighbours = [tw.asarray(X, kind) + i for i in range(4)]
    for case in indexing(index, np.int32 if abs(index) <= 2**31 else np.int64):
        model = tw.Model(case.source(), kind)
        with pytest.raises(tw.Error, match=f"{case.op} .*index {index} is out of range"):
            tw.sum(model.run(case.inputs)["y0"] * 0).numpy()
    for i, neighbour in enumerate(neighbours):
        assert np.array_equal(neighbour, X + i)


def test_a_run_that_needs_too_much_memory_can_be_followed_by_another(kind):
    nodes = [node("Expand", ["x", "shape"], ["e"]), node("Neg", ["e"], ["y"])]
    model = tw.Model(build(nodes, {"x": X, "shape": ints(1, 1, 1)}), kind)
    earlier = model.run({"x": X, "shape": ints(1, 3, 4)})["y"]
    with pytest.raises(tw.Error, match=r"out of memory|too large"):
        model.run({"x": X, "shape": ints(2**40, 3, 4)})
    assert np.array_equal(model.run({"x": X + 1, "shape": ints(1, 3, 4)})["y"], [-1 - X])
    assert np.array_equal(earlier, [-X])


@pytest.mark.parametrize("architecture", ["sm_80", "gfx90a"])
def test_a_kernel_that_does_not_compile_is_an_error(architecture):
    # In a process of its own, since hipRTC and Mesa each bring their own LLVM.
    script = f"import tilewright._native as n; n.machine_code('nonsense', '{architecture}')"
    done = subprocess.run(["python", "-c", script], capture_output=True, text=True)
    assert "tilewright.Error" in done.stderr
    assert "nonsense" in done.stderr


def test_a_loop_that_never_ends_is_cancelled(kind):
    model, stop = tw.Model(endless_model(), kind), threading.Event()
    threading.Timer(0.1, stop.set).start()
    with pytest.raises(tw.Error, match="cancelled"):
        model.run({"x": np.float32([-2]), "go": np.array(True)}, is_cancelled=stop.is_set)
    assert model.run({"x": np.float32([-2]), "go": np.array(False)})["y"].numpy() == [-2]


def test_onnx_runtimes_option_cancels_too():
    session = onnxruntime.InferenceSession(endless_model())
    options = onnxruntime.RunOptions()
    threading.Timer(0.1, setattr, [options, "terminate", True]).start()
    with pytest.raises(tw.Error, match="cancelled"):
        session.run(None, {"x": np.float32([-2]), "go": np.array(True)}, options)


def test_explaining_a_loop_that_never_ends_does_end():
    model = onnx.load_from_string(endless_model())
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(True), "go"))
    with pytest.raises(tw.Error, match="too many to list"):
        tw.Model(model.SerializeToString(), "cpu").explain()


def test_a_write_that_fails_leaves_the_old_file_and_no_other(tmp_path):
    (tmp_path / "m.onnx").write_bytes(build([node("Neg", ["x"], ["y"])], {}, {"x": floats(9999)}))
    (tmp_path / "out").mkdir()
    (tmp_path / "out/y.npy").write_bytes(b"old")

    def fill_the_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    command = ["tilewright", "run", "m.onnx", "--device", "cpu", "--output", "out"]
    done = subprocess.run(
        command, cwd=tmp_path, preexec_fn=fill_the_disk, restore_signals=False, capture_output=True
    )
    assert (done.returncode, b"cannot write" in done.stderr) == (1, True)
    assert {f.name: f.read_bytes() for f in (tmp_path / "out").iterdir()} == {"y.npy": b"old"}


@pytest.mark.parametrize("dialect", ["wgsl", "cuda", "hip"])
def test_names_reach_no_shader_and_no_file_name(dialect):
    def sources(name):
        nodes = [node("Gather", [name, name + "i"], [name + "y"], name=name)]
        source = build(nodes, {name: X, name + "i": ints(0, 1)}, outputs=[name + "y"])
        return tw.Model(source, "cpu")._handle.emit(dialect, {})

    assert sources('../*/}"\n#error {0} %s') == sources("x") != {}


def test_a_name_that_is_not_text_is_refused():
    source = build([node("Neg", ["x"], ["long"])], {"x": X}, outputs=["long"])
    with pytest.raises(tw.Error, match="UTF-8"):
        tw.Model(source.replace(b"long", b"l\xff\xfeg"), "cpu")


def test_changing_shapes_level_off(kind):
    nodes = [node("MatMul", ["x", "w"], ["m"]), node("Softmax", ["m"], ["y"])]
    model = tw.Model(build(nodes, {"x": X}, {"w": floats(4, 4)}, open_axes=True), kind)

    def counters_after(lengths):
        for length in lengths:
            model.run({"x": floats(length, 4)})["y"].numpy()
        return _native.counters(kind._handle)

    first, second = counters_after(range(1, 513)), counters_after(range(512, 0, -1))
    assert second["pipelines"] == first["pipelines"] == counters_after(range(513, 530))["pipelines"]
    assert second["allocations"] == first["allocations"]
    assert second["live_bytes"] <= first["live_bytes"]
