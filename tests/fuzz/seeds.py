"""Writes the inputs that each fuzzer starts from, into folders under the one given."""

import io
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

sys.path.append(str(Path(__file__).parents[1] / "python"))

import conformance
import graphs
import test_microsoft_operators
import test_standard_operators
from differential.cases import sketch
from differential.draws import Draws

LARGEST = 6000


def with_constant_integers(case):
    """A node test whose shapes and axes are in the file, where the fuzzer can change them."""
    model = onnx.load_from_string(case.model.SerializeToString())
    for declared, value in zip(model.graph.input, case.data_sets[0][0], strict=False):
        if isinstance(value, np.ndarray | np.generic) and (
            value.dtype.kind == "i" or value.ndim < 2
        ):
            model.graph.initializer.append(
                numpy_helper.from_array(np.asarray(value), declared.name)
            )
    return model.SerializeToString()


def models():
    for case in test_standard_operators.CASES + test_microsoft_operators.CASES:
        yield case.source()
        inputs = case.inputs | {name: x for name, x in case.constants.items() if x.size > 16}
        constants = {name: x for name, x in case.constants.items() if name not in inputs}
        yield graphs.build(case.nodes, inputs, constants, **case.options)
    with np.errstate(all="ignore"):
        yield from (sketch(Draws(seed), True).source() for seed in range(200))
    yield from (
        with_constant_integers(case)
        for case in conformance.node_tests()
        if conformance.counts(case) and "expanded" not in case.name
    )


def arrays():
    for version in (1, 2, 3):
        for dtype in ("?", "u1", ">i2", "<f2", ">f4", "i8"):
            for shape in ((), (0, 2), (3,), (2, 3, 2)):
                file = io.BytesIO()
                np.lib.format.write_array(file, np.ones(shape, dtype).T, (version, 0))
                yield file.getvalue()


def tunings():
    signature = "matmul 0+1 float32[4, 64]/[64, 1] float32[64, 64]/[64, 1] float32[4, 64]/[64, 1]"
    yield f"{signature}\tstreamed\ncopy 0+0\tdirect\n".encode()
    yield b"tilewright tuning 1\ncbf29ce484222325\n"


for name, make in {"model": models, "npy": arrays, "tuning": tunings}.items():
    folder = Path(sys.argv[1], name)
    folder.mkdir(parents=True, exist_ok=True)
    for number, contents in enumerate(make()):
        if len(contents) <= LARGEST:
            (folder / f"seed{number}").write_bytes(contents)
