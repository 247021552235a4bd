"""Where ONNX leaves room, a model gives what its author saw in ONNX Runtime and PyTorch."""

import itertools

import numpy as np
import onnx
import pytest
import torch
from graphs import (
    Case,
    assert_close,
    assert_matches_onnx_runtime,
    build,
    check,
    each,
    floats,
    ints,
    judge,
    node,
)

import tilewright as tw

F, I32 = np.float32, np.int32
SQUARE = F([[[[1, 2], [3, 6]]]])
POOL = {"kernel_shape": [3, 3], "ceil_mode": 1}


def result(case, device):
    return tw.Model(case.source(), device).run(case.inputs)["y0"].numpy()


def causal(queries, new, past):
    cache = [None] * 3 + list(floats(2, 1, 2, past, 4)) if past else []
    return Case(
        "com.microsoft.MultiHeadAttention",
        *(floats(1, queries, 8), *floats(2, 1, new, 8), *cache),
        fed=5,
        outputs=3 if past else 1,
        num_heads=2,
        unidirectional=1,
    )


@each(
    [
        Case("AveragePool", SQUARE, strides=[3, 3], **POOL),
        Case("AveragePool", SQUARE, strides=[3, 3], count_include_pad=1, **POOL),
        Case("MaxPool", SQUARE, strides=[2, 2], outputs=2, **POOL),
        Case("LpPool", SQUARE, strides=[2, 2], **POOL),
        Case("MaxUnpool", F([[[[7]]]]), ints([[[3]]]), ints(1, 1, 3, 3), kernel_shape=[2, 2]),
        Case("ReduceSum", floats(2, 3), ints(1, 1), keepdims=0),
        Case("ReduceMean", floats(2, 3), ints(1, -1)),
        Case("Not", floats(5) > 0),
        Case("MelWeightMatrix", *ints(8, 64, 8000), *F([0, 4000])),
        Case("Squeeze", floats(1, 2), ints(0, 0)),
        Case("Concat", floats(1, 2), floats(0, 3), fed=2, axis=0),
        Case(
            "Resize",
            F([[[[0, 10, 20]]]]),
            None,
            F([1, 1, 1, 1.5]),
            mode="linear",
            coordinate_transformation_mode="align_corners",
        ),
        *itertools.starmap(causal, [(2, 1, 2), (3, 2, 0), (2, 5, 3), (2, 5, 0), (1, 3, 2)]),
    ]
)
def test_as_onnx_runtime(kind, case):
    check(kind, case.nodes, case.inputs, case.constants, open_axes=True, **case.options)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "uint32", "uint64", "int8", "int32"])
@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_integers_are_resized_as_floats_are_and_then_saturate(kind, dtype, mode):
    x = np.array([[[[0, 0, 41, 127, 127]]]])
    exact, case = (
        Case("Resize", x.astype(t), None, None, ints(1, 1, 1, 9), mode=mode) for t in (F, dtype)
    )
    limits = np.iinfo(dtype)
    wanted = judge(exact.source()).run(None, exact.inputs)[0].round().clip(limits.min, limits.max)
    assert_close(result(case, kind), wanted.astype(dtype))


@pytest.mark.parametrize("by_scale", [True, False])
def test_nearest_resize_takes_the_pixel_that_both_take(by_scale):
    agreed = 0
    for length, scale in itertools.product(range(2, 48), [0.6, 0.7, 0.9, 1.1, 1.2, 1.4, 2.2, 4.1]):
        x = np.arange(length, dtype=F).reshape(1, 1, -1)
        size = int(length * scale)
        given = [F([1, 1, scale])] if by_scale else [None, ints(1, 1, size)]
        case = Case(
            "Resize",
            x,
            None,
            *given,
            coordinate_transformation_mode="asymmetric",
            nearest_mode="floor",
        )
        wanted = judge(case.source()).run(None, case.inputs)[0]
        option = {"scale_factor": scale} if by_scale else {"size": size}
        if np.array_equal(torch.nn.functional.interpolate(torch.from_numpy(x), **option), wanted):
            agreed += 1
            assert_close(result(case, "cpu"), wanted, 0, f"{length} by {scale}")
    assert agreed > 250


@pytest.mark.parametrize(
    ("case", "wanted"),
    [
        (Case("Gemm", I32([[3]]), I32([[1]]), I32([1]), alpha=0.5, beta=0.5), 2),
        (Case("Gemm", I32([[-3]]), I32([[1]]), alpha=0.5), -1),
        (Case("Gemm", I32([[16777217, 0]]), I32([[1], [3]]), alpha=2.0), 33554434),
        (Case("Gemm", I32([[67108868]]), I32([[1]]), I32([1]), alpha=0.25, beta=3.0), 16777220),
        (Case("Gemm", ints([2**60 + 1]), ints([1]), ints(1), alpha=-2.0), -(2**61) - 1),
        (Case("com.microsoft.FusedMatMul", I32([[2, 4]]), I32([[1], [3]]), alpha=0.5), 7),
    ],
)
def test_a_scaled_product_of_integers_is_exact_until_it_is_truncated(kind, case, wanted):
    assert result(case, kind).tolist() == [[wanted]]


@pytest.mark.parametrize("opset", [17, 29])
def test_a_window_has_the_coefficients_of_its_opset(opset):
    case = Case("HammingWindow", np.int64(8), opset=opset)
    level = 0.54 if opset == 29 else 25 / 46
    assert_close(result(case, "cpu"), F(level - (1 - level) * np.cos(np.arange(8) * np.pi / 4)))


def test_an_opset_that_is_not_known_is_refused():
    case = Case("Relu", floats(2), opset=onnx.defs.onnx_opset_version() + 1)
    with pytest.raises(tw.Error, match=r'Relu "y0": opset \d+ is not known'):
        tw.Model(case.source())


def test_the_overhang_of_ceil_mode_is_no_padding(kind):
    """One node test counts it, against both ONNX Runtime and PyTorch."""
    x = floats(1, 1, 6, 6, 6)
    options = {"kernel_shape": [3] * 3, "strides": [2] * 3, "ceil_mode": 1, "count_include_pad": 1}
    pooled = torch.nn.functional.avg_pool3d(torch.from_numpy(x), 3, 2, ceil_mode=True)
    assert_close(result(Case("AveragePool", x, **options), kind), pooled)
    Case("AveragePool", x, dilations=[2] * 3, **options).check(kind)


def test_nodes_may_be_in_any_order_and_define_a_constant_twice(kind):
    ones = onnx.numpy_helper.from_array(F([1, 1]))
    nodes = [node("Add", ["r", "c"], ["y"]), node("Relu", ["x"], ["r"])]
    check(kind, nodes + 2 * [node("Constant", [], ["c"], value=ones)], {"x": F([-1, 2])})
    with pytest.raises(tw.Error, match="nothing before it defines"):
        tw.Model(build([node("Neg", ["y"], ["r"]), node("Neg", ["r"], ["y"])], {}))


def test_an_input_with_an_initializer_may_be_fed_or_not(kind):
    x, b = F([1, 2]), F([100, 200])
    source = build([node("Add", ["x", "b"], ["y"])], {"x": x, "b": b}, {"b": F([10, 20])})
    model = tw.Model(source, kind)
    assert [value.name for value in model.inputs] == ["x"]
    for feed in [{"x": x}, {"x": x, "b": b}, {"x": x, "b": -b}, {"x": x}]:
        assert_matches_onnx_runtime(source, feed, model, 0)
    with pytest.raises(tw.Error, match=r'input "b" is float32 \[3\]'):
        model.run({"x": x, "b": floats(3)})
    with pytest.raises(tw.Error, match='input "x" is missing'):
        model.run({"b": b})


def test_a_scalar_may_be_fed_as_a_list_of_one(kind):
    source = build([node("Neg", ["x"], ["y"])], {"x": np.int64(0)})
    assert_matches_onnx_runtime(source, {"x": ints(5)}, tw.Model(source, kind))


def test_an_output_with_no_type_is_given_its_own(kind):
    proto = onnx.load_from_string(build([node("Less", ["x", "x"], ["y"])], {"x": floats(2)}))
    proto.graph.output[0].ClearField("type")
    model = tw.Model(proto.SerializeToString(), kind)
    assert model.outputs[0].dtype == bool
    assert_close(model.run({"x": floats(2)})["y"], np.zeros(2, bool))
