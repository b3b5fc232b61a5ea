"""Draws constants that a file computes, with each operator that the importer folds."""

import math
from collections.abc import Sequence

import numpy as np
from onnx import TensorProto, numpy_helper
from onnx_drafts import Draft


def cast(d: Draft, x: str, to: int) -> str:
    options = {"saturate": d.maybe(d.pick(0, 1)), "round_mode": d.maybe(d.pick("up", "down"))}
    if d.opset >= 15 and d.chance():
        like = d.given(0, {TensorProto.FLOAT: np.float32, TensorProto.DOUBLE: float}.get(to, int))
        return d.node("CastLike", x, like, **options)
    return d.node("Cast", x, to=to, **options)


def literal(d: Draft) -> str:
    values = d.numbers.normal(size=[d.between(1, 4) for _ in range(d.between(1, 3))])
    tensor = numpy_helper.from_array(values.astype(np.float32))
    key, value = d.pick(
        ("value", tensor),
        ("value_float", float(values.flat[0])),
        ("value_floats", values.flatten().tolist()),
        ("value_int", d.between(1, 3)),
        ("value_ints", [d.between(-5, 5) for _ in range(4)]),
    )
    return cast(d, d.node("Constant", **{key: value}), TensorProto.FLOAT)


def counted(d: Draft) -> str:
    ends = (d.integers(d.between(-6, 6)) for _ in range(2))
    steps = d.node("Range", *ends, d.integers(d.pick(-2, -1, 1, 3)))
    op, fmod = d.pick(("Div", None), ("Mod", None), ("Mod", 0), ("Mod", 1))
    return cast(d, d.node(op, steps, d.integers(d.pick(-3, 2, 4)), fmod=fmod), TensorProto.FLOAT)


def filled(d: Draft) -> str:
    value = d.maybe(numpy_helper.from_array(np.float32([0.7])))
    return d.node("ConstantOfShape", d.integers([2, d.between(1, 3)]), value=value)


def measured(d: Draft) -> str:
    ends = {"start": d.maybe(d.between(-5, 2)), "end": d.maybe(d.between(-2, 5))}
    return cast(d, d.node("Shape", d.given(np.zeros((2, 3, 1, 4))), **ends), TensorProto.FLOAT)


def random_array(d: Draft) -> str:
    return d.given(d.numbers.normal(0, 2, [d.between(1, 4) for _ in range(d.between(2, 4))]))


def like(d: Draft, x: str) -> str:
    return d.given(d.numbers.normal(size=[d.pick(1, extent) for extent in d.shape(x)]))


def unary(d: Draft, x: str) -> str:
    return d.node(d.pick("Ceil", "Floor", "Erf", "Neg", "Reciprocal", "Relu", "Tanh", "Sigmoid"), x)


def binary(d: Draft, x: str) -> str:
    op = d.pick("Add", "Sub", "Mul", "Div", "Min", "Max", "Sum", "Mod")
    return d.node(op, x, like(d, x), fmod=1)


def root(d: Draft, x: str) -> str:
    return d.node("Sqrt", d.node("Pow", x, d.given(d.pick(2, 4))))


def chosen(d: Draft, x: str) -> str:
    whole = cast(d, x, TensorProto.INT64)
    test = d.node(d.pick("Equal", "Greater", "Less"), whole, d.integers(d.between(-1, 1)))
    return d.node("Where", d.node("Not", test) if d.chance() else test, x, like(d, x))


def some_axes(d: Draft, rank: int) -> list[int]:
    d.require(rank > 0)
    return [d.axis(axis, rank) for axis in d.random.sample(range(rank), d.between(1, rank))]


def sliced(d: Draft, x: str) -> str:
    axes = some_axes(d, len(d.shape(x)))
    steps = [d.pick(1, 1, 2, -1, -2) if d.opset >= 10 else 1 for _ in axes]
    starts = [d.pick(0, 1, -2, -9) if step > 0 else d.pick(-1, 2, 9) for step in steps]
    ends = [d.pick(2, -1, 2**62) if step > 0 else d.pick(0, -3, -(2**62)) for step in steps]
    return d.node("Slice", x, starts=starts, ends=ends, axes=d.maybe(axes), steps=steps)


def rearranged(d: Draft, x: str) -> str:
    rank = len(d.shape(x))
    axes = some_axes(d, rank)
    match d.between(0, 9):
        case 0:
            return d.node("Transpose", x, perm=d.maybe(d.random.sample(range(rank), rank)))
        case 1:
            return d.node("Concat", x, d.node("Neg", x), axis=axes[0])
        case 2:
            return d.node("Gather", x, d.integers(d.pick(0, [-1, 0], [[0], [1]])), axis=axes[0])
        case 3:
            return d.node("Squeeze", d.node("Unsqueeze", x, axes=axes), axes=d.maybe(axes[:1]))
        case 4:
            return d.node("Flatten", x, axis=d.maybe(axes[0]))
        case 5:
            return d.node("Expand", x, d.integers([2] + [1] * rank))
        case 6:
            return d.pick(*d.several("Split", 2, x, axis=d.maybe(axes[0]), num_outputs=2))
        case 7:
            return d.node("Tile", x, d.integers([d.between(1, 3) for _ in range(rank)]))
        case 8:
            return d.node("Div", x, cast(d, d.node("Size", x), TensorProto.FLOAT))
    return d.node("ReduceMean", x, axes=axes, keepdims=d.maybe(d.pick(0, 1)))


def standardized(d: Draft, x: str) -> str:
    rows = d.node("Reshape", x, d.integers([1, d.shape(x)[0] if d.shape(x) else 1, -1]))
    arrays = (d.given(d.numbers.uniform(0.5, 1, d.shape(rows)[1])) for _ in range(4))
    trains = d.opset >= 14 and d.chance()
    options = {"epsilon": 0.1, "training_mode": int(trains)}
    return d.several("BatchNormalization", 3 if trains else 1, rows, *arrays, **options)[0]


def computed(d: Draft, shape: Sequence[int]) -> str:
    """Values of about 1 in size."""
    x = d.attempt([literal, literal, counted, filled, measured, random_array, random_array])
    for _ in range(d.between(1, 2)):
        changes = [unary, binary, root, chosen, sliced, rearranged, rearranged, standardized]
        x = d.attempt(changes, x)
    values = d.value(x)
    picks = d.integers(np.arange(math.prod(shape)).reshape(shape) % values.size)
    x = d.node("Gather", d.node("Reshape", x, d.integers([-1])), picks)
    return d.node("Div", x, d.given(max(np.abs(values).max(), 1)))
