"""Runs a model piece by piece, each piece from the judge's values.

Some models magnify a last bit until two right results are far apart. No piece does.
"""

import tempfile
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

import onnx
from onnx import helper

from .decoding import Run
from .inputs import Arrays


@dataclass(frozen=True)
class Cuts:
    """The operators to cut before, at their first input, and after, at their first output."""

    before: Collection[str]
    after: Collection[str]

    def values(self, graph: onnx.GraphProto) -> list[str]:
        """Those that the graph computes, and that are not its outputs."""
        names = {node.input[0] for node in graph.node if node.op_type in self.before}
        names |= {node.output[0] for node in graph.node if node.op_type in self.after}
        names -= {output.name for output in graph.output}
        return [name for node in graph.node for name in node.output if name in names]


def run_in_pieces(
    file: Path, cuts: Cuts, feed: Arrays, judge: Callable[[Path], Run], load: Callable[[Path], Run]
) -> Arrays:
    """The model's outputs, and the value at each cut."""
    model = onnx.load(file)
    graph, names = model.graph, cuts.values(model.graph)
    graph.output.extend(helper.make_empty_tensor_value_info(name) for name in names)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder) / file.name
        onnx.save(model, scratch)
        values = judge(scratch)(feed)
        given = {f"given {name}": values[name] for name in names}
        for name, x in given.items():
            code = helper.np_dtype_to_tensor_dtype(x.dtype)
            graph.input.append(helper.make_tensor_value_info(name, code, x.shape))
        for node in graph.node:
            node.input[:] = [f"given {x}" if f"given {x}" in given else x for x in node.input]
        onnx.save(model, scratch)
        return dict(load(scratch)(feed | given))
