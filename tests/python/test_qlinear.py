"""The operators on 8-bit tensors, against ONNX Runtime."""

import numpy as np
from graphs import Case, assert_close, each, floats, integers, judge

import tilewright as tw

F, I32, I8, U8 = np.float32, np.int32, np.int8, np.uint8


def tensor(*shape, dtype=U8, scale=0.043):
    """The values, their scale and their zero point."""
    return (
        integers(0, 256, *shape, dtype=U8).view(dtype),
        F(scale),
        dtype(70 if dtype == U8 else -9),
    )


def result(dtype=U8, scale=0.071):
    return F(scale), dtype(100 if dtype == U8 else 3)


def convolution(op, x, weights, scale=9.3, **attributes):
    bias = integers(-999, 999, weights[0], dtype=I32)
    filters = tensor(*weights, dtype=I8)[0], np.abs(floats(weights[0])), np.zeros(weights[0], I8)
    return Case(
        op, *tensor(*x), filters[0] // 2, *filters[1:], *result(scale=scale), bias, **attributes
    )


# These weights keep ONNX Runtime's sums of pairs, which saturate on AVX2, within 16 bits.
MATRIX = tensor(24, 20, dtype=I8)[0] // 2
PROJECTIONS = tensor(16, 48, dtype=I8)[0] // 2
TABLES = [tensor(*shape) for shape in [(9, 16), (6, 16), (2, 16), (16,), (16,)]]
SOFTMAX = Case("ms.QLinearSoftmax", *tensor(2, 3, 5), F(1 / 256), U8(0), axis=1, opset=13)
# ONNX Runtime's attribute has the name of one of Case's own options.
SOFTMAX.nodes[0].attribute.add(name="opset", i=13, type=2)
PRODUCTS = [
    Case(
        "ms.QGemm",
        *tensor(5, 20),
        MATRIX,
        np.abs(floats(24)),
        np.zeros(24, I8),
        integers(-99, 99, 24, dtype=I32),
        *result(scale=3.1),
        transB=1,
        alpha=0.5,
    ),
    Case(
        "ms.QAttention",
        tensor(2, 5, 16)[0],
        PROJECTIONS,
        floats(48),
        F(0.01),
        F(0.01),
        I32([5, 3]),
        U8(120),
        I8(1),
        num_heads=2,
    ),
    convolution("ms.QLinearConv", (2, 7, 6, 5), (8, 5, 3, 3), channels_last=1, pads=[1, 0, 2, 1]),
    convolution("QLinearConv", (1, 40, 6, 6), (19, 40, 3, 3), 29.3, pads=[1] * 4, strides=[2, 1]),
]
CASES = [
    SOFTMAX,
    *PRODUCTS,
    Case("ms.QLinearAdd", *tensor(2, 3, 7), *tensor(3, 1, scale=0.02), *result(), fed=4),
    Case("ms.QLinearMul", *tensor(5, 7, dtype=I8), *tensor(5, 7, dtype=I8), *result(I8, 0.3)),
    Case("ms.QLinearConcat", *result(), *tensor(2, 3), *tensor(2, 5, scale=0.11), fed=3, axis=-1),
    Case("ms.QLinearGlobalAveragePool", *tensor(2, 3, 5, 7), *result()),
    Case(
        "ms.QLinearGlobalAveragePool", *tensor(2, 5, 7, 3, dtype=I8), *result(I8), channels_last=1
    ),
    Case(
        "ms.QLinearAveragePool",
        *tensor(1, 3, 7, 8),
        *result(),
        kernel_shape=[3, 3],
        pads=[1] * 4,
        strides=[2, 2],
    ),
    Case(
        "ms.QLinearAveragePool",
        *tensor(1, 7, 8, 3),
        *result(),
        kernel_shape=[2, 3],
        pads=[1] * 4,
        channels_last=1,
        count_include_pad=1,
    ),
    Case("ms.QLinearLeakyRelu", *tensor(40, dtype=I8), *result(I8), alpha=0.3),
    Case("ms.QLinearSigmoid", *tensor(40), F(1 / 256), U8(0)),
    Case("ms.QLinearWhere", floats(3, 1) > 0, *tensor(3, 4), *tensor(4, scale=0.02), *result()),
    Case("ms.QGemm", *tensor(24, 3), MATRIX, F(0.1), I8(2), transA=1),
    Case(
        "ms.QAttention",
        tensor(1, 2, 16)[0],
        PROJECTIONS,
        floats(48),
        F(0.01),
        np.abs(floats(48)) / 99,
        None,
        None,
        None,
        floats(2, 1, 2, 3, 8),
        outputs=2,
        num_heads=2,
        unidirectional=1,
    ),
    Case(
        "ms.QEmbedLayerNormalization",
        integers(0, 9, 2, 5, dtype=I32),
        integers(0, 2, 2, 5, dtype=I32),
        *[t[0] for t in TABLES],
        I32([[1] * 5, [1, 1, 0, 0, 0]]),
        *[t[1] for t in TABLES],
        *[t[2] for t in TABLES],
        outputs=2,
    ),
    convolution("QLinearConv", (1, 8, 9), (8, 1, 3), group=8, dilations=[2], pads=[2, 1]),
    convolution("QLinearConv", (1, 64, 4, 4), (4, 32, 3, 3), 29.3, group=2),
]


@each(CASES)
def test_operator(kind, case):
    """A last bit of a float may move a rounded integer by one, but seldom."""
    results = tw.Model(case.source(), kind).run(case.inputs).values()
    for actual, wanted in zip(results, judge(case.source()).run(None, case.inputs), strict=True):
        if wanted.itemsize > 1:
            assert_close(actual, wanted)
            continue
        assert (actual.numpy().dtype, actual.numpy().shape) == (wanted.dtype, wanted.shape)
        errors = np.abs(actual.numpy().astype(int) - wanted)
        assert errors.max() <= 1
        assert errors.mean() < 0.05
        assert len(np.unique(wanted)) > 2


def test_a_zero_point_that_is_left_out_is_zero(kind):
    """ONNX Runtime needs them written out."""
    a, b = tensor(9)[:2], tensor(9)[:2]
    short, full = (Case("ms.QLinearAdd", *a, z, *b, z, F(0.091), z) for z in (None, U8(0)))
    actual = tw.Model(short.source(), kind).run(short.inputs)["y0"]
    assert_close(actual, judge(full.source()).run(None, full.inputs)[0])


@each(PRODUCTS)
def test_products_take_the_integer_gemm(case):
    plan = tw.Model(case.source(), "cpu").explain()
    assert [d.primitive for d in plan.dispatches].count("integer") == 1


@each([Case("ImageScaler", floats(2, 3, 4, 5), opset=8, scale=0.5, bias=[10.0, 20.0, 30.0])])
def test_image_scaler(kind, case):
    case.check(kind)
