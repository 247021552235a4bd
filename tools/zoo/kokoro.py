"""Makes a Kokoro whose speech can be compared.

Its vocoder reads the phase of a spectrogram, which in nearly empty bins is rounding noise.
"""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

_PHASE = "/decoder/decoder/generator/Where_1_output_0"


def _give_pitch(model: onnx.ModelProto) -> None:
    """Random weights are unvoiced, and a norm then magnifies the rounding of a constant signal."""
    bias = next(t for t in model.graph.initializer if t.name.endswith("F0_proj.bias"))
    bias.CopyFrom(numpy_helper.from_array(np.array([120], np.float32), bias.name))


def zero_phase(source: Path, target: Path, random: bool) -> None:
    model = onnx.load(source)
    if random:
        _give_pitch(model)
    nodes = model.graph.node
    place = next(i for i, node in enumerate(nodes) if _PHASE in node.output)
    nodes[place].output[0] = "phase"
    nodes.insert(place + 1, helper.make_node("Mul", ["phase", "zero"], [_PHASE]))
    model.graph.initializer.append(numpy_helper.from_array(np.zeros((), np.float32), "zero"))
    onnx.save(model, target)
