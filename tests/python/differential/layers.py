"""Products, windows and attention. Each takes a sketch and a type, and makes its own inputs."""

import numpy as np

from .sketch import SIZES, Result, epsilon, ints, is_float, real

CHANNELS = [1, 2, 3, 4, 5, 7, 8, 16, 20]


def _product(s, op, arguments, function, depth, **attributes):
    if not is_float(arguments[0]):
        return s.exact(op, arguments, function(*arguments), **attributes)
    reals = [real(x) for x in arguments]
    slack = (8 + 2 * np.sqrt(depth)) * function(*map(abs, reals))
    return s.near(op, arguments, function(*reals), slack, **attributes)


def matmul(s, dtype):
    *batch, m, k, n = s.shape(3, 7, 400_000)
    shapes = [[s.draws.pick([size, 1]) for size in batch] + last for last in ([m, k], [k, n])]
    shapes = [s.draws.pick([shape, shape[-2:], shape, shape, [k]]) for shape in shapes]
    arguments = [s.array(dtype, shape, 1) for shape in shapes]

    # A loop, since BLAS need not keep NaN.
    def function(a, b):
        left, right = "...ik" if a.ndim > 1 else "k", "...kj" if b.ndim > 1 else "k"
        return np.einsum(f"{left},{right}", a, b)

    return _product(s, "MatMul", arguments, function, k)


def einsum(s, dtype):
    sizes = dict(zip("abcde", s.shape(5, 5, 20_000), strict=True))
    terms = ["".join(s.draws.pick("abcde") for _ in range(s.draws.between(1, 3))) for _ in range(2)]
    terms = [term if np.prod([sizes[c] for c in term]) < 50_000 else term[0] for term in terms]
    letters = sorted(set("".join(terms)))
    kept = "".join(letters[i] for i in s.draws.order(len(letters))[s.draws.below(3) :])
    equation = f"{','.join(terms)}->{kept}"
    arguments = [s.array(dtype, [sizes[c] for c in term], 0) for term in terms]
    # Partial sums may be stored in the operands' type.
    arguments = [x.astype("f4") if is_float(x) and x.itemsize == 2 else x for x in arguments]
    depth = np.prod([sizes[c] for c in letters if c not in kept])
    return _product(
        s, "Einsum", arguments, lambda *x: np.einsum(equation, *x), depth, equation=equation
    )


def _window(s, dtype, channels):
    """An image that the window fits in, the window's size, and its attributes."""
    rank = s.draws.pick([2, 1, 2, 3])
    size, strides, dilations = (
        [s.draws.pick(options) for _ in range(rank)]
        for options in ([1, 3, 2, 3, 5], [1, 2, 1, 3], [1, 1, 1, 2])
    )
    pads = [s.draws.below(k) for k in size * 2]
    sides = [
        (k - 1) * d + 1 + s.draws.below([70, 16, 4][rank - 1])
        for k, d in zip(size, dilations, strict=True)
    ]
    x = s.array(dtype, [s.draws.pick([1, 2]), channels, *sides], 0)
    return x, size, {"strides": strides, "dilations": dilations, "pads": pads}


def conv(s, dtype):
    groups = s.draws.pick([1, 1, 2, 1, 5, 8])
    inner, outer = (s.draws.pick(CHANNELS if groups < 3 else [1, 1, 2]) for _ in range(2))
    x, size, attributes = _window(s, dtype, groups * inner)
    bias = s.array(dtype, [groups * outer], 0) if x.itemsize > 2 and s.draws.one_in(2) else None
    op, shape = "Conv", [groups * outer, inner]
    if s.draws.one_in(3):
        op, shape = "ConvTranspose", [groups * inner, outer]
        attributes["output_padding"] = [s.draws.below(n) for n in attributes["strides"]]
    return s.judged(op, [x, s.array(dtype, shape + size, 0), bias], group=groups, **attributes)


def pool(s, dtype):
    x, size, attributes = _window(s, dtype, s.draws.pick(CHANNELS))
    op = s.draws.pick(["MaxPool", "AveragePool"])
    attributes["dilations"] = attributes["dilations"] if op == "MaxPool" else [1] * len(size)
    attributes |= {"count_include_pad": s.draws.below(2)} if op == "AveragePool" else {}
    return s.judged(op, [x], kernel_shape=size, ceil_mode=s.draws.below(2), **attributes)


def resize(s, dtype):
    x = s.array(
        dtype, [1, s.draws.pick(CHANNELS), s.draws.between(2, 12), s.draws.between(2, 20)], 0
    )
    mode = s.draws.pick(["nearest", "linear", "cubic"])
    # ONNX Runtime finds the nearest in f32, which is right for these.
    factors = [2, 4, 1] if mode == "nearest" else [2, 3, 0.5, 1.5, 7]
    sizes = ints(*x.shape[:2], *(max(int(n * s.draws.pick(factors)), 2) for n in x.shape[2:]))
    mappings = ["half_pixel", "asymmetric"] + ["align_corners"] * (mode != "nearest")
    return s.judged(
        "Resize",
        [x, None, None, sizes],
        mode=mode,
        coordinate_transformation_mode=s.draws.pick(mappings),
    )


def grid_sample(s, dtype):
    x = s.array(dtype, [2, s.draws.pick(CHANNELS), s.draws.between(2, 9), s.draws.between(2, 9)], 0)
    grid = s.array(dtype, [2, s.draws.between(1, 6), s.draws.between(1, 6), 2], 0)
    edges = s.draws.pick(["zeros", "border", "reflection"])
    return s.judged("GridSample", [x, grid], padding_mode=edges, align_corners=s.draws.below(2))


def attention(s, dtype):
    shared, sharing = s.draws.pick([1, 2]), s.draws.pick([1, 1, 3])
    rows, keys = s.draws.pick(SIZES[:19]), s.draws.pick(SIZES[:22])
    head, width = (s.draws.pick([4, 8, 3, 40, 64, 17, 260]) for _ in range(2))
    shapes = (shared * sharing, rows, head), (shared, keys, head), (shared, keys, width)
    q, k, v = (s.array(dtype, [1, *shape], 0) for shape in shapes)
    mask, is_causal = s.rng().random((rows, keys)) < 0.7, s.draws.below(2)
    mask[:, 0] = True
    masks = [mask] if s.draws.one_in(2) else []
    scores = real(q) @ real(k).repeat(sharing, 1).swapaxes(2, 3) / 16
    allowed = (mask if masks else True) & (np.tri(rows, keys, dtype=bool) | (not is_causal))
    weights = np.exp(np.where(allowed, scores, -np.inf))
    weights /= weights.sum(3, keepdims=True)
    y, size = (weights @ a.repeat(sharing, 1) for a in (real(v), abs(real(v))))
    return s.near("Attention", [q, k, v, *masks], y, 200 * size, is_causal=is_causal, scale=1 / 16)


def packed_matmul(s, dtype):
    m, k, n = (
        s.draws.pick(SIZES[:18]),
        s.draws.pick([16, 32, 40, 96, 264]),
        s.draws.pick(SIZES[:20]),
    )
    bits, block = s.draws.pick([4, 8]), s.draws.pick([16, 32, 128])
    weights = s.rng().integers(0, 256, (n, -(-k // block), block * bits // 8), np.uint8)
    dtype = np.dtype("f4") if dtype.itemsize > 2 else dtype
    x, scales = s.array(dtype, [m, k], 0), s.array(dtype, weights.shape[:2], 0)
    codes = np.stack([weights & 15, weights >> 4], 3) if bits == 4 else weights
    w = (real(codes).reshape(n, -1) - 2 ** (bits - 1)) * real(scales).repeat(block, 1)
    sizes = abs(real(x)) @ (2**bits * abs(real(scales)).repeat(block, 1))[:, :k].T
    if dtype == "f2" and m > 4:  # Matrix units take each weight as an f16.
        sizes += 2**7 * abs(real(x)) @ abs(w[:, :k]).T
    attributes = {"K": k, "N": n, "bits": bits, "block_size": block, "domain": "com.microsoft"}
    return s.near(
        "MatMulNBits", [x, weights, scales], real(x) @ w[:, :k].T, 32 * sizes, **attributes
    )


def byte_matmul(s, _):
    m, k, n = s.shape(3, 3, 400_000)
    types = [np.dtype(s.draws.pick(["u1", "i1"])) for _ in range(2)]
    a, b, *zeros = (
        s.array(t, shape) for t, shape in zip(types * 2, ([m, k], [k, n], [], []), strict=True)
    )
    y = (a.astype(np.int32) - zeros[0]) @ (b.astype(np.int32) - zeros[1])
    return s.exact("MatMulInteger", [a, b, *zeros], y)


def quantise(s, _):
    shape, dtype = s.shape(1), np.dtype(s.draws.pick(["u1", "i1", "i2"]))
    axis, x = s.draws.below(len(shape)), s.array(np.dtype("f4"), shape, 0)
    scale, zero = (
        np.float32(s.rng().uniform(0.004, 0.1, shape[axis])),
        s.array(dtype, [shape[axis]]),
    )
    by, base = (a.reshape(-1, *[1] * (len(shape) - axis - 1)) for a in (scale, real(zero)))
    codes = np.clip(np.rint(x / by) + base, np.iinfo(dtype).min, np.iinfo(dtype).max)
    (name,) = s.node("QuantizeLinear", x, scale, zero, axis=axis)
    if s.draws.one_in(2):
        return Result(name, codes.astype(dtype), dtype)
    y = (codes - base) * by
    (name,) = s.node("DequantizeLinear", name, scale, zero, axis=axis)
    return Result(name, y, x.dtype, abs(y) * epsilon(x))
