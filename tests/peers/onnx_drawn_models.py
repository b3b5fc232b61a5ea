"""Draws small classifiers, with every attribute of every operator that the importer knows.

A draw may be one that the importer refuses, but ONNX Runtime runs them all.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto
from onnx_drafts import Draft, InvalidError
from onnx_drawn_constants import cast, computed

OPSETS = (7, 9, 10, 11, 12, 13, 14, 17, 18, 19, 20, 21, 22, 23, 24, 24)


def weights(d: Draft, shape: Sequence[int], fan_in: int = 4) -> str:
    return d.given(d.numbers.normal(0, fan_in**-0.5, shape))


def biases(d: Draft, shape: Sequence[int]) -> str:
    return computed(d, shape) if d.chance(0.6) else weights(d, shape)


def window(d: Draft) -> dict[str, Any]:
    kernel = [d.between(1, 4), d.between(1, 4)]
    rule = d.pick(None, None, None, "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    even = [d.between(0, size // 2) for size in kernel] * 2
    uneven = [d.between(0, size - 1) for size in kernel * 2]
    return {
        "kernel_shape": kernel,
        "auto_pad": rule,
        "pads": d.pick(None, even, even, uneven) if rule in (None, "NOTSET") else None,
        "strides": d.maybe([d.pick(1, 2, 2, 3), d.pick(1, 1, 2, 4)]),
        "dilations": d.pick(None, None, None, [1, 1], [1, 1], [d.between(1, 3), d.between(1, 2)]),
    }


def padded(d: Draft, x: str, fill: float = 0.0) -> str:
    if d.chance(0.8):
        return x
    top, left, bottom, right = (d.pick(0, 0, 1, 1, 2) for _ in range(4))
    options: dict[str, Any] = {"pads": [0, 0, top, left, 0, 0, bottom, right]}
    if d.opset >= 18 and d.chance():
        options = {"pads": [left, top, right, bottom], "axes": [-1, 2]}
    fill = d.pick(fill, fill, fill, 0.0, 0.5)
    mode = d.pick(None, None, "constant", "constant", "constant", d.pick("reflect", "edge"))
    return d.node("Pad", x, mode=mode, value=fill, constant_value=fill, **options)


def plain_convolution(d: Draft, x: str, channels: int, size: int = 1) -> str:
    inputs = d.shape(x)[1]
    kernel = weights(d, [channels, inputs, size, size], inputs * size * size)
    return d.node("Conv", x, kernel, weights(d, [channels]), pads=[size // 2] * 4)


def convolution(d: Draft, x: str) -> str:
    inputs = d.shape(x)[1]
    group = d.pick(*(count for count in (1, 1, 2, 3, inputs) if inputs % count == 0))
    channels = group * d.pick(1, 2, max(8 // group, 1), max(16 // group, 1))
    options = window(d)
    shape = [channels, inputs // group, *options["kernel_shape"]]
    arrays = [weights(d, shape, math.prod(shape[1:]))]
    if d.chance(0.7):
        arrays.append(biases(d, [channels]))
    options["kernel_shape"] = d.maybe(options["kernel_shape"])
    return d.node("Conv", padded(d, x), *arrays, group=group if group > 1 else None, **options)


def max_pool(d: Draft, x: str) -> str:
    options = {"ceil_mode": d.maybe(d.pick(0, 1, 1)), "storage_order": d.maybe(d.pick(0, 1))}
    return d.node("MaxPool", padded(d, x, -math.inf), **options, **window(d))


def average_pool(d: Draft, x: str) -> str:
    options = {"ceil_mode": d.maybe(d.pick(0, 1, 1)), "count_include_pad": d.maybe(d.pick(0, 1, 1))}
    # Before opset 19, ONNX Runtime departs from the standard and counts cells that are not there.
    d.require(d.opset >= 19 or not all(options.values()))
    return d.node("AveragePool", padded(d, x), **options, **window(d))


def reduced(d: Draft, x: str, axes: list[int], keeps: int | None) -> str:
    axes = [d.axis(axis, 4) for axis in axes]
    options = {"axes": axes, "keepdims": keeps, "noop_with_empty_axes": d.maybe(d.pick(0, 1))}
    return d.node(d.pick("ReduceMean", "ReduceMax"), x, **options)


def strip_pool(d: Draft, x: str) -> str:
    return reduced(d, x, [d.pick(2, 3)], d.maybe(1))


def global_pool(d: Draft, x: str) -> str:
    if d.chance(0.4):
        return reduced(d, x, d.pick([2, 3], [3, 2]), d.maybe(1))
    op = d.pick("GlobalAveragePool", "GlobalAveragePool", "GlobalMaxPool", "AveragePool")
    return d.node(op, x, kernel_shape=d.shape(x)[2:])


def batch_norm(d: Draft, x: str) -> str:
    channels = d.shape(x)[1]
    gamma, variance = (d.given(d.numbers.uniform(0.5, 1.5, channels)) for _ in range(2))
    arrays = gamma, biases(d, [channels]), weights(d, [channels]), variance
    options = {"epsilon": d.maybe(d.pick(1e-3, 0.2)), "momentum": d.maybe(0.8)}
    return d.node("BatchNormalization", x, *arrays, spatial=d.maybe(1), **options)


def rectifier(d: Draft, x: str) -> str:
    match d.between(0, 7):
        case 0 | 1:
            return d.node("Relu", x)
        case 2:
            return d.node("LeakyRelu", x, alpha=d.maybe(d.pick(0.0, 0.1, 0.3, 0.5, 1.0, 1.5)))
        case 3:
            return d.node("HardSwish", x)
        case 4:
            return d.node("Mul", x, d.node("Sigmoid", x))
        case 5:
            erf = d.node("Erf", d.node("Div", x, d.given(math.sqrt(2))))
            return d.node("Mul", d.node("Mul", x, d.node("Add", erf, d.given(1))), d.given(0.5))
    return d.node("Gelu", x, approximate=d.maybe(d.pick("none", "tanh", "tanh")))


def prelu(d: Draft, x: str) -> str:
    channels = d.shape(x)[1]
    extents = d.pick([], [1], [channels, 1, 1], [1, channels, 1, 1])
    return d.node("PRelu", x, d.given(d.numbers.uniform(-0.5, 1.5, extents)))


def squash(d: Draft, x: str) -> str:
    options = {"alpha": d.maybe(d.pick(1 / 6, 0.4, -0.3)), "beta": d.maybe(d.pick(0.5, 0.3))}
    return d.node(d.pick("Sigmoid", "Tanh", "HardSigmoid"), x, **options)


def clamp(d: Draft, x: str) -> str:
    if d.chance(0.3):
        return d.node(d.pick("Min", "Max"), *d.random.sample([x, d.given(d.pick(0, 0.3))], 2))
    return d.node("Clip", x, min=d.maybe(d.pick(0.0, -0.5)), max=d.maybe(d.pick(6.0, 1.0)))


def scaled(d: Draft, x: str) -> str:
    shape = d.shape(x)
    per_channel = [shape[1]] + [1] * (len(shape) - 2)
    extents = d.pick([], [1], per_channel, [1, *per_channel])
    op = d.pick("Add", "Sub", "Mul", "Div", "Neg")
    if op == "Neg":
        return d.node(op, x)
    if op in ("Mul", "Div"):
        return d.node(op, x, d.given(d.pick(1, -1) * d.numbers.uniform(0.5, 2, extents)))
    return d.node(op, *d.random.sample([x, biases(d, extents)], 2))


def branch(d: Draft, x: str) -> str:
    y = d.pick(x, plain_convolution(d, x, d.shape(x)[1], d.pick(1, 3)))
    return d.attempt([rectifier, squash, clamp, batch_norm], y) if y == x or d.chance() else y


def joined(d: Draft, x: str) -> str:
    op = d.pick("Add", "Add", "Sub", "Mul", "Sum", "Concat", "Concat")
    parts = [x, branch(d, x)] + ([branch(d, x)] if op in ("Sum", "Concat") and d.chance() else [])
    d.random.shuffle(parts)
    return d.node(op, *parts, axis=d.axis(1, 4))


def gated(d: Draft, x: str) -> str:
    if d.chance():
        gate = plain_convolution(d, global_pool(d, x), d.pick(1, d.shape(x)[1], d.shape(x)[1]))
    else:
        gate = plain_convolution(d, x, 1, 3)
    gate = squash(d, gate)
    if d.chance(0.3):
        gate = d.node("Expand", gate, d.node("Shape", x))
    return d.node("Mul", *d.random.sample([x, gate], 2))


def selected(d: Draft, x: str) -> str:
    channels, axis = d.shape(x)[1], d.axis(1, 4)
    d.require(channels > 1)
    cut = d.between(1, channels - 1)
    match d.between(0, 3):
        case 0:
            picks = d.random.sample(range(channels), cut)
            return d.node("Gather", x, d.integers([d.axis(i, channels) for i in picks]), axis=axis)
        case 1:
            start, end, step = d.pick((cut, 99, 1), (0, -1, 2), (-1, -99, -1), (cut, 0, -2))
            return d.node("Slice", x, starts=[start], ends=[end], axes=[axis], steps=[step])
        case 2:
            sizes = d.pick({"split": [cut, channels - cut]}, {"num_outputs": 2})
            return d.pick(*d.several("Split", 2, x, axis=axis, **sizes))
    options = {"split": d.pick(cut, [cut, channels - cut]), "keepdims": d.maybe(d.pick(0, 1))}
    pieces = d.node("SplitToSequence", x, axis=axis, **options)
    return d.node("SequenceAt", pieces, d.integers(d.pick(0, 1, -1)))


def shuffled(d: Draft, x: str) -> str:
    _, channels, height, width = d.shape(x)
    allows_zero = d.maybe(d.pick(0, 1))
    shape = [-1 if allows_zero else 0, 2, channels // 2, height, width]
    groups = d.node("Reshape", x, d.integers(shape), allowzero=allows_zero)
    return d.node("Reshape", d.node("Transpose", groups, perm=[0, 2, 1, 3, 4]), d.node("Shape", x))


def channels_last(d: Draft, x: str) -> str:
    inputs, channels = d.shape(x)[1], d.between(2, 8)
    pixels = d.node("Transpose", x, perm=[0, 2, 3, 1])
    pixels = d.node("MatMul", pixels, weights(d, [inputs, channels], inputs))
    return d.node("Transpose", d.node("Add", pixels, biases(d, [channels])), perm=[0, 3, 1, 2])


def layer_norm(d: Draft, x: str) -> str:
    channels = d.shape(x)[1]
    d.require(channels > 2)
    arrays = [d.given(d.numbers.uniform(0.5, 1.5, channels))]
    if d.chance(0.7):
        arrays.append(weights(d, [channels]))
    options = {
        "axis": d.maybe(d.axis(3, 4)),
        "epsilon": d.pick(1e-3, 0.2),
        "stash_type": d.maybe(1),
    }
    pixels = d.node("Transpose", x, perm=[0, 2, 3, 1])
    pixels = d.node("LayerNormalization", pixels, *arrays, **options)
    return d.node("Transpose", pixels, perm=[0, 3, 1, 2])


def unchanged(d: Draft, x: str) -> str:
    match d.between(0, 3):
        case 0:
            return d.node("Identity", x)
        case 1:
            return cast(d, cast(d, x, TensorProto.DOUBLE), TensorProto.FLOAT)
        case 2:
            axes = [d.axis(d.between(0, 4), 5)]
            return d.node("Squeeze", d.node("Unsqueeze", x, axes=axes), axes=axes)
    return d.node("Dropout", x, ratio=d.maybe(0.3), seed=d.maybe(7), training_mode=d.maybe(False))


BLOCKS = (
    *(convolution, max_pool, average_pool, average_pool, rectifier, joined) * 2,
    *(strip_pool, batch_norm, squash, clamp, scaled, gated, selected, selected),
    *(shuffled, channels_last, unchanged, unchanged),
    *(prelu, layer_norm),
)


def varied(d: Draft, x: str) -> str:
    """Logits that hardly depend on the image would hide any fault before them."""
    values = d.value(x)
    d.require(values.size > 0 and np.abs(values).max() < 100)
    d.require(np.linalg.norm(values - values.mean(0)) > 0.1 * np.linalg.norm(values) > 1e-2)
    return x


def block(d: Draft, x: str) -> str:
    x = d.pick(*BLOCKS)(d, x)
    d.require(len(d.shape(x)) == 4)
    return varied(d, x)


def flattened(d: Draft, x: str) -> str:
    if d.shape(x)[2:] == [1, 1] and d.chance(0.3):
        return d.pick(d.node("Squeeze", x, axes=[2, 3]), reduced(d, x, [2, 3], 0))
    if d.chance(0.3):
        return d.node("Reshape", x, d.integers([0, -1]))
    return d.node("Flatten", x, axis=d.maybe(d.axis(1, 4)))


def linear(d: Draft, x: str, channels: int) -> str:
    inputs, turns = d.shape(x)[1], d.maybe(d.pick(0, 1))
    arrays = [weights(d, [channels, inputs] if turns else [inputs, channels], inputs)]
    if not turns and d.chance(0.3):
        return d.node("MatMul", x, *arrays)
    if d.opset < 11 or d.chance(0.8):
        arrays.append(biases(d, d.pick([channels], [1, channels], [1], [])))
    options = {"alpha": d.maybe(0.7), "beta": d.maybe(-1.5), "transA": d.maybe(int(d.chance(0.05)))}
    x = d.node("Transpose", x) if options["transA"] else x
    return d.node("Gemm", x, *arrays, transB=turns, **options)


def head(d: Draft, x: str) -> str:
    classes = d.between(2, 6)
    match d.between(0, 7):
        case 0:
            x = plain_convolution(d, x, classes)
            x = flattened(d, global_pool(d, d.pick(x, d.node("Relu", x))))
        case 1:
            x = flattened(d, plain_convolution(d, global_pool(d, x), classes))
        case 2:
            x = linear(d, flattened(d, global_pool(d, x)), 8)
            x = linear(d, d.attempt([rectifier, squash, batch_norm], x), classes)
        case 3:
            x = flattened(d, global_pool(d, x))
            parts = (linear(d, x, classes) for _ in range(2))
            x = d.node(d.pick("Add", "Mul", "Concat"), *parts, axis=1)
        case _:
            x = linear(d, flattened(d, x), classes)
    if d.chance(0.15):
        x = d.attempt([rectifier, clamp, scaled, batch_norm], x)
    return varied(d, x)


@dataclass(frozen=True)
class Drawn:
    model: onnx.ModelProto
    logits: np.ndarray  # ONNX Runtime's, before any ending that turns them into probabilities.


def draw_model(seed: int, images: np.ndarray) -> Drawn:
    d = Draft(seed, OPSETS[seed % len(OPSETS)], images)
    try:
        x = plain_convolution(d, "x", d.pick(4, 6, 16), 3) if d.chance(0.8) else "x"
        for _ in range(d.between(2, 4)):
            x = d.attempt([block], x)
        logits = d.attempt([head], x)
    except InvalidError:
        return draw_model(seed + 2**32, images)
    ending = d.pick(*[None] * 12, "Softmax", "LogSoftmax", "Sigmoid", "Tanh")
    output = d.node(ending, logits, axis=d.maybe(d.axis(1, 2))) if ending else logits
    return Drawn(d.model(output), d.value(logits))
