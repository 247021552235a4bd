"""Past a limit, the refusal is clear, and comes within caps on memory and processor time."""

import resource
import subprocess

import numpy as np
import onnx
import pytest
from graphs import build, floats, ints, node
from onnx import helper

import tilewright as tw

X = {"x": floats(1)}
OPSETS = [helper.make_opsetid("", 18), helper.make_opsetid("local", 1)]


def with_functions(levels, calls, **attributes):
    """Each function calls the one before, and the first is a Transpose."""
    model = onnx.load_from_string(build([node(f"f{levels}", ["x"], ["y"], domain="local")], X))
    model.opset_import.append(OPSETS[1])
    for level in range(levels + 1):
        body = [node(f"f{level - 1}", ["x"], [f"y{i}"], domain="local") for i in range(calls)]
        body = body if level else [node("Transpose", ["x"], ["y0"], **attributes)]
        model.functions.append(
            helper.make_function("local", f"f{level}", ["x"], ["y0"], body, OPSETS)
        )
    return model.SerializeToString()


def field(number, contents):
    size, length = len(contents), b""
    while size >= 128:
        size, length = size >> 7, length + bytes([size & 127 | 128])
    return bytes([number << 3 | 2]) + length + bytes([size]) + contents


def nested(depth):
    graph = b""
    for _ in range(depth):
        graph = field(1, field(5, field(6, graph) + b"\xa0\x01\x05"))
    return field(7, graph) + field(8, b"\x10\x12")


def sparse(count, shape):
    model = onnx.load_from_string(build([node("Neg", ["x"], ["y"])], X))
    for i in range(count):
        parts = (onnx.numpy_helper.from_array(x, f"s{i}") for x in (floats(1), ints(0)))
        model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, shape))
    return model.SerializeToString()


def after_expanding(shape, op, *arguments, **attributes):
    constants = {f"a{i}": x for i, x in enumerate(arguments) if x is not None}
    names = ["" if x is None else f"a{i}" for i, x in enumerate(arguments)]
    nodes = [node("Expand", ["x", "shape"], ["e"]), node(op, ["e", *names], ["y"], **attributes)]
    return build(nodes, X, constants | {"shape": ints(*shape)})


CASES = {
    "at most 16 axes": lambda: after_expanding([1] * 17, "Neg"),
    "at most 2^48 bytes": lambda: after_expanding([2**31, 2**31, 4], "Neg"),
    "cpu is out of memory": lambda: after_expanding([2**20, 2**20], "Neg"),
    "it has more than 500000 nodes": lambda: field(7, b"\x0a\x00" * 10**7) + field(8, b"\x10\x12"),
    "more than 500000 nodes, with its functions": lambda: with_functions(40, 2),
    "names and attributes take more": lambda: with_functions(16, 2, perm=[0] * 100_000),
    "nest more than 128": lambda: with_functions(200, 1),
    "nest more than 64": lambda: nested(5000),
    "sparse tensors fill out": lambda: sparse(1, [2**35]),
    "a sequence holds at most": lambda: after_expanding([2**40], "SplitToSequence"),
    "between 0 and 67108864": lambda: after_expanding([1], "Resize", None, None, ints(2**31 - 1)),
    "out of memory: cannot allocate": lambda: sparse(4, [2**26 - 1]),
}


# What fuzzing has found.
CASES |= {
    "size is -9223372036854775808": lambda: after_expanding([1, 2, 2], "LRN", size=-(2**63)),
    "has a negative size": lambda: after_expanding(
        [1, 1, 1], "MaxUnpool", ints([[0]]), ints(1, 1, -(2**63)), kernel_shape=[2]
    ),
    "1073741824, 1073741824] is too large": lambda: build(
        [
            node("Expand", ["x", "tall"], ["a"]),
            node("Expand", ["x", "wide"], ["b"]),
            node("MatMul", ["a", "b"], ["y"]),
        ],
        X,
        {"tall": ints(2**10, 2**30, 1), "wide": ints(1, 2**30)},
    ),
    "must be bool or an integer": lambda: after_expanding([1], "BitwiseNot"),
    "takes 4194304 steps": lambda: after_expanding([2**22, 2**22], "Det"),
    "takes 1048576 steps": lambda: after_expanding([2, 2**20], "Unique", axis=0),
}


def run_capped(*command):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    return subprocess.run(command, preexec_fn=cap, capture_output=True, text=True)


@pytest.mark.parametrize("words", CASES)
def test_a_refusal(tmp_path, words):
    (tmp_path / "m.onnx").write_bytes(CASES[words]())
    np.save(tmp_path / "x.npy", X["x"])
    arguments = tmp_path / "m.onnx", "--device", "cpu", "--input", f"x={tmp_path}/x.npy"
    done = run_capped("tilewright", "run", *arguments)
    assert (done.returncode, words in done.stderr) == (1, True), done.stderr


def test_a_long_scan_stays_within_the_caps(tmp_path):
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 18]>
        g (float[20000] x) => (float[20000] y) {
            y = Scan(x) <num_scan_inputs = 1, body = b (float v) => (float w) { w = Neg(v) }> }""")
    onnx.save(model, tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", x := floats(20000))
    arguments = "--device", "cpu", "--input", f"x={tmp_path}/x.npy", "--output", tmp_path
    assert run_capped("tilewright", "run", tmp_path / "m.onnx", *arguments).returncode == 0
    assert np.array_equal(np.load(tmp_path / "y.npy"), -x)


def test_a_tensor_too_large_for_a_gpu_is_refused_before_its_kernel_is_planned(kind):
    x = np.broadcast_to(np.float32(0), (2**25, 1023, 33))
    model = tw.Model(build([node("Transpose", ["x"], ["y"])], {"x": x}), kind)
    if kind.kind == "cpu":
        assert model.explain().peak_bytes == 2 * x.nbytes
    else:
        with pytest.raises(tw.Error, match="too large"):
            model.explain()
