"""Pickles, forks, signals and the GIL."""

import multiprocessing
import os
import pickle
import pydoc
import signal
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
