"""Bad models and bad inputs give an Error, and results stay as they were."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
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
