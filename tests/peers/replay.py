"""Computes a QDQ file as an integer runtime would: exact sums, then one float32 multiplier.

That is the simulation's arithmetic in docs/deployment.md, read from the exported file alone, so
the two agree bit for bit on any CPU. A tensor is a function from a scale to its values in steps of
that scale, since the multiplier holds the scale of the quantizer that follows.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from onnx import helper
from qdq_files import constants_of
from torch.nn import functional

ONE = torch.tensor(1.0)


def half_up(steps):
    return (steps + 0.5).floor()


@dataclass(frozen=True)
class Real:
    in_steps: Callable

    @property
    def values(self):
        return self.in_steps(ONE)


def real(values):
    return Real(lambda scale: values / scale)


@dataclass(frozen=True)
class Scaled:
    """steps * unit * weight_unit + bias."""

    steps: torch.Tensor
    unit: torch.Tensor
    weight_unit: torch.Tensor = ONE
    bias: torch.Tensor | float = 0.0

    def in_steps(self, scale):
        return self.steps * (self.unit * self.weight_unit / scale) + self.bias / scale

    @property
    def values(self):
        return self.in_steps(ONE)


def scaled(x):
    return x if isinstance(x, Scaled) else Scaled(x.values, ONE)


def dequantize(codes, scale, zero_point):
    shape = (-1, *[1] * (codes.dim() - 1))
    return Scaled(codes.double().sub(zero_point.view(shape)), scale.view(shape))


def layer(x, weights, bias=None, *, transB=None, group=1, **window):
    if transB:
        sums = functional.linear(x.steps.double(), weights.steps)
    else:
        top, left, bottom, right = window["pads"]
        padded = functional.pad(x.steps, (left, right, top, bottom))
        strides, dilations = window["strides"], window.get("dilations", 1)
        # Float32 is much faster, and exact while no sum can pass 2^24.
        reach = padded.abs().max() * weights.steps.abs().sum((1, 2, 3)).max()
        dtype = torch.float32 if reach < 2**24 else torch.float64
        given = padded.to(dtype), weights.steps.to(dtype)
        with torch.backends.nnpack.flags(enabled=False):  # Its Winograd is not.
            sums = functional.conv2d(*given, None, strides, 0, dilations, group)
    shape = (-1, *[1] * (sums.dim() - 2))
    if isinstance(bias, Scaled):
        assert torch.equal(bias.unit, x.unit * weights.unit.flatten())
        sums, bias = sums + bias.steps.view(shape), None
    bias = 0.0 if bias is None else bias.view(shape)
    return Scaled(sums.float(), x.unit, weights.unit.view(shape), bias)


def is_hardswish(node, nodes):
    gate = nodes.get(node.input[-1]) if node.op_type == "Mul" else None
    return gate is not None and (gate.op_type, gate.input[0]) == ("HardSigmoid", node.input[0])


def replay(model, pixels, rounded=torch.round):
    """Gives the real values of the logits, and of each tensor that is rounded."""
    known = {name: torch.tensor(value) for name, value in constants_of(model).items()}
    known[model.graph.input[0].name] = real(torch.as_tensor(pixels))
    nodes = {node.output[0]: node for node in model.graph.node}
    results = {}
    for name, node in nodes.items():
        inputs = [known[source] for source in node.input]
        options = {entry.name: helper.get_attribute_value(entry) for entry in node.attribute}
        if node.op_type == "QuantizeLinear":
            x, scale, zero_point = inputs
            ends = torch.iinfo(zero_point.dtype)
            known[name] = (rounded(x.in_steps(scale)) + int(zero_point)).clamp(ends.min, ends.max)
        elif node.op_type == "DequantizeLinear" and node.input[0] in nodes:
            codes, scale, zero_point = inputs
            known[name] = Scaled(codes - int(zero_point), scale)
            results[name] = known[name].values
        elif is_hardswish(node, nodes):
            known[name] = real(functional.hardswish(inputs[0].values))
        else:
            known[name] = compute(node.op_type, inputs, options)
    return results | {"logits": known["logits"].values}


def compute(op, inputs, options):
    match op, *inputs:
        case "DequantizeLinear", codes, scale, zero_point:
            return dequantize(codes, scale, zero_point)
        case "Reshape", Scaled() as weights, shape:
            return Scaled(weights.steps.view(*shape), weights.unit)
        case "Conv" | "Gemm", *operands:
            return layer(*operands, **options)
        case "Mul", Scaled() as x, torch.Tensor() as gain:
            return Scaled(x.steps, x.unit, x.weight_unit * gain)
        case "Add", Scaled() as x, torch.Tensor() as bias:
            return Scaled(x.steps, x.unit, x.weight_unit, bias)
        case "Mul", a, b:
            a, b = scaled(a), scaled(b)
            return Scaled(a.steps * b.steps, a.unit, b.unit)
        case "Add", a, b:
            return real(a.values + b.values)
        case "Relu", x:
            return Real(lambda scale: x.in_steps(scale).relu())
        case "Clip", x, low, high:
            return Real(lambda scale: x.in_steps(scale).clamp(low / scale, high / scale))
        case "HardSigmoid", x:
            assert options == {"alpha": float(ONE / 6)}
            return real(functional.hardsigmoid(x.values))
        case "GlobalAveragePool", x:
            x = scaled(x)
            sums = x.steps.double().sum((2, 3), keepdim=True).float()
            return Real(lambda scale: sums * (x.unit / (scale * x.steps[0, 0].numel())))
        case "MaxPool", x:
            window = options["kernel_shape"], options["strides"], options["pads"][:2]
            return real(functional.max_pool2d(x.values, *window))
        case "Flatten", x:
            return Real(lambda scale: x.in_steps(scale).flatten(1))
    raise NotImplementedError(op)
