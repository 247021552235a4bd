"""Judges a network by ONNX Runtime in f32, allowing for how far it magnifies rounding."""

import numpy as np
import onnx
from graphs import judge

import tilewright as tw

from .networks import OPEN, Network
from .sketch import is_float, real

# For each type: the noise that stands for rounding, and the error allowed beside its effect.
NOISE = {"float32": 1e-6, "float16": 1e-3}
TOLERANCE = {"float32": 3e-5, "float16": 6e-3}
# The mean of a normalised row is nothing but the rounding errors of terms of this size.
CANCELLED = 1.0


def verdicts(network, feeds, outputs, seed):
    """The outputs for each feed. Unless the seed is 0, noise is added to the data and weights."""
    rng, noise = np.random.default_rng(seed), NOISE[network.dtype.name] * (seed > 0)

    def widened(name, x):
        if name == "x" or name in network.weights:
            x = x + noise * np.abs(x).max() * rng.uniform(-1, 1, x.shape)
        return np.asarray(x, "f4" if is_float(x) else None)

    session = judge(network.source(outputs, widened))
    return [session.run(None, {n: widened(n, x) for n, x in feed.items()}) for feed in feeds]


def mismatch(actual, wanted, noisy, tolerance):
    if actual.shape != wanted.shape or is_float(actual) != is_float(wanted):
        return f"is {actual.dtype} {actual.shape}, not {wanted.dtype} {wanted.shape}"
    is_right = actual == wanted
    if is_float(actual):
        value, sizes = real(wanted), np.abs(real(wanted))
        # What an extreme constant has scaled is judged beside its like.
        small, large = (sizes[sizes < most].max(initial=CANCELLED) for most in (1e4, np.inf))
        usual = np.where(sizes < 1e4, small, large)
        drift = np.max([np.abs(real(other) - value) for other in noisy], 0)
        slack = tolerance * (usual + sizes) + 30 * drift
        low, high = (real((value + d).astype(actual.dtype)) for d in (-slack, slack))
        is_right |= (low <= actual) & (actual <= high)
        is_right |= np.isnan(actual) & np.isnan(value)
        # An extreme constant leaves nothing to judge where its factor is within rounding of zero.
        is_right |= np.any([np.sign(other) != np.sign(value) for other in noisy], 0) & (sizes > 1e4)
        # A few draws of noise miss some of those places, where f16 may round the factor to zero.
        is_open = ~is_right & ~np.isfinite(value) & ~np.isfinite(actual)
        if actual.dtype == np.float16 and is_open.sum() <= np.ceil(np.isinf(value).sum() / 100):
            is_right |= is_open
    if np.all(is_right):
        return None
    place = tuple(int(i) for i in np.argwhere(~np.asarray(is_right))[0])
    count = actual.size - np.count_nonzero(is_right)
    return f"has {count} of {actual.size} wrong: at {place} is {actual[place]}, not {wanted[place]}"


def fault_of(draws, device):
    """None if the case is right."""
    network = Network(draws)
    outputs = list(dict.fromkeys(network.outputs))
    sizes = [draws.pick([1, 2, 5, 16, 33]) for _ in range(3 if OPEN in network.shape else 1)]
    feeds, source = [network.feed(size) for size in sizes], network.source(outputs)
    story = onnx.printer.to_text(onnx.load_from_string(source).graph)
    story = "\n".join(line[:200] for line in story.splitlines())
    with np.errstate(all="ignore"):
        judged = [verdicts(network, feeds, outputs, seed) for seed in range(4)]
        try:
            model = tw.Model(source, device)
            for feed, *results in zip(feeds, *judged, strict=True):
                for (name, y), wanted, *noisy in zip(
                    model.run(feed).items(), *results, strict=True
                ):
                    if fault := mismatch(y.numpy(), wanted, noisy, TOLERANCE[network.dtype.name]):
                        return f"{name} {fault}\n{story}"
        except tw.Error as error:
            return f"{error}\n{story}"
    return None
