"""Spelled-out operations become one kernel, and things that only resemble them do not."""

import numpy as np
import onnx.parser
import pytest
from devices import leave_to_thorough
from graphs import build, check, check_every_variant, floats, integers, ints, node, primitives

import tilewright as tw

LAYER_NORM = {
    "mean": node("ReduceMean", ["x"], ["mean"], axes=[-1]),
    "centred": node("Sub", ["x", "mean"], ["centred"]),
    "square": node("Pow", ["centred", "two"], ["square"]),
    "variance": node("ReduceMean", ["square"], ["variance"], axes=[-1]),
    "shifted": node("Add", ["variance", "epsilon"], ["shifted"]),
    "spread": node("Sqrt", ["shifted"], ["spread"]),
    "normal": node("Div", ["centred", "spread"], ["normal"]),
    "y": node("Mul", ["normal", "gain"], ["y"]),
}
CONSTANTS = {"two": np.float32(2), "epsilon": np.float32(0.25), "gain": floats(12)}
INPUTS = {"x": floats(12, 12) + 3, "other": floats(12, 12)}


def norm(device, *changes, outputs=("y",)):
    nodes = LAYER_NORM | {change.output[0]: change for change in changes}
    model = check(device, list(nodes.values()), INPUTS, CONSTANTS, outputs=outputs, opset=13)
    return primitives(model)


def test_a_layer_norm_is_one_kernel(device):
    assert norm(device) == ["normalise"]
    assert norm(device, outputs=["y", "mean"]) == ["reduce", "normalise"]


@pytest.mark.parametrize("size", [1, 1000])
def test_a_layer_norm_of_float16_is_one_kernel(kind, size):
    """The larger one's squares overflow float16."""
    x = (INPUTS["x"] * size).astype(np.float16)
    constants = {name: value.astype(np.float16) for name, value in CONSTANTS.items()}
    model = tw.Model(build(list(LAYER_NORM.values()), {"x": x}, constants, opset=13), kind)
    centred = x - x.astype(float).mean(-1, keepdims=True)
    wanted = centred / np.sqrt(centred.var(-1, keepdims=True) + 0.25) * constants["gain"]
    np.testing.assert_allclose(model.run({"x": x})["y"], wanted, atol=4e-3)
    assert primitives(model) == ["normalise"]


@pytest.mark.parametrize(
    "change",
    [
        node("ReduceMean", ["other"], ["mean"], axes=[-1]),
        node("ReduceMean", ["x"], ["mean"], axes=[0]),
        node("ReduceMean", ["x"], ["mean"], axes=[-1], keepdims=0),
        node("ReduceMax", ["x"], ["mean"], axes=[-1]),
        node("Sub", ["mean", "x"], ["centred"]),
        node("Pow", ["x", "two"], ["square"]),
        node("ReduceMean", ["square"], ["variance"], axes=[-1], keepdims=0),
        node("Div", ["x", "spread"], ["normal"]),
    ],
)
def test_a_near_miss_keeps_its_own_mean(kind, change):
    assert "reduce" in norm(kind, change)


def kernels(device, text, inputs, constants=None, tolerance=1e-5):
    """Of a graph in ONNX's text form, whose result is `y`."""
    nodes = onnx.parser.parse_graph(f"g () => () {{ {text} }}").node
    return primitives(check(device, nodes, inputs, constants, tolerance, opset=17))


@pytest.mark.parametrize(
    "ending", ["y = Div(x, r)", "i = Reciprocal(r) y = Mul(x, i)", "i = Div(one, r) y = Mul(i, x)"]
)
def test_an_rms_norm_is_one_kernel(kind, ending):
    text = "s = Pow(x, two) m = ReduceMean<axes=[-1]>(s) v = Add(m, epsilon) r = Sqrt(v) "
    constants = CONSTANTS | {"one": np.float32(1)}
    assert kernels(kind, text + ending, {"x": INPUTS["x"]}, constants) == ["normalise"]


def test_a_gelu_joins_its_product(kind):
    text = """h = MatMul(x, w) d = Div(h, root) e = Erf(d) g = Add(e, one) p = Mul(h, g)
        y = Mul(p, half)"""
    constants = {"w": floats(12, 40)} | {
        name: np.float32(x) for name, x in [("root", 2**0.5), ("one", 1), ("half", 0.5)]
    }
    assert kernels(kind, text, {"x": INPUTS["x"]}, constants) == ["matmul"]


def test_a_rotary_embedding_is_one_kernel(kind):
    text = """t = Transpose<perm=[0, 2, 1, 3]>(x) a, b = Split<axis=-1>(t) n = Neg(b)
        r = Concat<axis=-1>(n, a) p = Mul(t, cos) q = Mul(r, sin) y = Add(p, q)"""
    inputs = {"x": floats(2, 5, 3, 16), "cos": floats(2, 1, 5, 16), "sin": floats(2, 1, 5, 16)}
    assert kernels(kind, text, inputs) == ["map"]


SCORES = "t = Transpose<perm=[0, 1, 3, 2]>(k) p = MatMul(q, t) "
SPELLINGS = {
    "added mask": SCORES + "d = Div(p, six) s = Add(d, bias) w = Softmax(s) y = MatMul(w, v)",
    "where": SCORES + "s = Where(keep, p, low) w = Softmax(s) y = MatMul(w, v)",
    "zeroed": SCORES
    + "s = Where(keep, p, low) u = Softmax(s) n = IsNaN(u) w = Where(n, zero, u) y = MatMul(w, v)",
    "flat heads": SCORES
    + "s = Reshape(p, flat) w = Softmax(s) u = Reshape(v, flat) y = MatMul(w, u)",
}


def attention_inputs(queries, keys, head, width, dtype=np.float32):
    keep = floats(2, 1, queries, keys) > -1
    keep[1, 0, 0] = False
    inputs = {
        "q": floats(2, 3, queries, head),
        "k": floats(2, 3, keys, head),
        "v": floats(2, 3, keys, width),
        "bias": floats(2, 1, 1, keys),
    }
    constants = {name: dtype(x) for name, x in [("six", 6), ("low", -np.inf), ("zero", 0)]}
    inputs = {name: x.astype(dtype) for name, x in inputs.items()}
    return inputs | {"keep": keep}, constants | {"flat": ints(6, keys, -1)}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_attention_is_one_kernel(device, spelling):
    assert kernels(device, SPELLINGS[spelling], *attention_inputs(33, 33, 40, 40)) == ["attention"]


@pytest.mark.parametrize(
    "sizes", [(1, 700, 64, 64), (3, 17, 5, 7), (70, 129, 32, 16), (9, 40, 128, 256)]
)
def test_every_variant_of_attention(device, sizes):
    leave_to_thorough(device.software and sizes[2] > 64)
    inputs, constants = attention_inputs(*sizes)
    nodes = onnx.parser.parse_graph(f"g () => () {{ {SPELLINGS['added mask']} }}").node
    check_every_variant(device, build(nodes, inputs, constants), inputs, at_most=4)


def test_attention_in_float16(kind):
    inputs = attention_inputs(20, 35, 32, 32, np.float16)
    assert kernels(kind, SPELLINGS["added mask"], *inputs, 4e-3) == ["attention"]


@pytest.mark.parametrize(
    "ending",
    [
        "w = Softmax<axis=2>(p) y = MatMul(w, v)",
        "w = Softmax(p) u = Transpose<perm=[0, 1, 3, 2]>(w) y = MatMul(u, v)",
        "u = Softmax(p) w = Mul(u, bias) y = MatMul(w, v)",
        "w = Softmax(p) u = MatMul(w, v) y = Concat<axis=3>(u, w)",
    ],
)
def test_what_only_resembles_attention_is_left_alone(kind, ending):
    assert "attention" not in kernels(kind, SCORES + ending, *attention_inputs(8, 8, 8, 8))


def test_sibling_products_become_one(kind):
    text = """a = MatMul(x, u) b = Add(a, bias) q = Mul(b, half) k = MatMul(x, v) c = MatMul(x, w)
        d = Sub(c, bias) s = Softmax(q) t = Softmax(k) e = Softmax(d) y = Sum(s, t, e)"""
    constants = {name: floats(12, 32) for name in "uvw"}
    constants |= {"bias": floats(32), "half": np.float32(0.5)}
    assert kernels(kind, text, {"x": INPUTS["x"]}, constants).count("matmul") == 1


def test_a_batch_norm_leaves_one_vector_beside_its_weights(kind):
    nodes = [
        node("Conv", ["x", "w", "b"], ["c"]),
        node("BatchNormalization", ["c", "s", "t", "m", "v"], ["n"]),
        node("Relu", ["n"], ["y"]),
    ]
    constants = {"w": floats(64, 8, 3, 3), "v": floats(64) ** 2} | {n: floats(64) for n in "bstm"}
    model = check(kind, nodes, {"x": floats(1, 8, 6, 6)}, constants)
    assert model.explain().weight_bytes == constants["w"].nbytes + 64 * 4


def test_parts_are_written_into_their_concatenation(kind):
    text = "a = MatMul(x, other) b = Tanh(x) y = Concat<axis=1>(a, b)"
    assert kernels(kind, text, INPUTS) == ["matmul", "map"]


def test_what_is_repeated_runs_once(kind):
    text = "a = Gather(x, i) b = Gather(x, i) y = MatMul(a, b)"
    inputs = {"x": INPUTS["x"], "i": integers(0, 12, 12)}
    assert kernels(kind, text, inputs) == ["reduce", "gather", "matmul"]
