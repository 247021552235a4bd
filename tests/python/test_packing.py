"""Packed codes and GGUF's block formats, against ONNX's evaluator."""

import numpy as np
import onnx
import pytest
from graphs import Case, assert_close, integers
from onnx.reference import ReferenceEvaluator

import tilewright as tw

# The elements and the bytes of a block.
FORMATS = {
    **{"q1_0": (128, 18), "q2_0": (64, 18), "q4_0": (32, 18), "q4_1": (32, 20), "q5_0": (32, 22)},
    **{"q5_1": (32, 24), "q8_0": (32, 34), "q8_1": (32, 36), "q2_k": (256, 84), "q3_k": (256, 110)},
    **{"q4_k": (256, 144), "q5_k": (256, 176), "q6_k": (256, 210), "q8_k": (256, 292)},
    **{"iq4_nl": (32, 18), "iq4_xs": (256, 136), "tq1_0": (256, 54), "tq2_0": (256, 66)},
    **{"mxfp4": (32, 17), "nvfp4": (64, 36)},
}


def check(case, device):
    with np.errstate(all="ignore"):
        (wanted,) = ReferenceEvaluator(onnx.load_from_string(case.source())).run(None, case.inputs)
    actual = tw.Model(case.source(), device).run(case.inputs)["y0"].numpy()
    if wanted.dtype.kind == "u":
        assert_close(actual, wanted)
    else:
        for ours, theirs in zip(actual, wanted, strict=True):
            if np.isfinite(theirs).all():  # Random bytes make some scales that are not.
                assert_close(ours, theirs, 1e-6, least=1e-30)
    return wanted


@pytest.mark.parametrize("name", FORMATS)
def test_block_format(name):
    elements, size = FORMATS[name]
    blocks = integers(0, 256, 40 * size, dtype=np.uint8)
    case = Case("DequantizePacked", blocks, opset=29, format=f"gguf:{name}", shape=[40, elements])
    assert np.isfinite(check(case, "cpu")).all(1).sum() > 30


def test_formats_with_a_codebook_are_refused_by_name():
    case = Case(
        "DequantizePacked", np.zeros(66, np.uint8), opset=29, format="gguf:iq2_xxs", shape=[256]
    )
    with pytest.raises(tw.Error, match="format=gguf:iq2_xxs is not supported"):
        tw.Model(case.source(), "cpu")


@pytest.mark.parametrize("word", [2, 12])
@pytest.mark.parametrize(
    "code",
    [
        {"bits": 1},
        {"bits": 7},
        {"bits": 8},
        {"radix": 256, "group_size": 4},
        {"radix": 3, "group_size": 39},
    ],
    ids=str,
)
def test_codes_pack_and_unpack(code, word):
    codes = integers(0, code.get("radix") or 2 ** code["bits"], 2, 85, 3, dtype=np.uint8)
    words = check(Case("Pack", codes, opset=29, axis=1, output_type=word, **code), "cpu")
    assert_close(check(Case("Unpack", words, np.int64(85), opset=29, axis=1, **code), "cpu"), codes)
