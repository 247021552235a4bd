"""Bad models and bad inputs give an Error, and results stay as they were."""

import gzip
import io
import os
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime as ort
import pytest
import safetensors.numpy
import torch
from graphs import build, floats, node

import tilewright as tw

X = floats(2, 3)
SCALE = build([node("Mul", ["x", "w"], ["y"])], {"x": X}, {"w": np.arange(3, dtype=np.float32)})


def test_every_cut_and_flipped_byte_gives_an_error_or_a_model():
    damaged = [SCALE[:length] for length in range(len(SCALE))]
    damaged += [
        SCALE[:i] + bytes([SCALE[i] ^ bits]) + SCALE[i + 1 :]
        for i in range(len(SCALE))
        for bits in (1, 0x80, 0xFF)
    ]
    refused = 0
    for source in damaged:
        try:
            tw.Model(source, "cpu").run({"x": X})
        except tw.Error:
            refused += 1
    assert refused > len(damaged) // 2


def test_a_missing_or_foreign_file_is_named(tmp_path):
    with pytest.raises(tw.Error, match=r"absent\.onnx"):
        tw.Model(tmp_path / "absent.onnx")
    (tmp_path / "notes.onnx").write_text("not a model")
    with pytest.raises(tw.Error, match=r"notes\.onnx.*as an ONNX model"):
        tw.Model(tmp_path / "notes.onnx")


def test_unsupported_nodes_are_all_listed(device):
    nodes = [
        node("Frobnicate", ["x"], ["a"], name="first"),
        node("Relu", ["a"], ["b"], name="second", shine=1),
        node("Abs", ["b"], ["y"], name="third", domain="com.example"),
    ]
    with pytest.raises(
        tw.Error,
        match=r'(?s)Frobnicate "first".*"second": the attribute shine.*"third".*com\.example',
    ):
        tw.Model(build(nodes, {"x": X}), device)


def test_float64_runs_or_is_refused_at_load(device):
    source = build([node("Neg", ["x"], ["y"])], {"x": X.astype(np.float64)})
    if device.kind == "webgpu":
        with pytest.raises(tw.Error, match="has no float64"):
            tw.Model(source, device)
    else:
        assert np.array_equal(tw.Model(source, device).run({"x": X.astype(np.float64)})["y"], -X)


def test_a_bad_permutation_names_its_node(device):
    source = build([node("Transpose", ["x"], ["y"], name="t3", perm=[1, 1])], {"x": X})
    with pytest.raises(tw.Error, match=r'Transpose "t3": permutation \[1, 1\] repeats axis 1'):
        tw.Model(source, device).run({"x": X})


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({}, "is missing"),
        ({"x": X, "z": X}, '"z"'),
        ({"x": X.T}, r"float32 \[2, 3\]"),
        ({"x": X > 0}, "bool"),
    ],
)
def test_a_wrong_input_is_told_what_the_model_wants(inputs, words):
    with pytest.raises(tw.Error, match=words):
        tw.Model(SCALE, "cpu").run(inputs)


def test_an_index_out_of_range_is_reported_by_the_read(device):
    model = tw.Model(
        build([node("Gather", ["w", "i"], ["y"])], {"i": np.zeros(2, np.int64)}, {"w": X}), device
    )
    with pytest.raises(tw.Error, match="index 4294967296 is out of range for axis 0 of size 2"):
        model.run({"i": np.array([0, 2**32])})["y"].numpy()
    assert np.array_equal(model.run({"i": np.array([1, -2])})["y"], X[::-1])


def test_later_runs_and_other_threads_leave_results_unchanged(device):
    model = tw.Model(SCALE, device)
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda i: model.run({"x": X + i})["y"], range(30)))
    for i, result in enumerate(results):
        assert result.device == device
        assert np.array_equal(result, (X + i) * np.arange(3, dtype=np.float32))


def test_external_data_is_read_from_the_models_folder_alone(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(
        onnx.load_from_string(SCALE),
        path,
        save_as_external_data=True,
        location="weights",
        size_threshold=0,
    )
    assert np.array_equal(tw.Model(path, "cpu").run({"x": X})["y"].numpy()[:, 1], X[:, 1])
    (tmp_path / "weights").write_bytes(b"short")
    with pytest.raises(tw.Error, match="weights"):
        tw.Model(path, "cpu")
    path.write_bytes(path.read_bytes().replace(b"weights", b"../eigh"))
    with pytest.raises(tw.Error, match="folder"):
        tw.Model(path, "cpu")


def test_with_no_adapter_auto_takes_another_device_and_webgpu_says_why():
    script = "import tilewright as tw; print(tw.Device().kind, flush=True); tw.Device('webgpu')"
    environment = os.environ | {"VK_DRIVER_FILES": "absent", "VK_ADD_DRIVER_FILES": ""}
    done = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True
    )
    assert done.stdout.strip() in ("cpu", "cuda", "hip")
    assert (
        'tilewright.Error: device "webgpu" is not available: WebGPU found no adapter' in done.stderr
    )


def zipped(name):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(name, SCALE)
    return file.getvalue()


def saved(save, value):
    save(value, file := io.BytesIO())
    return file.getvalue()


POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"
FOREIGN = {
    "gzip": gzip.compress(SCALE),
    "zip": zipped("model.onnx"),
    "PyTorch": saved(torch.save, {"w": torch.ones(2)}),
    "npz": saved(lambda x, file: np.savez(file, x), X),
    "safetensors": safetensors.numpy.save({"w": X}),
    "JSON": b'{"model_type": "bert"}',
    "text": b"Entry not found",
    "HTML": b"\n<!DOCTYPE html>",
    "Git LFS": POINTER,
}


@pytest.mark.parametrize("kind_of_file", FOREIGN)
def test_a_foreign_file_is_called_what_it_is(kind_of_file):
    with pytest.raises(tw.Error, match=f"it is no ONNX file, but .*{kind_of_file}"):
        tw.Model(FOREIGN[kind_of_file])


def test_onnx_runtimes_own_format_is_called_what_it_is(tmp_path):
    options = ort.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "m.ort")
    ort.InferenceSession(SCALE, options)
    with pytest.raises(tw.Error, match=r"\.ort format"):
        tw.Model(tmp_path / "m.ort")


def test_external_data_may_state_no_length_and_must_be_no_pointer(tmp_path):
    proto = onnx.load_from_string(SCALE)
    (tmp_path / "data").write_bytes(proto.graph.initializer[0].raw_data)
    onnx.external_data_helper.set_external_data(proto.graph.initializer[0], "data", 0, 0)
    proto.graph.initializer[0].ClearField("raw_data")
    (tmp_path / "m.onnx").write_bytes(proto.SerializeToString())
    assert np.array_equal(tw.Model(tmp_path / "m.onnx").run({"x": X})["y"], X * [0, 1, 2])
    (tmp_path / "data").write_bytes(POINTER)
    with pytest.raises(tw.Error, match='"data" is a Git LFS pointer'):
        tw.Model(tmp_path / "m.onnx")


def test_nodes_that_are_refused_for_one_reason_take_one_line():
    nodes = [node("Frobnicate", [f"x{i}"], [f"x{i + 1}"]) for i in range(200)]
    with pytest.raises(tw.Error, match=r':\n  Frobnicate "x1" and 199 more: [^\n]*$'):
        tw.Model(build(nodes, {"x0": X}, outputs=["x200"]))


def test_an_open_file_loads():
    assert np.array_equal(tw.Model(io.BytesIO(SCALE)).run({"x": X})["y"], X * [0, 1, 2])
    with pytest.raises(tw.Error, match='mode "rb"'):
        tw.Model(io.StringIO("text"))
