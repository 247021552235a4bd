"""Operators of com.microsoft that ONNX Runtime's CPU provider lacks, as NumPy's arithmetic."""

import math

import numpy as np


def bias_add(x, bias, skip):
    return x + bias + skip


def bias_softmax(x, bias, is_inner_broadcast, axis=1):
    rows, biases = (y.reshape(-1, math.prod(x.shape[axis:])) for y in (x, bias))
    times = len(rows) // len(biases)
    spread = biases.repeat(times, 0) if is_inner_broadcast else np.tile(biases, (times, 1))
    weights = np.exp(rows + spread)
    return (weights / weights.sum(1, keepdims=True)).reshape(x.shape)


def bias_split_gelu(x, bias):
    left, right = np.split(x + bias, 2, axis=2)
    return left * right * (1 + np.vectorize(math.erf)(right / 2**0.5)) / 2


def group_norm(x, gain, shift, groups, activation, channels_last=1, epsilon=1e-5):
    x = x if channels_last else x.transpose(0, 2, 3, 1)
    parts = x.reshape(len(x), -1, groups, x.shape[3] // groups)
    spread = np.sqrt(parts.var((1, 3), keepdims=True) + epsilon)
    y = ((parts - parts.mean((1, 3), keepdims=True)) / spread).reshape(x.shape) * gain + shift
    y = y / (1 + np.exp(-y)) if activation else y
    return y if channels_last else y.transpose(0, 3, 1, 2)


def skip_group_norm(x, gain, shift, skip, bias, **attributes):
    return group_norm(x + skip[:, None, None] + bias, gain, shift, **attributes)


FORMULAS = {
    "BiasAdd": bias_add,
    "BiasSoftmax": bias_softmax,
    "BiasSplitGelu": bias_split_gelu,
    "GroupNorm": group_norm,
    "SkipGroupNorm": skip_group_norm,
}
