"""A few layers as a graph for the probe, and as PyTorch functions with quantizers left open."""

import json
from collections.abc import Callable
from typing import Any

import torch
from support import MEAN, STD, Tensors, normalized
from torch.nn import functional

CLASS_COUNT = 5
WIDTH = 8
SIZE = 6
CONVOLUTIONS = {"stem": (3, 3), "depthwise": (1, 3), "project": (WIDTH, 1)}

# Each takes a quantizer's or a layer's name, and the tensor to quantize.
Quantize = Callable[[str, torch.Tensor], torch.Tensor]


def layer(op: str, name: str, source: int, window: int = 1, **more: Any) -> dict[str, Any]:
    links = {"op": op, "name": name, "input": source, "channels": WIDTH, "groups": 1}
    shape = {"window": window, "stride": 1, "padding": window // 2, "activation": "none"}
    return links | shape | more


def conv(name: str, source: int, window: int = 1, **more: Any) -> dict[str, Any]:
    norm = {"name": f"{name}.bn", "eps": 1e-5, "momentum": 0.1}
    return layer("conv", name, source, window, norm=norm, **more)


def metadata_of(layers: list[dict[str, Any]]) -> dict[str, str]:
    sizes = {"image_size": SIZE, "resize_size": SIZE, "interpolation": "bilinear"}
    model = {
        "architecture": "tiny",
        "layers": layers,
        "class_names": list(map(str, range(layers[-1]["channels"]))),
        "preprocessing": sizes | {"mean": MEAN, "std": STD},
        "target": "onnxruntime",
        "full_range_weights": False,
    }
    header = {"qat_train.format_version": "1", "qat_train.kind": "float"}
    return header | {"qat_train.model": json.dumps(model)}


METADATA = metadata_of(
    [
        conv("stem", 0, 3, activation="relu"),
        conv("depthwise", 1, 3, groups=WIDTH, activation="hardswish"),
        conv("project", 2, residual=1),
        layer("global_average_pool", "pool", 3),
        layer("linear", "head", 4, channels=CLASS_COUNT),
    ]
)


def float_state() -> Tensors:
    random = torch.Generator().manual_seed(0)

    def normal(*shape: int, mean: float = 0, std: float = 1) -> torch.Tensor:
        return mean + std * torch.randn(shape, generator=random)

    state = {"head.weight": normal(CLASS_COUNT, WIDTH), "head.bias": normal(CLASS_COUNT)}
    for name, (inputs, window) in CONVOLUTIONS.items():
        state[f"{name}.weight"] = normal(WIDTH, inputs, window, window) / (inputs**0.5 * window)
        state[f"{name}.bn.weight"] = normal(WIDTH, mean=1, std=0.2) * torch.tensor([1] * 7 + [-1])
        state[f"{name}.bn.bias"] = normal(WIDTH, mean=0.2, std=0.3)
        state[f"{name}.bn.running_mean"] = normal(WIDTH, std=0.2)
        state[f"{name}.bn.running_var"] = normal(WIDTH, mean=1, std=0.1)
    return state


def norm_factors(state: Tensors, name: str) -> torch.Tensor:
    """Shaped to multiply the layer's weights."""
    if name == "head":
        return torch.ones(CLASS_COUNT, 1)
    factors = state[f"{name}.bn.weight"] / (state[f"{name}.bn.running_var"] + 1e-5).sqrt()
    return factors.view(-1, 1, 1, 1)


def unchanged(_: str, values: torch.Tensor) -> torch.Tensor:
    return values


def forward(
    state: Tensors,
    images: torch.Tensor,
    activations: Quantize = unchanged,
    weights: Quantize = unchanged,
    folds: bool = True,
    live: bool = False,
) -> torch.Tensor:
    """The logits of uint8 NHWC images. `weights` gets each layer's name and its unfolded ones."""

    def convolve(name: str, values: torch.Tensor) -> torch.Tensor:
        weight = weights(name, state[f"{name}.weight"])
        groups = values.shape[1] // weight.shape[1]
        values = functional.conv2d(values, weight, padding=weight.shape[-1] // 2, groups=groups)
        if folds:
            values = values / norm_factors(state, name).view(1, -1, 1, 1)
        norm = [state[f"{name}.bn.{key}"] for key in ("running_mean", "running_var")]
        affine = [state[f"{name}.bn.{key}"] for key in ("weight", "bias")]
        return functional.batch_norm(values, *(t.clone() for t in norm), *affine, training=live)

    values = activations("input.output", normalized(images, state["head.bias"].dtype))
    stem = activations("stem.output", convolve("stem", values).relu())
    values = activations("depthwise.before_activation", convolve("depthwise", stem))
    values = activations("depthwise.output", functional.hardswish(values))
    values = activations("project.before_add", convolve("project", values))
    values = activations("project.output", values + stem)
    values = activations("pool.output", values.mean((2, 3)))
    logits = functional.linear(values, weights("head", state["head.weight"]), state["head.bias"])
    return activations("head.output", logits)
