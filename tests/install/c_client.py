"""The models of `c_client.c`, which runs on each system."""

import re
from pathlib import Path

import onnx
from building import ROOT
from graphs import endless_model

SOURCE = Path(__file__).with_name("c_client.c")
STRICT = "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"
FUNCTIONS = set(
    re.findall(r"TW_API .*?(tw_\w+)\(", (ROOT / "include/tilewright/c_api.h").read_text())
)
# No code page has all of these.
NAME = "modèle-模型-🧩"


def affine_model():
    return onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 18], metadata_props: ["author": "nobody"]>
    g (float[rows, 2] x, float[2] bias) => (float[rows, 2] y, int64[rows] best)
    <float[2, 2] w = {1, 2, 3, 4}, float[2] bias = {10, 20}> {
        product = MatMul(x, w) y = Add(product, bias)
        best = ArgMax<axis = 1, keepdims = 0>(x) }""")


def write_models():
    """Gives the names that the program expects, in the current folder."""
    onnx.save(affine_model(), f"{NAME}.onnx")
    Path("endless.onnx").write_bytes(endless_model())
