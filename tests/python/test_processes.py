"""Pickles, forks, signals and the GIL."""

import itertools
import multiprocessing
import os
import pickle
import pydoc
import signal
import subprocess
import sys
import threading

import ml_dtypes
import numpy as np
import onnx
import pytest
from graphs import build, endless_model, floats, node

import tilewright as tw

X, WEIGHTS = floats(2, 40), floats(40, 30)
PRODUCT = build([node("MatMul", ["x", "w"], ["y"])], {"x": X}, {"w": WEIGHTS})


def restored(value):
    return pickle.loads(pickle.dumps(value))


def is_right(model):
    return np.allclose(model.run({"x": X})["y"], X @ WEIGHTS, atol=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16, np.int64, bool])
def test_a_tensor_pickles_with_its_device(device, dtype):
    array = X.astype(dtype)
    tensor = restored(tw.asarray(array, device))
    assert (tensor.device, tensor.dtype) == (device, array.dtype)
    assert np.array_equal(tensor, array)


def test_a_pickled_model_holds_its_file(device, tmp_path):
    (tmp_path / "m.onnx").write_bytes(PRODUCT)
    pickled = pickle.dumps(tw.Model(tmp_path / "m.onnx", device))
    (tmp_path / "m.onnx").unlink()
    for model in (pickle.loads(pickled), restored(tw.Model(bytearray(PRODUCT), device))):
        assert model.device == device
        assert is_right(model)


@pytest.mark.parametrize("external", [False, True])
def test_a_file_that_has_changed_is_not_taken_for_the_model(tmp_path, external):
    onnx.save(onnx.load_from_string(PRODUCT), tmp_path / "m.onnx", save_as_external_data=external)
    model = tw.Model(tmp_path / "m.onnx")
    pickled = pickle.dumps(model)
    assert is_right(pickle.loads(pickled))
    os.utime(tmp_path / "m.onnx", (0, 0))
    with pytest.raises(tw.Error, match="has changed or is missing"):
        pickle.loads(pickled) if external else pickle.dumps(model)


@pytest.mark.parametrize("version", [1, 99])
def test_pickles_of_version_1_open_and_later_ones_are_refused(version):
    def restore(name, *arguments):
        return pydoc.locate(f"tilewright.{name}")(version, *arguments)

    if version > 1:
        with pytest.raises(tw.Error, match="has version 99"):
            restore("_model._restore", PRODUCT, "auto")
        return
    device = restore("_device._reopen", "cpu", [], "adapter", 1)
    assert np.array_equal(restore("_tensor._restore", X, device), X)
    assert is_right(restore("_model._restore", PRODUCT, device))


@pytest.mark.parametrize("name", ["_elementwise.relu", "_indexing.pad", "_operations.sum"])
def test_an_operation_that_the_first_release_pickled_opens(name):
    module, function = name.split(".")
    assert pickle.loads(f"ctilewright.{module}\n{function}\n.".encode()) is getattr(tw, function)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_worker_runs_on_the_cpu_and_refuses_a_gpu(kind):
    model, large = tw.Model(PRODUCT, kind), tw.asarray(floats(512, 512), kind)
    total = tw.sum(large @ large).numpy()  # The CPU's workers have now started.
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe()

    def work():
        for attempt in (
            lambda: is_right(model),
            lambda: tw.sum(large @ large).numpy() == total,
            lambda: large.numpy().any(),
            lambda: tw.Device(kind.kind) == kind,
        ):
            try:
                sender.send(bool(attempt()))
            except tw.Error as error:
                sender.send(str(error))

    child = context.Process(target=work, daemon=True)
    child.start()
    for _ in range(4):
        assert receiver.poll(60)
        answer = receiver.recv()
        assert answer is True if kind.kind == "cpu" else "before this process was forked" in answer
    child.join()
    assert is_right(model)


def test_a_run_releases_the_gil_and_can_be_interrupted(kind):
    model = tw.Model(endless_model(), kind)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    # The thread can send the signal only if the run has let go of the GIL.
    threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        model.run({"x": np.float32([-2]), "go": np.array(True)})
    signal.signal(signal.SIGINT, handler)
    assert model.run({"x": np.float32([-2]), "go": np.array(False)})["y"].numpy() == [-2]


def test_a_pickle_refuses_other_external_data(tmp_path):
    path = tmp_path / "m.onnx"
    onnx.save(onnx.load_from_string(PRODUCT), path, save_as_external_data=True, location="data")
    pickled = pickle.dumps(tw.Model(path))
    (tmp_path / "data").write_bytes(bytes(WEIGHTS.nbytes))
    os.utime(tmp_path / "data", (0, 0))
    with pytest.raises(tw.Error, match='data", which has changed'):
        pickle.loads(pickled)
    # Version 1 knew only of the model's own file.
    fields = str(path), path.stat().st_size, path.stat().st_mtime_ns
    assert not tw._model._restore(1, fields, "cpu").run({"x": X})["y"].numpy().any()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_inherits_no_lock_from_a_busy_thread():
    nodes = [node("Tanh", [f"x{i}"], [f"x{i + 1}"]) for i in range(200)]
    model = tw.Model(build(nodes, {"x0": X[0]}, outputs=["x200"], open_axes=True), "cpu")
    is_over = threading.Event()

    def work(lengths):
        for length in itertools.takewhile(lambda _: not is_over.is_set(), lengths):
            tw.sum(model.run({"x0": np.ones(length, np.float32)})["x200"])

    busy = threading.Thread(target=work, args=[itertools.count(2)])
    busy.start()
    context = multiprocessing.get_context("fork")
    children = [context.Process(target=work, args=[[1]], daemon=True) for _ in range(12)]
    for child in children:
        child.start()
    is_over.set()
    for child in [busy, *children]:
        child.join(20)
    assert [child.exitcode for child in children] == [0] * 12


@pytest.mark.parametrize(("seed", "kinds"), [({}, 2), ({"seed": 1.0}, 1)])
def test_only_a_seed_repeats_random_numbers_in_another_process(seed, kinds):
    source = build([node("RandomNormalLike", ["x"], ["y"], **seed)], {"x": X})
    script = f"""import tilewright as tw, numpy as np
print(tw.Model({source!r}, "cpu").run({{"x": np.zeros({X.shape}, "f")}})["y"].numpy())"""
    assert len({subprocess.check_output([sys.executable, "-c", script]) for _ in range(2)}) == kinds
