"""Quantised models keep their integers: dynamic quantisation, QDQ, and weights alone."""

import numpy as np
import onnx
import pytest
from graphs import assert_close, build, check, floats, integers, judge, node, primitives

import tilewright as tw

F, U8, I8 = np.float32, np.uint8, np.int8


def anything(dtype, *shape):
    return integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, *shape, dtype=dtype)


def scales(*shape):
    return np.asarray(0.01 + 0.005 * np.abs(floats(*shape)), F)


@pytest.mark.parametrize("shape", [(1,), (3, 7), (128, 256), (2, 70_001), (1030, 1024)])
@pytest.mark.parametrize("spread", [(1, 0), (0.1, 5), (-0.1, -5), (0, 0)])
def test_dynamic_quantisation_is_exact(kind, shape, spread):
    x = {"x": floats(*shape) * F(spread[0]) + F(spread[1])}
    outputs = ["y", "scale", "zero"]
    source = build([node("DynamicQuantizeLinear", ["x"], outputs)], x, outputs=outputs)
    results = tw.Model(source, kind).run(x)
    for name, wanted in zip(outputs, judge(source).run(None, x), strict=True):
        np.testing.assert_array_equal(results[name], wanted, name)


@pytest.mark.parametrize("special", [np.nan, -np.nan, np.inf])
def test_a_value_that_is_not_finite_shows_in_the_scale(kind, special):
    x = {"x": floats(50_000)}
    x["x"][40_000] = special
    source = build([node("DynamicQuantizeLinear", ["x"], ["q", "y", "zero"])], x)
    np.testing.assert_equal(tw.Model(source, kind).run(x)["y"].numpy(), abs(special))


def dynamic_layer(name, constants, columns, dtype, is_per_column):
    """As ONNX Runtime's `quantize_dynamic` writes one."""
    shape = (columns,) if is_per_column else ()
    # Without VNNI, ONNX Runtime saturates on signed weights of the full range.
    constants[f"{name}_w"] = anything(dtype, 48, columns) // 2
    constants[f"{name}_zero"] = np.zeros(shape, I8) if dtype == I8 else anything(U8, *shape)
    constants[f"{name}_scale"], constants[f"{name}_bias"] = scales(*shape), floats(columns)
    return [
        node("MatMulInteger", ["q", f"{name}_w", "zero", f"{name}_zero"], [f"{name}1"]),
        node("Cast", [f"{name}1"], [f"{name}2"], to=1),
        node("Mul", ["scale", f"{name}_scale"], [f"{name}_both"]),
        node("Mul", [f"{name}2", f"{name}_both"], [f"{name}3"]),
        node("Add", [f"{name}_bias", f"{name}3"], [name]),
    ]


@pytest.mark.parametrize("dtype", [I8, U8])
@pytest.mark.parametrize("is_per_column", [False, True])
def test_layers_of_one_input_are_one_quantiser_and_one_gemm(kind, dtype, is_per_column):
    constants = {}
    nodes = [node("DynamicQuantizeLinear", ["x"], ["q", "scale", "zero"])]
    for name in "abc":
        nodes += dynamic_layer(name, constants, 32, dtype, is_per_column)
    nodes += [
        node("Transpose", ["b"], ["turned"], perm=[0, 2, 1]),
        node("MatMul", ["a", "turned"], ["scores"]),
        node("MatMul", ["scores", "c"], ["y"]),
    ]
    model = check(kind, nodes, {"x": floats(2, 9, 48)}, constants)
    assert primitives(model) == ["quantise", "integer", "matmul", "matmul"]


def dequantising(name, constants, values, scale, zero, **attributes):
    constants |= {f"{name}_scale": scale, f"{name}_zero": zero}
    if values is not None:
        constants[f"{name}_q"] = values
    inputs = [f"{name}_q", f"{name}_scale", f"{name}_zero"]
    return node("DequantizeLinear", inputs, [name], **attributes)


@pytest.mark.parametrize("dtype", [U8, I8])
@pytest.mark.parametrize(
    ("image", "filters", "attributes"),
    [
        ((2, 8, 9, 7), (20, 8, 3, 3), {"pads": [1, 2, 0, 1]}),
        ((1, 3, 17, 17), (7, 3, 5, 5), {"pads": [2] * 4, "strides": [2, 2]}),
        ((1, 32, 6, 6), (16, 32, 1, 1), {"strides": [2, 1]}),
        ((1, 6, 30), (5, 6, 3), {"pads": [4, 4], "dilations": [3]}),
    ],
)
def test_a_qdq_convolution_is_an_integer_gemm(kind, dtype, image, filters, attributes):
    constants = {"bias": floats(filters[0])}
    weights = anything(dtype, *filters), scales(filters[0]), anything(dtype, filters[0])
    nodes = [
        dequantising("x", constants, None, scales(), anything(dtype)),
        dequantising("w", constants, *weights, axis=0),
        node("Conv", ["x", "w", "bias"], ["y"], **attributes),
    ]
    model = check(kind, nodes, {"x_q": anything(dtype, *image)}, constants)
    assert "integer" in primitives(model)
    assert not {"conv", "matmul"} & set(primitives(model))


@pytest.mark.parametrize("is_transposed", [0, 1])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_qdq_gemm_is_an_integer_gemm_if_its_scales_follow_the_columns(kind, is_transposed, axis):
    constants = {"bias": floats(24)}
    nodes = [
        dequantising("x", constants, None, scales(), U8(100)),
        dequantising("w", constants, anything(I8, 24, 24), scales(24), anything(I8, 24), axis=axis),
        node("Gemm", ["x", "w", "bias"], ["y"], transB=is_transposed, alpha=0.5),
    ]
    model = check(kind, nodes, {"x_q": anything(U8, 5, 24)}, constants)
    assert ("integer" in primitives(model)) == (axis != is_transposed)


@pytest.mark.parametrize("type_name", ["INT8", "UINT8", "INT4", "UINT4"])
@pytest.mark.parametrize(("depth", "block"), [(96, 32), (70, 16), (128, 0), (50, 0)])
@pytest.mark.parametrize("rows", [1, 40])
def test_weights_behind_dequantize_stay_packed(kind, type_name, depth, block, rows):
    dtype = onnx.helper.tensor_dtype_to_np_dtype(getattr(onnx.TensorProto, type_name))
    levels = 2 ** int(type_name[-1])
    least = 0 if type_name.startswith("U") else -levels // 2
    shape = (-(-depth // block), 21) if block else (21,)
    values, zeros = (
        integers(least, least + levels, *s).astype(dtype) for s in [(depth, 21), shape]
    )
    if rows == 1:
        zeros = np.full(shape, least + levels // 2).astype(dtype)
    constants, x = {}, {"x": floats(rows, depth)}
    nodes = [
        dequantising(
            "w", constants, values, scales(*shape), zeros, axis=int(not block), block_size=block
        ),
        node("MatMul", ["x", "w"], ["y"]),
    ]
    model = tw.Model(build(nodes, x, constants, opset=21), kind)
    spread = [
        np.repeat(a, block, 0)[:depth] if block else a
        for a in (zeros.astype(float), constants["w_scale"])
    ]
    wanted = x["x"] @ ((values.astype(float) - spread[0]) * spread[1])
    assert_close(model.run(x)["y"], wanted.astype(F))
    assert "quantised" in primitives(model)


@pytest.mark.parametrize("dtype", [U8, I8])
@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("Conv", {"group": 24, "pads": [1, 2, 0, 1]}),
        ("Conv", {"group": 24, "pads": [1] * 4, "strides": [2, 2]}),
        ("MaxPool", {"kernel_shape": [3, 3], "pads": [1] * 4, "strides": [2, 2]}),
        ("AveragePool", {"kernel_shape": [2, 3], "pads": [1, 2, 1, 0]}),
    ],
)
def test_a_window_reads_and_writes_bytes(kind, dtype, op, attributes):
    constants = {"y_scale": F(0.013), "y_zero": dtype(9)}
    nodes = [
        node("Transpose", ["image"], ["x_q"], perm=[0, 3, 1, 2]),
        dequantising("x", constants, None, F(0.0101), dtype(77)),
        dequantising(
            "w", constants, anything(I8, 24, 1, 3, 3), scales(24) / 4, np.zeros(24, I8), axis=0
        ),
        node(op, ["x", "w"] if op == "Conv" else ["x"], ["reals"], **attributes),
        node("QuantizeLinear", ["reals", "y_scale", "y_zero"], ["levels"]),
        node("Transpose", ["levels"], ["y"], perm=[0, 2, 3, 1]),
    ]
    x = {"image": anything(dtype, 2, 47, 45, 24)}
    source = build(nodes, x, constants)
    model = tw.Model(source, kind)
    # A last bit can move a value to the next level.
    misses = model.run(x)["y"].numpy().astype(int) - judge(source).run(None, x)[0]
    assert np.abs(misses).max() <= 1
    assert np.mean(misses != 0) < 1e-3
    assert len(primitives(model)) == 1


def test_bytes_pass_from_a_convolution_to_a_depthwise_one(kind):
    constants = {"a_scale": F(0.02), "a_zero": U8(120)}
    nodes = [
        node("Transpose", ["image"], ["x_q"], perm=[0, 3, 1, 2]),
        dequantising("x", constants, None, F(0.01), U8(77)),
        dequantising("v", constants, anything(I8, 96, 8, 1, 1) // 2, F(0.01), I8(0)),
        dequantising("w", constants, anything(I8, 96, 1, 3, 3), F(0.003), I8(0)),
        node("Conv", ["x", "v"], ["wide"]),
        node("QuantizeLinear", ["wide", "a_scale", "a_zero"], ["a_q"]),
        node("DequantizeLinear", ["a_q", "a_scale", "a_zero"], ["a"]),
        node("Conv", ["a", "w"], ["deep"], group=96, strides=[4, 4]),
        node("Transpose", ["deep"], ["y"], perm=[0, 2, 3, 1]),
    ]
    x = {"image": anything(U8, 1, 64, 64, 8)}
    source = build(nodes, x, constants)
    model = tw.Model(source, kind)
    # A last bit can move a value to the next level.
    np.testing.assert_allclose(model.run(x)["y"], judge(source).run(None, x)[0], atol=0.03)
    plan = model.explain()
    assert plan.peak_bytes - plan.weight_bytes < 2 * 64 * 64 * 96


@pytest.mark.parametrize("rows", [1, 11, 40])
@pytest.mark.parametrize(("block", "has_zeros"), [(32, False), (64, True)])
def test_accuracy_level_4_rounds_each_block_of_activations(rows, block, has_zeros):
    depth, columns = 192, 37
    x, codes = floats(rows, depth), integers(0, 16, columns, depth, dtype=U8)
    blocks = (columns, depth // block)
    zeros = integers(0, 16, *blocks).astype(F) if has_zeros else np.full(blocks, 8, F)
    constants = {
        "w": (codes[:, ::2] | codes[:, 1::2] << 4).reshape(*blocks, -1),
        "s": scales(*blocks),
    }
    constants |= {"z": zeros} if has_zeros else {}
    sizes = {"K": depth, "N": columns, "block_size": block, "accuracy_level": 4}
    only = node("MatMulNBits", ["x", *constants], ["y"], domain="com.microsoft", **sizes)
    model = tw.Model(build([only], {"x": x}, constants), "cpu")
    parts = x.reshape(rows, -1, block)
    if model.explain().dispatches[0].variant.startswith("int8"):
        steps = np.abs(parts).max(-1, keepdims=True) / F(127)
        parts = np.round(parts / steps) * steps
    weights = (codes - np.repeat(zeros, block, 1)) * np.repeat(constants["s"], block, 1)
    assert_close(model.run({"x": x})["y"], parts.reshape(x.shape) @ weights.T)
