"""A small trained model whose channels differ widely in size, as those of real ones do."""

from pathlib import Path
from typing import Any

import torch
from onnx_models import Export, export, onnx_recipe
from peers import onnx_runtime_logits, pillow_images
from support import CLASSES, Recipe, write_image_folders
from torch import nn

SIZE = 24
PTQ = [{"kind": "ptq"}]


def unit(inputs: int, outputs: int, window: int, activation: nn.Module, **more: Any) -> Any:
    conv = nn.Conv2d(inputs, outputs, window, padding=window // 2, bias=False, **more)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), activation)


class Uneven(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = unit(3, 16, 3, nn.ReLU(), stride=2)
        self.expand = unit(16, 64, 1, nn.ReLU6())
        self.depthwise = unit(64, 64, 3, nn.ReLU(), groups=64)
        self.project = unit(64, 16, 1, nn.Identity())
        self.grouped = unit(16, 32, 3, nn.ReLU(), groups=2, stride=2)
        self.last = unit(32, 33, 3, nn.ReLU())
        self.head = nn.Linear(33, len(CLASSES))

    def forward(self, images: torch.Tensor) -> Any:
        stream = self.stem(images)
        stream = stream + self.project(self.depthwise(self.expand(stream)))
        return self.head(self.last(self.grouped(stream)).mean((2, 3)))


def trained(images: torch.Tensor, labels: torch.Tensor) -> Uneven:
    torch.manual_seed(0)
    model = Uneven()
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    for batch in torch.randint(len(labels), (40, 32)):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images[batch]), labels[batch]).backward()
        optimizer.step()
    with torch.no_grad():
        for writer, reader in ((model.expand, model.depthwise), (model.depthwise, model.project)):
            factors = torch.exp(-3 * torch.rand(64))
            factors[0] = 8  # It reaches the clamp of the ReLU6.
            writer[1].weight *= factors
            writer[1].bias *= factors
            reader[0].weight /= factors.view((-1, 1, 1, 1) if reader[0].groups > 1 else (-1, 1, 1))
    return model.eval()


class Subject:
    """The model as a file, with its images. Tests must not write to them."""

    def __init__(self, folder: Path) -> None:
        self.root = write_image_folders(folder / "images", train=32, val=16)
        self.model = trained(*pillow_images(self.root / "train", SIZE))
        self.path = export(self.model, folder / "uneven.onnx", SIZE, Export(False, 17, folds=False))
        self.images = pillow_images(self.root / "val", SIZE)[0]
        with torch.no_grad():
            self.logits = self.model(self.images)

    def recipe(self, phases: Any = PTQ, **quantization: Any) -> Recipe:
        """Without `phases`, it gets the default training."""
        recipe = onnx_recipe(
            self.path,
            self.root,
            SIZE,
            data={"batch_size": 16},
            quantization={"calibration_images": 192} | quantization,
            phases=phases,
        )
        return {key: value for key, value in recipe.items() if value is not None}

    def error(self, output: Path) -> float:
        """Of a run's file in ONNX Runtime from PyTorch's logits, as a share of their spread."""
        logits = onnx_runtime_logits(output / "int8.onnx", self.images, len(self.images))
        return float((logits - self.logits).norm() / (self.logits - self.logits.mean(0)).norm())
