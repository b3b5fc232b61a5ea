"""One of each kind of fused block: as a graph for the probe, and from PyTorch's QAT modules."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from support import MEAN, STD, Recipe, Tensors, probe, random_batches
from torch import nn
from torch.ao import quantization
from torch.ao.nn import intrinsic, qat

CLASS_COUNT = 5
SIZE = 11
# PyTorch's quantization code has no types.
AO: Any = quantization
FUSED: Any = intrinsic.qat
QAT: Any = qat


@dataclass(frozen=True)
class Block:
    name: str
    inputs: int
    channels: int
    window: int
    activation: str
    stride: int = 1
    depthwise: bool = False
    residual: str | None = None

    @property
    def weight_limit(self) -> int:
        return 127 if self.depthwise else 64


# The widths leave a remainder for every vector size.
BLOCKS = (
    Block("stem", 3, 12, 3, "relu", stride=2),
    Block("expand", 12, 21, 1, "relu6"),
    Block("depthwise", 21, 21, 3, "relu6", depthwise=True),
    Block("project", 21, 12, 1, "none", residual="stem"),
    Block("basic", 12, 12, 3, "relu", residual="project"),
)
# Scales and zero points, narrow enough to clip; but that of `expand` leaves the clipping to ReLU6.
GRIDS = {
    "input.output": (0.0151, 118),
    "stem.output": (0.0113, 0),
    "expand.output": (0.0271, 0),
    "depthwise.output": (0.0173, 0),
    "project.before_add": (0.0211, 131),
    "project.output": (0.0233, 97),
    "basic.before_add": (0.0191, 122),
    "basic.output": (0.0167, 0),
    "pool.output": (0.0071, 0),
}


def metadata() -> dict[str, str]:
    ids = {block.name: index + 1 for index, block in enumerate(BLOCKS)}
    layers: list[dict[str, Any]] = [
        {
            "op": "conv",
            "name": block.name,
            "channels": block.channels,
            "window": block.window,
            "stride": block.stride,
            "padding": block.window // 2,
            "groups": block.channels if block.depthwise else 1,
            "activation": block.activation,
            "norm": {"name": f"{block.name}.bn", "eps": 1e-5, "momentum": 0.1},
            **({"residual": ids[block.residual]} if block.residual else {}),
        }
        for block in BLOCKS
    ]
    plain = {"window": 1, "stride": 1, "padding": 0, "groups": 1, "activation": "none"}
    layers.append({"op": "global_average_pool", "name": "pool", "channels": 12, **plain})
    layers.append({"op": "linear", "name": "head", "channels": CLASS_COUNT, **plain})
    preprocessing = {"image_size": SIZE, "resize_size": SIZE, "interpolation": "bilinear"}
    model = {
        "architecture": "blocks",
        "layers": [layer | {"input": index} for index, layer in enumerate(layers)],
        "class_names": list(map(str, range(CLASS_COUNT))),
        "preprocessing": preprocessing | {"mean": MEAN, "std": STD},
        "target": "onnxruntime",
        "full_range_weights": False,
    }
    header = {"qat_train.format_version": "1", "qat_train.kind": "float"}
    return header | {"qat_train.model": json.dumps(model)}


def small_batches(steps: int, batch: int = 6) -> Tensors:
    return random_batches(steps, batch, SIZE, CLASS_COUNT)


def probe_small(folder: Path, recipe: Recipe, inputs: Tensors) -> Tensors:
    return probe(folder, recipe, inputs, metadata())


def weight_config(limit: int) -> Any:
    weight = AO.FakeQuantize.with_args(
        observer=AO.MovingAveragePerChannelMinMaxObserver,
        quant_min=-limit,
        quant_max=limit,
        dtype=torch.qint8,
        qscheme=torch.per_channel_symmetric,
    )
    return AO.QConfig(activation=nn.Identity, weight=weight)


class SmallModel(nn.Module):
    """It runs in float until `quantize_weights`. A subclass supplies the activation quantizers."""

    def __init__(self) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.layers: dict[str, Any] = {}
        for block in BLOCKS:
            fuses_relu = block.activation == "relu" and not block.residual
            layer = (FUSED.ConvBnReLU2d if fuses_relu else FUSED.ConvBn2d)(
                block.inputs,
                block.channels,
                block.window,
                block.stride,
                block.window // 2,
                groups=block.channels if block.depthwise else 1,
                bias=False,
                qconfig=weight_config(block.weight_limit),
            )
            with torch.no_grad():
                layer.bn.weight.uniform_(0.5, 5 if block.activation == "relu6" else 1.5)
                layer.bn.weight[1::5] *= -1
                layer.bn.bias.normal_(0.3, 0.5)
                layer.bn.running_mean.normal_(0, 0.2)
                layer.bn.running_var.uniform_(0.2, 1)
            self.layers[block.name] = layer
        self.layers["head"] = QAT.Linear(12, CLASS_COUNT, qconfig=weight_config(64))
        for name, layer in self.layers.items():
            layer.weight_fake_quant.disable_observer()
            layer.weight_fake_quant.disable_fake_quant()
            self.add_module(name, layer)

    def float_state(self) -> Tensors:
        return {
            name: tensor.clone()
            for name, tensor in self.state_dict().items()
            if "fake_quant" not in name and tensor.is_floating_point()
        }

    def quantize_weights(self, scales: Tensors) -> None:
        for name, layer in self.layers.items():
            quantizer = layer.weight_fake_quant
            quantizer.scale = scales[f"{name}.weight_scale"]
            quantizer.zero_point = torch.zeros_like(quantizer.scale, dtype=torch.int32)
            quantizer.enable_fake_quant()

    def quantized(self, name: str, values: torch.Tensor) -> torch.Tensor:
        return values

    def forward(self, images: torch.Tensor) -> Any:
        outputs: Tensors = {}
        values = self.quantized("input.output", images)
        for block in BLOCKS:
            values = self.layers[block.name](values)
            if block.residual:
                values = (
                    self.quantized(f"{block.name}.before_add", values) + outputs[block.residual]
                )
            if block.activation != "none":
                values = getattr(nn.functional, block.activation)(values)
            values = outputs[block.name] = self.quantized(f"{block.name}.output", values)
        pooled = self.quantized("pool.output", values.mean((2, 3), keepdim=True))
        return self.layers["head"](pooled.flatten(1))


def fitted_weight_scales(state: Tensors) -> Tensors:
    """The scales at which each channel's largest folded weight gets the largest code."""
    scales = {"head.weight_scale": state["head.weight"].abs().amax(1) / 64}
    for block in BLOCKS:
        name = block.name
        factors = state[f"{name}.bn.weight"] / (state[f"{name}.bn.running_var"] + 1e-5).sqrt()
        largest = state[f"{name}.weight"].abs().amax((1, 2, 3)) * factors.abs()
        scales[f"{name}.weight_scale"] = largest / block.weight_limit
    return scales


def given_grids() -> Tensors:
    tensors = {}
    for name, (scale, zero_point) in GRIDS.items():
        tensors[f"{name}.scale"] = torch.tensor(scale)
        tensors[f"{name}.zero_point"] = torch.tensor(float(zero_point))
        tensors[f"{name}.range"] = scale * torch.tensor([zero_point, 255.0 - zero_point])
    return tensors
