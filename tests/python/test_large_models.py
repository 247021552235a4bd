"""Weights past the limits of a file, an offset or a binding."""

import numpy as np
import onnx
import pytest
from graphs import assert_close, build, floats, ints, node

import tilewright as tw


def with_external(source, path, name, shape, dtype, **entries):
    model = onnx.load_from_string(source)
    tensor = model.graph.initializer.add(name=name, dims=shape, data_type=dtype, data_location=1)
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    path.write_bytes(model.SerializeToString())
    return path


@pytest.mark.at_every_limit
def test_a_table_larger_than_a_binding_is_gathered_and_multiplied(device, tmp_path):
    """As GPT-2's embedding is, which its last layer reads transposed."""
    table = np.tile(floats(1117, 768), (45, 1)) + np.arange(50265, dtype=np.float32)[:, None] / 5e4
    table.tofile(tmp_path / "table")
    nodes = [node("Gather", ["w", "i"], ["e"]), node("Gemm", ["e", "w"], ["y"], transB=1)]
    inputs = {"i": ints(0, 50264)}
    source = build(nodes, inputs, outputs="ey")
    path = with_external(source, tmp_path / "m.onnx", "w", table.shape, 1, location="table")
    rows, logits = tw.Model(path, device).run(inputs).values()
    assert_close(rows, table[inputs["i"]], 0)
    assert_close(logits, table[inputs["i"]] @ table.T)


def test_external_data_past_4_gib(kind, tmp_path):
    weights, offset = floats(5), 2**32 + 12
    with open(tmp_path / "sparse", "wb") as file:
        file.seek(offset)
        file.write(weights.tobytes())
    source = build([node("Add", ["x", "w"], ["y"])], {"x": weights})
    path = with_external(source, tmp_path / "m.onnx", "w", [5], 1, location="sparse", offset=offset)
    assert_close(tw.Model(path, kind).run({"x": weights})["y"], 2 * weights, 0)


def field(number, length):
    """The start of a protobuf field of that many bytes."""
    digits = [length >> shift & 0x7F for shift in range(0, length.bit_length(), 7)]
    return bytes([number << 3 | 2, *(digit | 0x80 for digit in digits[:-1]), digits[-1]])


def test_a_file_over_2_gib(tmp_path):
    size = 2**31 + 9
    inputs = {"i": ints(0, size - 1)}
    model = onnx.load_from_string(build([node("Gather", ["w", "i"], ["y"])], inputs))
    tensor = onnx.TensorProto(name="w", dims=[size], data_type=2).SerializeToString() + field(
        9, size
    )
    graph = model.graph.SerializeToString() + field(5, len(tensor) + size) + tensor
    model.ClearField("graph")
    with open(tmp_path / "m.onnx", "wb") as file:
        file.write(model.SerializeToString() + field(7, len(graph) + size) + graph + b"\x07")
        file.seek(size - 2, 1)
        file.write(b"\x09")
    assert tw.Model(tmp_path / "m.onnx", "cpu").run(inputs)["y"].numpy().tolist() == [7, 9]


def test_the_file_may_change_once_it_is_loaded(kind, tmp_path):
    weights = floats(100, 100)
    path = tmp_path / "m.onnx"
    path.write_bytes(build([node("Add", ["x", "w"], ["y"])], {"x": weights}, {"w": weights}))
    model = tw.Model(path, kind)
    path.write_bytes(b"")
    assert_close(model.run({"x": weights})["y"], 2 * weights, 0)
