"""Makes a case from draws, runs it on a device, and says what is wrong."""

import math

import numpy as np

import tilewright as tw

from . import elementwise, folds, judging, layers, moves, sizes, variations
from .draws import Draws, shrink
from .sketch import FLOATS, INTEGERS, NUMBERS, TYPES, Result, Sketch, is_float, real

# Each with the types that it takes.
OF_ELEMENTS = {
    elementwise.arithmetic: NUMBERS,
    elementwise.curve: FLOATS,
    elementwise.exact_function: NUMBERS,
    elementwise.comparison: TYPES,
    elementwise.bits: INTEGERS,
    elementwise.where: TYPES,
    elementwise.clip: NUMBERS,
    elementwise.cast: TYPES,
}
# These tell the two zeros apart, which earlier operators need not.
FIRST_ONLY = {elementwise.division: NUMBERS, elementwise.power: NUMBERS}
ALONG_AXES = {
    folds.reduce: NUMBERS,
    folds.arg_reduce: NUMBERS,
    folds.cumulative_sum: NUMBERS,
    folds.softmax: FLOATS,
    folds.norm: FLOATS,
    folds.top_k: NUMBERS,
    folds.scatter: NUMBERS,
    folds.select: TYPES,
    folds.split: TYPES,
}
LAYERS = {
    layers.matmul: NUMBERS,
    layers.einsum: NUMBERS,
    layers.conv: FLOATS,
    layers.pool: FLOATS,
    layers.resize: FLOATS,
    layers.grid_sample: FLOATS,
    layers.attention: FLOATS,
    layers.packed_matmul: FLOATS,
    layers.byte_matmul: FLOATS,
    layers.quantise: FLOATS,
}
FAVOURITES = [
    elementwise.curve,
    folds.reduce,
    folds.reduce,
    layers.matmul,
    layers.matmul,
    layers.conv,
]
# A GPU may flush a subnormal, also on the way to a result that is just above them.
FLUSHED = 2.0**-119


def sketch(draws, has_f64):
    """An operator, and then up to three more, which only move a result that is not exact."""
    s, every = Sketch(draws, has_f64), OF_ELEMENTS | FIRST_ONLY | ALONG_AXES | LAYERS
    first = draws.pick([*every, *FAVOURITES])
    dtype = s.dtype(every[first])
    result = first(s, dtype if first in LAYERS else s.array(dtype, s.shape(first in ALONG_AXES)))
    for _ in range(draws.pick([0, 1, 1, 2, 3])):
        x = result.value
        if x.size > 50_000:
            break
        if draws.below(30) == 0 and result.slack is None:
            # Shrinking tries this, which leaves out all the nodes so far.
            s, x = Sketch(draws, has_f64), x.copy()
            result = Result(s.node("Identity", x)[0], x, x.dtype)
        if draws.one_in(8):
            s.outputs.append(result)
        if result.slack is not None or draws.one_in(3):
            result = moves.move(s, result)
            continue
        s.known.append((x, result.name))
        options = (OF_ELEMENTS | ALONG_AXES) if x.ndim else OF_ELEMENTS
        result = draws.pick([f for f, types in options.items() if x.dtype in types])(s, x)
    s.outputs.append(result)
    return s


def strided(draws, x, device):
    """The array on the device, with its axes in any order and direction, and gaps between rows."""
    if x.size == 0 or not draws.one_in(3):
        return x
    strides, size = [0] * x.ndim, 1
    for axis in reversed(draws.order(x.ndim)):
        strides[axis] = size * draws.pick([1, 1, -1])
        size = size * x.shape[axis] + draws.pick([0, 0, 1])
    start = draws.below(4) - sum(min(s, 0) * (n - 1) for s, n in zip(strides, x.shape, strict=True))
    base = np.ones(size + 4, x.dtype)
    steps = [stride * x.itemsize for stride in strides]
    np.ndarray(x.shape, x.dtype, base, start * x.itemsize, steps)[...] = x
    return tw.asarray(base, device).strided(x.shape, strides, start * x.itemsize)


def mismatch(actual, wanted: Result):
    if (actual.dtype, actual.shape) != (wanted.dtype, wanted.value.shape):
        return f"is {actual.dtype} {actual.shape}, not {wanted.dtype} {wanted.value.shape}"
    is_right = actual == wanted.value
    if is_float(actual):
        got, value = real(actual), real(wanted.value)
        slack = np.nan_to_num(0 if wanted.slack is None else wanted.slack, posinf=0) + FLUSHED
        low, high = (real((value + d).astype(actual.dtype)) for d in (-slack, slack))
        is_right = ((low <= got) & (got <= high)) | (np.isnan(got) & np.isnan(value))
    if np.all(is_right):
        return None
    place = tuple(int(i) for i in np.argwhere(~np.asarray(is_right))[0])
    count = actual.size - np.count_nonzero(is_right)
    return f"has {count} wrong: at {place} is {actual[place]}, not {wanted.value[place]}"


def describe(s):
    lines = [
        f"{role} {name}: {x.dtype} {list(x.shape)} {x.tolist() if x.size < 9 else ''}"
        for role, group in (("input", s.inputs), ("constant", s.constants))
        for name, x in group.items()
    ]
    for n in s.nodes:
        settings = " ".join(f"{a.name}={a.ints or a.s.decode() or a.f or a.i}" for a in n.attribute)
        lines.append(f"{', '.join(n.output)} = {n.op_type}({', '.join(n.input)}) {settings}")
    return "\n".join(lines)


def fault_of(draws, device):
    """None if the case is right."""
    with np.errstate(all="ignore"):
        s = sketch(draws, device.kind != "webgpu")
        inputs = {name: strided(draws, x, device) for name, x in s.inputs.items()}
        try:
            outputs = tw.Model(s.source(), device).run(inputs)
            for result in s.outputs:
                if fault := mismatch(outputs[result.name].numpy(), result):
                    return f"{result.name} {fault}\n{describe(s)}"
        except tw.Error as error:
            # Artificial limits refuse the largest cases.
            if device.limits.get("max_binding_bytes", math.inf) > 4096 or "bindings of" not in str(
                error
            ):
                return f"{error}\n{describe(s)}"
    return None


KINDS = {
    "operators": fault_of,
    "variations": variations.fault_of,
    "networks": judging.fault_of,
    "resized-operators": sizes.fault_of_operator,
    "resized-networks": sizes.fault_of_network,
}


def check(kind, seed, device, tries=400):
    """None, or the story of the seed's failure once it is shrunk."""
    draws, fault_of = Draws(seed), KINDS[kind]
    if not fault_of(draws, device):
        return None
    script = shrink(draws.made, lambda simpler: fault_of(simpler, device), tries)
    return f"seed {seed} of {kind} on {device.id}: {fault_of(Draws(script=script), device)}"
