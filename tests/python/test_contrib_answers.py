"""Small cases of the operators that exporters write, with the values that ONNX Runtime gave."""

import numpy as np
import pytest
from graphs import Case

import tilewright as tw

F, U8, I8, I32 = np.float32, np.uint8, np.int8, np.int32
HEAD = {"num_heads": 1, "kv_num_heads": 1, "outputs": 3, "fed": 7}
FIRST, SECOND, RESULT = (F(0.5), U8(10)), (F(0.25), U8(0)), (F(0.5), U8(5))
OPERANDS = U8([10, 20, 250]), *FIRST, U8([4, 8, 100]), *SECOND, *RESULT
SOFTMAX = Case("ms.QLinearSoftmax", U8([[0, 10, 20]]), F(0.1), U8(0), F(1 / 256), U8(0), axis=-1)
SOFTMAX.nodes[0].attribute.add(name="opset", i=13, type=2)  # Case has an option of this name.


def rows(*values):
    """A sequence for one head of 16, with one value in each row."""
    return F(values).repeat(16).reshape(1, len(values), 16)


def cache(*values):
    return rows(*values)[None]


def column(*values):
    return F(values).reshape(1, -1, 1)


KNOWN = {
    "attention in a buffer": (
        Case(
            "ms.MultiHeadAttention",
            *F([[[[1, 0]]], [[[0, 1]]], [[[10, 20]]]]),
            *[None] * 3,
            *F([[[[[1, 0], [0, 0], [0, 0]]]], [[[[2, 4], [0, 0], [0, 0]]]]]),
            I32([1]),
            np.zeros((1, 1, 3), I32),
            fed=7,
            outputs=3,
            num_heads=1,
        ),
        [[4.6419, 9.2838], [1, 0, 0, 1, 0, 0], [2, 4, 10, 20, 0, 0]],
    ),
    "norms of Q and K": (
        Case(
            "ms.GroupQueryAttention",
            *(rows(2, 2), rows(3, -5), rows(0, 10), None, None, I32([1]), I32(2)),
            *[None] * 7,
            *np.full((2, 16), 0.25, F),
            scale=1.0,
            **HEAD | {"fed": 5},
        ),
        [rows(0, 1.192), rows(0.25, -0.25)],
    ),
    "a sliding cache": (
        Case(
            "ms.GroupQueryAttention",
            *(rows(0), rows(0), rows(60), cache(0, 0), cache(10, 20), I32([4]), I32(5)),
            local_window_size=2,
            sliding_window_cache=1,
            **HEAD,
        ),
        [rows(40), rows(0, 0), rows(20, 60)],
    ),
    "a borrowed cache": (
        Case(
            "ms.GroupQueryAttention",
            *(rows(0), rows(), rows(), cache(0, 0), cache(10, 20), I32([1]), I32(2)),
            **HEAD,
        ),
        [rows(15), rows(0, 0), rows(10, 20)],
    ),
    "a convolution with state": (
        Case(
            "ms.CausalConvWithState",
            *(F([[[3, 4]]]), F([[[1, 10, 100]]]), F([0.5]), F([[[1, 2]]])),
            outputs=2,
        ),
        [[321.5, 432.5], [3, 4]],
    ),
    "linear attention": (
        Case(
            "ms.LinearAttention",
            *(
                column(1, 2),
                column(1, 1),
                column(4, 8),
                F([[[[2]]]]),
                column(0, 0),
                column(0.5, 0.5),
            ),
            fed=6,
            outputs=2,
            q_num_heads=1,
            kv_num_heads=1,
        ),
        [[3, 11], [5.5]],
    ),
    "a sum": (Case("ms.QLinearAdd", *OPERANDS), [[7, 19, 255]]),
    "a product": (Case("ms.QLinearMul", *OPERANDS), [[5, 25, 255]]),
    "a concatenation": (
        Case("ms.QLinearConcat", *RESULT, U8([10, 20]), *FIRST, U8([4, 8]), *SECOND, fed=3, axis=0),
        [[5, 15, 7, 9]],
    ),
    "a pool": (
        Case("ms.QLinearGlobalAveragePool", U8([[[[10, 20], [30, 60]]]]), *FIRST, F(0.25), U8(3)),
        [[43]],
    ),
    "a sigmoid": (
        Case("ms.QLinearSigmoid", U8([0, 128, 138, 255]), F(0.1), U8(128), F(1 / 256), U8(0)),
        [[0, 128, 187, 255]],
    ),
    "a softmax": (SOFTMAX, [[23, 63, 170]]),
    "a GEMM": (
        Case(
            "ms.QGemm",
            *(U8([[12, 14]]), *FIRST, I8([[1, 2], [3, -4]]), F(0.25), I8(0), I32([6, 2])),
            *(F(0.125), U8(100)),
            transB=1,
        ),
        [[116, 92]],
    ),
    "quantised attention": (
        Case(
            "ms.QAttention",
            *(U8([[[130, 128], [128, 132]]]), I8([[1, 0, 1, 0, 2, 0], [0, 1, 0, 1, 0, 2]])),
            *(np.zeros(6, F), F(0.5), F(1), None, U8(128), I8(0)),
            num_heads=1,
        ),
        [[1.3395, 1.3210, 0.1116, 3.7768]],
    ),
    "an image's scale": (
        Case("ImageScaler", F([[[[1, 2]], [[3, 4]]]]), opset=8, scale=0.5, bias=[10.0, 20.0]),
        [[10.5, 11, 21.5, 22]],
    ),
}


@pytest.mark.parametrize("name", KNOWN)
def test_a_known_answer(kind, name):
    case, wanted = KNOWN[name]
    outputs = tw.Model(case.source(), kind).run(case.inputs)
    for i, values in enumerate(wanted):
        np.testing.assert_allclose(outputs[f"y{i}"].numpy().ravel(), np.ravel(values), atol=1e-4)
