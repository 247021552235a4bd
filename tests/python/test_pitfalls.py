"""Faults that other libraries have had, each with its right answer.

Those of grids, bindings, replay and external data are in api/limits_test.cpp, test_large_models.py
and test_loading.py.
"""

import ml_dtypes
import numpy as np
import pytest
from graphs import Case, assert_close, build, check, floats, ints, node

import tilewright as tw

F, H, U8 = np.float32, np.float16, np.uint8
NAN, INF = np.nan, np.inf
ONES = np.ones((2, 3), F)
BIT_REVERSALS = F([int(f"{i:08b}"[::-1], 2) for i in range(256)])
PARTS = [np.full((2, 1), i, F) for i in range(32)]
NEAREST = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}

KNOWN = {
    "f16 with no feature": (Case("Add", H([1.5]), H([2.25]), fed=2), H([3.75])),
    "tanh": (Case("Tanh", F([44, 45, 1000, -1000])), F([1, 1, 1, -1])),
    "gelu": (Case("Gelu", F([-13.24, 20.625]), approximate="tanh"), F([0, 20.625])),
    "pow": (Case("Pow", F([-2000, 7, 0, -2]), F([2, 2, 0, 3]), fed=2), F([4e6, 49, 1, -8])),
    "sin": (Case("Sin", F([10000])), F([-0.30561439])),
    "softmax": (Case("Softmax", F([[-1000, -1000], [0, -INF]])), F([[0.5, 0.5], [1, 0]])),
    "softmax of one": (Case("Softmax", F([[INF], [NAN], [-INF], [3]])), F([[NAN]] * 3 + [[1]])),
    "largest sinh": (Case("Sinh", F([-89, 89.5])), F([-2.2448064e38, INF])),
    "max of NaN": (Case("ReduceMax", F([1, NAN, 2])), F([NAN])),
    "NaN": (Case("IsNaN", F([NAN, INF, 1])), np.array([True, False, False])),
    "equal int64": (Case("Equal", ints(2**32), ints(0), fed=2), np.array([False])),
    "int64": (Case("Sub", ints(4294967301), ints(1), fed=2), ints(4294967300)),
    "zero point": (
        Case("DequantizeLinear", U8([0, 1, 127, 128, 129, 255, 10, 200]), F(0.5), U8(128)),
        F([-64, -63.5, -0.5, 0, 0.5, 63.5, -59, 36]),
    ),
    "nearest": (Case("Resize", F([0, 1, 2, 3]), None, F([7]), **NEAREST), F(np.arange(28) // 7)),
    "empty sum": (Case("Add", floats(2, 0), floats(2, 1), fed=2), floats(2, 0)),
    "empty product": (Case("MatMul", floats(2, 0), floats(0, 3), fed=2), 0 * ONES),
    "empty cache": (Case("Concat", floats(2, 0), ONES, fed=2, axis=1), ONES),
    "rank 8": (
        Case("Transpose", np.arange(256, dtype=F).reshape([2] * 8)),
        BIT_REVERSALS.reshape([2] * 8),
    ),
    "inverse permutation": (
        Case("Transpose", np.arange(24, dtype=F).reshape(1, 2, 3, 4), perm=[0, 2, 3, 1]),
        F([[i, i + 12] for i in range(12)]).reshape(1, 3, 4, 2),
    ),
    "wide condition": (
        Case("Where", np.ones((2, 5), bool), F([7]), np.zeros((2, 5), F), fed=3),
        np.full((2, 5), 7, F),
    ),
    "unit axes": (Case("Add", ONES[None, None], ONES, fed=2), 2 * ONES[None, None]),
    "ceil mode": (
        Case("MaxPool", F([[[1, 2, 3, 4, 5]]]), kernel_shape=[2], strides=[2], ceil_mode=1),
        F([[[2, 4, 5]]]),
    ),
    "32 inputs": (Case("Concat", *PARTS, fed=32, axis=1), F([range(32)] * 2)),
    "9 terms": (Case("Sum", *PARTS[:9], fed=9), F([[36], [36]])),
}


@pytest.mark.parametrize("name", KNOWN)
def test_a_known_answer(device, name):
    case, wanted = KNOWN[name]
    actual = tw.Model(case.source(), device).run(case.inputs)["y0"].numpy()
    assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape)
    np.testing.assert_allclose(actual, wanted, 1e-5 if wanted.dtype == F else 0, 1e-30)


BIG, LOW = H([60000]), H([[[-(2**15)]]])
# In each, f16 does not hold an attribute, or a value on the way to the result.
COMPOSITES = {
    "Pow": ([H([1.7646484375]), H(3)], {}, [1.7646484375**3]),
    "Sum": ([BIG, BIG, -BIG.repeat(2)], {}, [60000, 60000]),
    "SwiGLU": ([H([-20]), H([10000])], {"opset": 28}, [-200000 / (1 + np.exp(20))]),
    "DynamicQuantizeLinear": ([H([-20000, 0, 60000])], {"outputs": 3}, [0, 64, 255]),
    "com.microsoft.BiasAdd": ([H([[[60000]]]), BIG, H([[[-60000]]])], {}, [60000]),
    "com.microsoft.BiasGelu": ([H([-3]), H([2**-10])], {}, [-0.00406138]),
    "com.microsoft.BiasSplitGelu": ([H([[[60000, 0]]]), H([60000, 0.5])], {}, [41487.7]),
    "com.microsoft.FusedMatMul": ([H([[0.5]]), H([[0.25]])], {"alpha": 2.0**17}, [2**14]),
    "com.microsoft.FusedGemm": (
        [LOW[0], H([[1]])],
        {"activation": "LeakyRelu", "activation_alpha": 2.0**-26},
        [-(2**-11)],
    ),
    "com.microsoft.FusedConv": (
        [LOW, H([[[1]]])],
        {"activation": "LeakyRelu", "activation_params": [2.0**-26]},
        [-(2**-11)],
    ),
}


@pytest.mark.parametrize("op", COMPOSITES)
@pytest.mark.parametrize("fed", [0, 1, 3])
def test_an_operator_of_several_steps_rounds_to_f16_once(device, op, fed):
    arguments, options, wanted = COMPOSITES[op]
    case = Case(op, *arguments, fed=fed, **options)
    actual = tw.Model(case.source(), device).run(case.inputs)["y0"].numpy()
    np.testing.assert_array_equal(actual.ravel(), H(wanted))


JUDGED = {
    "32 outputs": Case("Split", floats(3, 64), outputs=32, axis=1, num_outputs=32),
    "2-D batch norm": Case("BatchNormalization", floats(4, 3), *floats(3, 3), F([1, 2, 3])),
    "1-D pool": Case("AveragePool", floats(2, 3, 9), kernel_shape=[3], pads=[1, 1]),
    "5 and 7 channels": Case("ConvTranspose", floats(1, 5, 4, 4), floats(5, 7, 3, 3)),
    "33 keys of 40": Case("Attention", floats(1, 2, 5, 40), *floats(2, 1, 2, 33, 40), opset=23),
    "odd depth": Case("MatMul", floats(25, 2049), floats(2049, 32), fed=2),
}


@pytest.mark.parametrize("name", JUDGED)
def test_as_onnx_runtime(device, name):
    JUDGED[name].check(device)


def test_a_value_less_itself_and_over_itself_may_be_nan(device):
    x = {"x": F([INF, NAN, 0, 3])}
    nodes = [node("Sub", ["x", "x"], ["y"]), node("Div", ["x", "x"], ["z"])]
    y, z = tw.Model(build(nodes, x, outputs=["y", "z"]), device).run(x).values()
    np.testing.assert_array_equal([y, z], [[NAN, NAN, 0, 0], [NAN, NAN, NAN, 1]])


@pytest.mark.parametrize(("shape", "axes"), [((16000, 2), 0), ((16384, 8, 2), (0, 2))])
def test_a_sum_of_equal_terms_in_short_rows_does_not_drift(device, shape, axes):
    x = np.full(shape, 0.1, F)
    total = tw.sum(tw.asarray(x, device), axes).numpy()
    np.testing.assert_allclose(total, x.sum(axes, np.float64), rtol=2e-5)


def test_one_buffer_bound_twice(device):
    nodes = [node("Concat", ["x", "x"], ["y"], axis=0), node("Mul", ["x", "x"], ["z"])]
    check(device, nodes, {"x": floats(3, 5)}, outputs=["y", "z"])


@pytest.mark.parametrize(("dtype", "shape"), [(bool, (5, 5)), (U8, (3, 7)), (H, (3, 3))])
def test_an_odd_number_of_bytes_spares_its_neighbours(device, dtype, shape):
    x = (np.arange(np.prod(shape)) % 3).astype(dtype).reshape(shape)
    whole = tw.asarray(np.ones(x.size + 8, dtype), device)
    tw.transpose(tw.asarray(x, device), out=whole.strided(x.T.shape, (shape[0], 1), x.itemsize))
    assert np.array_equal(whole, [1, *x.T.flat, *[1] * 7])


def test_each_activation_after_one_convolution_has_its_own_kernel(device):
    inputs, weights = {"x": floats(1, 3, 6, 6)}, {"w": floats(4, 3, 3, 3)}
    for op in ("Relu", "Sigmoid"):
        check(device, [node("Conv", ["x", "w"], ["c"]), node(op, ["c"], ["y"])], inputs, weights)


@pytest.mark.parametrize("bounds", [(0, 6), (0, INF), (-INF, 1), (2, -1), (NAN, 1), (0, NAN)])
@pytest.mark.parametrize(("columns", "bias"), [(3, (3,)), (37, (37,)), (37, (6, 1))])
def test_a_clamped_sum_keeps_nan(device, bounds, columns, bias):
    x = {"x": floats(6, columns) * 5, "b": floats(*bias)}
    x["x"][:3, 0] = x["x"][3:, -1] = NAN, INF, -INF
    least, most = F(bounds)
    nodes = [
        node("Add", ["x", "b"], ["sum"]),
        node("Max", ["sum", "least"], ["raised"]),
        node("Min", ["raised", "most"], ["y"]),
    ]
    y = tw.Model(build(nodes, x, {"least": least, "most": most}), device).run(x)["y"]
    np.testing.assert_array_equal(y, np.minimum(np.maximum(x["x"] + x["b"], least), most))


SPREAD = [
    node("ReduceMean", ["squares", "last"], ["variance"]),
    node("Add", ["variance", "epsilon"], ["padded"]),
    node("Sqrt", ["padded"], ["spread"]),
]
CENTRED = [node("ReduceMean", ["x", "last"], ["mean"]), node("Sub", ["x", "mean"], ["d"])]
DIVIDED = [*SPREAD, node("Div", ["d", "spread"], ["y"])]
NORMS = {
    "one node": [node("LayerNormalization", ["x", "ones"], ["y"])],
    "Pow": [*CENTRED, node("Pow", ["d", "two"], ["squares"]), *DIVIDED],
    "Pow by f32": [*CENTRED, node("Pow", ["d", "wide two"], ["squares"]), *DIVIDED],
    "Mul": [*CENTRED, node("Mul", ["d", "d"], ["squares"]), *DIVIDED],
    "sum": [
        *CENTRED,
        node("ReduceSumSquare", ["d", "last"], ["total"]),
        node("Div", ["total", "count"], ["variance"]),
        *DIVIDED[1:],
    ],
}


@pytest.mark.parametrize("name", NORMS)
@pytest.mark.parametrize("outputs", [["y"], ["y", "spread"]])
def test_a_norm_of_f16_does_not_overflow_inside(device, name, outputs):
    # The first row's square overflows f16, and the second's variance does too.
    x = np.zeros((2, 768), H)
    x[:, 0] = 795, 30000
    constants = {"last": ints(-1), "epsilon": H(1e-5), "two": H(2), "wide two": F(2)}
    constants |= {"ones": np.ones(768, H), "count": H(768)}
    source = build(NORMS[name], {"x": x}, constants, outputs[: len(NORMS[name])])
    y = tw.Model(source, device).run({"x": x})["y"].numpy()
    np.testing.assert_allclose(y, [[27.69] + [-0.0361] * 767] * 2, 2e-3)


@pytest.mark.parametrize("dtype", [H, ml_dtypes.bfloat16])
def test_a_cast_that_is_asked_for_rounds_when_fused(device, dtype):
    x = floats(50) * 40000
    nodes = [node("CastLike", ["x", "like"], ["narrow"]), node("Cast", ["narrow"], ["y"], to=1)]
    y = tw.Model(build(nodes, {"x": x}, {"like": dtype(0)}), device).run({"x": x})["y"]
    with np.errstate(over="ignore"):
        assert_close(y, x.astype(dtype).astype(F), 0)


def test_a_transpose_past_32_bits_of_index():
    side = 46341
    pattern = (np.arange(3 * side) % 251).astype(U8)
    x = np.lib.stride_tricks.as_strided(pattern, (side, side), (2, 1)).copy()
    y = tw.transpose(x).numpy()
    for row in (0, 1, side // 2, side - 2, side - 1):
        assert np.array_equal(y[row], x[:, row])
        assert np.array_equal(y[:, row], x[row])
