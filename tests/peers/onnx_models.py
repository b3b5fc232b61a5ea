"""Exports PyTorch models to ONNX, and holds what qat-train makes of them to ONNX Runtime."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import torchvision
from peers import onnx_runtime_logits, pillow_images
from support import CLASSES, Recipe, evaluate, make_recipe, train
from torch import nn
from unrounding import one_batch, unrounded


@dataclass(frozen=True)
class Export:
    dynamo: bool
    opset: int
    folds: bool = True  # Constants, and batch norm with them.
    batch: int | None = None  # None leaves it open.

    def __str__(self) -> str:
        exporter = "dynamo" if self.dynamo else "script"
        folding = "folded" if self.folds else "unfolded"
        return f"{exporter}-{self.opset}-{folding}-batch{self.batch or 'N'}"


def build(name: str, classes: int = len(CLASSES)) -> nn.Module:
    """One of torchvision's models, or for `timm/NAME` one of timm's."""
    torch.manual_seed(0)
    if name.startswith("timm/"):
        import timm  # It takes seconds to load.

        return timm.create_model(name.removeprefix("timm/"), num_classes=classes)
    # These two are as with pretrained weights.
    options = {"aux_logits": False, "transform_input": True, "init_weights": False}
    extra = options if name in ("googlenet", "inception_v3") else {}
    return torchvision.models.get_model(name, num_classes=classes, **extra)


@torch.no_grad()
def settle(model: nn.Module, images: torch.Tensor) -> nn.Module:
    """Varies a new model's weights as training would, so that its logits depend on the image."""
    model.eval()
    layers = [module for module in model.modules() if isinstance(module, nn.Conv2d | nn.Linear)]
    norms = [m for m in model.modules() if isinstance(m, nn.BatchNorm2d | nn.BatchNorm1d)]
    for layer in layers:
        nn.init.kaiming_normal_(layer.weight, nonlinearity="linear" if norms else "relu")
        if layer.bias is not None:
            layer.bias.uniform_(0, 0.2)
    for norm in norms:
        norm.weight.uniform_(0.3, 0.7)
        # Mostly above zero, since a deep random network that cuts half its signal is chaotic.
        norm.bias.uniform_(0.2, 1.2)
        norm.momentum = 1.0
        norm.train()
    model(images)
    for norm in norms:
        norm.momentum = 0.1
    return model.eval()


def export(model: nn.Module, path: Path, size: int, how: Export) -> Path:
    """The dynamo exporter keeps the weights in a file of their own."""
    options: dict[str, Any] = {"input_names": ["x"], "opset_version": how.opset}
    if how.dynamo:
        options |= {"optimize": how.folds, "external_data": True, "verbose": False}
        options["dynamic_shapes"] = None if how.batch else [{0: "batch"}]
    else:
        options["do_constant_folding"] = how.folds
        options["dynamic_axes"] = None if how.batch else {"x": {0: "batch"}}
    with warnings.catch_warnings(action="ignore"):
        example = torch.zeros(how.batch or 2, 3, size, size)
        torch.onnx.export(model, (example,), path, dynamo=how.dynamo, **options)
    return path


def onnx_recipe(path: Path, images: Path, size: int, head: str = "keep", **sections: Any) -> Recipe:
    """These models are random, so `keep` must vouch for a head that scores at chance."""
    data = {"image_size": size, "batch_size": 6, "crop_scale": [0.7, 1]} | sections.pop("data", {})
    recipe = make_recipe(images, data=data, **sections)
    return recipe | {"model": {"onnx": str(path), "head": head}}


def distance(logits: torch.Tensor, wanted: torch.Tensor) -> float:
    """As a share of what tells the images apart, so that constant logits cannot pass."""
    assert logits.shape == wanted.shape
    return float((logits - wanted).norm() / (wanted - wanted.mean(0)).norm())


def float_logits(output: Path, images: Path) -> torch.Tensor:
    return evaluate(output / "float.safetensors", images, output.parent)[1]["logits"]


# Logits that no linear layer gives end in float operators. One flipped code is far above this.
FLOAT_ROUNDING = 1e-5


@dataclass(frozen=True)
class Distances:
    imported: float  # Of our float logits from ONNX Runtime's for the given file.
    unrounded: float  # Of the int8 file's logits without its rounding from the same.
    simulated: float  # Of our simulated logits from those of the int8 file.
    misfits: dict[str, float]  # See Unrounded.


def through_qat(path: Path, images: Path, size: int, batch: int | None, folder: Path) -> Distances:
    """Takes steps at a rate of zero, so that the given file still predicts the model."""
    sections, seen = one_batch(images, size, folder / "batch")
    phases = [{"kind": "freeze_bn", "steps": 2, "lr": 0}, {"kind": "freeze_ranges", "steps": 1}]
    output = train(folder, onnx_recipe(path, images, size, phases=phases, **sections)).output
    bare = unrounded(output, seen)
    pixels, _ = pillow_images(images / "val", size)
    wanted = onnx_runtime_logits(path, pixels, batch or len(pixels))
    exported = onnx_runtime_logits(output / "int8.onnx", pixels, len(pixels))
    simulated = evaluate(output / "int8.safetensors", images, folder)[1]["logits"]
    return Distances(
        distance(float_logits(output, images), wanted),
        distance(bare.logits, onnx_runtime_logits(path, seen, batch or len(seen))),
        distance(simulated, exported),
        bare.misfits,
    )
