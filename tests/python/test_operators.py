"""Each ONNX operator, and the fusions between them, against ONNX Runtime."""

import numpy as np
import pytest
from graphs import build, check, floats, ints, node

import tilewright as tw

X = floats(2, 3, 4, 5)
IMAGE = floats(2, 8, 11, 12)

# The operator, its first input, its other inputs, and its attributes.
SINGLE = [
    *(
        (op, X, [], {})
        for op in ["Abs", "Erf", "Exp", "Neg", "Relu", "Sigmoid", "Tanh", "Identity"]
    ),
    *((op, np.abs(X), [], {}) for op in ["Sqrt", "Log"]),
    *((op, X, [floats(3, 1, 5)], {}) for op in ["Add", "Sub", "Mul", "Div", "Max", "Min", "Sum"]),
    ("Pow", X, [np.float32(3)], {}),
    ("Pow", X, [ints(0, 1, 2, 3, 4)], {}),
    ("Clip", X, [np.float32(-0.5), np.float32(0.25)], {}),
    ("Reshape", X, [ints(0, -1, 10)], {}),
    ("Flatten", X, [], {"axis": 2}),
    ("Unsqueeze", X, [ints(0, -1)], {}),
    ("Squeeze", floats(1, 3, 1), [], {}),
    ("Transpose", X, [], {"perm": [0, 2, 3, 1]}),
    ("Expand", floats(3, 1), [ints(2, 1, 6)], {}),
    ("Slice", X, [ints(-1, 1), ints(-99, 99), ints(3, 1), ints(-2, 1)], {}),
    ("Concat", X, [floats(2, 0, 4, 5), floats(2, 2, 4, 5)], {"axis": 1}),
    ("Concat", X, [X] * 31, {"axis": -1}),
    ("Gather", X, [np.array([[3, -1], [0, 1]])], {"axis": 2}),
    ("Gather", X, [np.int64(-2)], {"axis": 1}),
    *(
        (op, X, [ints(1, 3)], {"keepdims": 0})
        for op in ["ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin"]
    ),
    ("Softmax", X, [], {"axis": 1}),
    ("LayerNormalization", X, [floats(4, 5), floats(4, 5)], {"axis": -2}),
    ("BatchNormalization", X, [floats(3), floats(3), floats(3), floats(3) ** 2], {}),
    ("GlobalAveragePool", IMAGE, [], {}),
    ("GlobalMaxPool", IMAGE, [], {}),
    ("MatMul", X, [floats(5)], {}),
    ("MatMul", floats(4), [X], {}),
    (
        "Gemm",
        floats(70, 50),
        [floats(60, 70), floats(60)],
        {"transA": 1, "transB": 1, "alpha": 0.5, "beta": 2.0},
    ),
    (
        "Conv",
        IMAGE,
        [floats(6, 4, 3, 2), floats(6)],
        {"group": 2, "strides": [2, 1], "auto_pad": "SAME_LOWER"},
    ),
    ("Conv", floats(2, 3, 20), [floats(4, 3, 5)], {"dilations": [2], "pads": [1, 3]}),
    ("Conv", floats(1, 2, 5, 6, 7), [floats(3, 2, 2, 3, 2)], {"pads": [1, 0, 1, 0, 1, 1]}),
    ("MaxPool", IMAGE, [], {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]}),
    ("MaxPool", floats(1, 1, 5), [], {"kernel_shape": [2], "strides": [2], "ceil_mode": 1}),
    ("AveragePool", IMAGE, [], {"kernel_shape": [3, 2], "pads": [1, 1, 0, 1]}),
    (
        "AveragePool",
        IMAGE,
        [],
        {"kernel_shape": [7, 5], "pads": [2, 1, 2, 1], "count_include_pad": 1},
    ),
]


@pytest.mark.parametrize(
    ("op", "x", "others", "attributes"), SINGLE, ids=[row[0] for row in SINGLE]
)
def test_operator(device, op, x, others, attributes):
    constants = {f"c{i}": value for i, value in enumerate(others)}
    check(device, [node(op, ["x", *constants], ["y"], **attributes)], {"x": x}, constants)


@pytest.mark.parametrize("op", ["Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal"])
def test_comparisons_and_logic(device, op):
    a = np.array([[np.nan], [1], [2], [-np.inf]], np.float32)
    nodes = [
        node(op, ["a", "b"], ["p"]),
        node(op, ["i", "j"], ["q"]),
        node("Not", ["p"], ["n"]),
        node("And", ["n", "q"], ["r"]),
        node("Or", ["p", "r"], ["s"]),
        node("Xor", ["s", "q"], ["t"]),
        node("Where", ["t", "x", "z"], ["y"]),
    ]
    inputs = {
        "a": a,
        "b": a.T.copy(),
        "i": ints(2**32, 0, -1, 5),
        "j": ints(0, 0, 2**40, 5),
        "x": floats(4, 4),
    }
    check(device, nodes, inputs, {"z": np.float32(7)})


def test_integer_division(device):
    inputs = {"a": ints(2**62 + 3, -(2**40), 7, -7), "b": ints(2**33 + 1, 3, -2, 2)}
    model = tw.Model(build([node("Div", ["a", "b"], ["y"])], inputs), device)
    assert model.run(inputs)["y"].numpy().tolist() == [
        (2**62 + 3) // (2**33 + 1),
        -(2**40 // 3),
        -3,
        -3,
    ]


def test_split_gelu_and_fill(device):
    nodes = [
        node("Split", ["x"], ["a", "b", "c"], axis=3, num_outputs=3),
        node("Gelu", ["a"], ["y"]),
        node("Gelu", ["b"], ["z"], approximate="tanh"),
        node("Shape", ["c"], ["s"], start=1),
        node("ConstantOfShape", ["s"], ["w"]),
    ]
    check(device, nodes, {"x": X * 8}, outputs=["y", "z", "c", "w"], opset=20)


def test_a_product_takes_its_bias_and_activation_into_one_kernel(device):
    nodes = [
        node("MatMul", ["x", "w"], ["p"]),
        node("Add", ["p", "b"], ["q"]),
        node("Relu", ["q"], ["y"]),
    ]
    model = check(device, nodes, {"x": floats(90, 24)}, {"w": floats(24, 80), "b": floats(80)})
    (dispatch,) = model.explain().dispatches
    assert dispatch.nodes == ['MatMul "p"', 'Add "q"', 'Relu "y"']


def test_a_pointwise_convolution_is_a_matmul(device):
    model = check(
        device, [node("Conv", ["x", "w"], ["y"])], {"x": IMAGE}, {"w": floats(4, 8, 1, 1)}
    )
    assert [dispatch.primitive for dispatch in model.explain().dispatches] == ["matmul"]


def test_an_expression_of_more_inputs_than_bindings(device):
    inputs = {f"x{i}": floats(5, 7) for i in range(9)}
    model = check(
        device, [node("Sum", list(inputs), ["s"]), node("Mul", ["s", "s"], ["y"])], inputs
    )
    assert len(model.explain().dispatches) == 2


def test_shape_arithmetic_stays_on_the_host(device):
    nodes = [
        node("Shape", ["x"], ["s"]),
        node("Gather", ["s", "first"], ["n"]),
        node("Concat", ["rest", "n"], ["t"], axis=0),
        node("Reshape", ["x", "t"], ["r"]),
        node("Neg", ["r"], ["y"]),
    ]
    model = check(device, nodes, {"x": X}, {"first": ints(0), "rest": ints(-1)}, open_axes=True)
    assert len(model.explain({"x": [6, 1, 2, 2]}).dispatches) == 1
    assert model.run({"x": floats(6, 1, 2, 2)})["y"].shape == (4, 6)
