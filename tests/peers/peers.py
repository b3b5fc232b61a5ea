"""What torchvision, Pillow and ONNX Runtime make of the same inputs."""

import re
from pathlib import Path
from typing import Any

import onnxruntime
import torch
import torchvision
from support import CLASSES, MEAN, STD, Tensors
from torch import nn
from torchvision import transforms

EPSILON = torch.finfo(torch.float32).eps
# Two float32 programs that add in different orders have errors of one order of magnitude.
ERROR_RATIO = 10


def assert_as_accurate(ours: Tensors, single: Tensors, double: Tensors) -> None:
    """Holds our distance from a peer's float64 results to that of its own float32 results."""
    assert double
    faults = []
    for name, exact in double.items():
        assert ours[name].shape == exact.shape, name
        # The peer can be lucky, most of all on a small tensor.
        peer_error = max(float((single[name] - exact).norm()), EPSILON * float(exact.norm()))
        error = float((ours[name] - exact).norm())
        if not error <= ERROR_RATIO * peer_error:
            faults.append(f"{name}: off by {error:.3g}, and the peer by {peer_error:.3g}")
    assert not faults, "\n".join(faults)


def pillow_images(split: Path, size: int, resize: int = 0) -> tuple[torch.Tensor, torch.Tensor]:
    """A split's normalized images and labels, from torchvision's validation pipeline."""
    steps = [
        transforms.Resize(resize or round(size * 256 / 224)),
        transforms.CenterCrop(size),
        transforms.ToTensor(),
        transforms.Normalize(MEAN, STD),
    ]
    folder = torchvision.datasets.ImageFolder(split, transforms.Compose(steps))
    return torch.stack([image for image, _ in folder]), torch.tensor(folder.targets)


def as_in_transformers(name: str) -> str:
    """That library's name for a tensor of torchvision's ResNets."""
    name = re.sub(r"^conv1", "embedder.embedder.convolution", name)
    name = re.sub(r"^bn1", "embedder.embedder.normalization", name)
    name = re.sub(r"^layer(\d)", lambda found: f"encoder.stages.{int(found[1]) - 1}.layers", name)
    for old, new, end in (("conv", "convolution", 0), ("bn", "normalization", 1)):
        name = name.replace(f"downsample.{end}", f"shortcut.{new}")
        for number in range(3):
            name = name.replace(f".{old}{number + 1}.", f".layer.{number}.{new}.")
    return name.replace("fc.", "classifier.1.") if name.startswith("fc.") else "resnet." + name


def torchvision_model(name: str, classes: int = len(CLASSES), **options: Any) -> Any:
    torch.manual_seed(0)
    return torchvision.models.get_model(name, num_classes=classes, **options)


@torch.no_grad()
def settled_model(
    name: str, images: torch.Tensor, classes: int = len(CLASSES), **options: Any
) -> Any:
    """Random weights with batch norms as after training: varied, and fitted to `images`.

    With a new model's statistics, the signal dies out in eval mode and all logits are alike.
    """
    model = torchvision_model(name, classes, **options)
    norms = [module for module in model.modules() if isinstance(module, nn.BatchNorm2d)]
    momenta = [norm.momentum for norm in norms]
    for norm in norms:
        norm.weight.uniform_(0.5, 1.5)
        # Mostly above zero, since a deep random network that cuts half its signal is chaotic.
        norm.bias.uniform_(0.5, 2.5)
        norm.momentum = 1.0
    model.train()(images)
    for norm, momentum in zip(norms, momenta, strict=True):
        norm.momentum = momentum
    return model.eval()


@torch.no_grad()
def pretrained_stand_in(name: str, split: Path, size: int, alter: Any = None) -> Tensors:
    """The weights of a settled model whose head assigns an image to the nearest class mean.

    `alter` may change the tensors before the head is fitted.
    """
    images, labels = pillow_images(split, size)
    model = settled_model(name, images)
    if alter:
        alter(model.state_dict())
    head = [module for module in model.modules() if isinstance(module, nn.Linear)][-1]
    seen: list[torch.Tensor] = []
    head.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    model(images)
    centre = seen[0].mean(0)
    means = (
        torch.stack([seen[0][labels == label].mean(0) for label in range(len(CLASSES))]) - centre
    )
    lengths = means.square().sum(1)
    head.weight.copy_(4 * means / lengths.mean())
    head.bias.copy_(-2 * lengths / lengths.mean() - head.weight @ centre)
    return dict(model.state_dict())


def onnx_runtime_logits(path: Path, images: torch.Tensor, batch_size: int) -> torch.Tensor:
    """With default options, as a user would load the file."""
    session = onnxruntime.InferenceSession(path)
    (given,) = session.get_inputs()
    results = [
        session.run(None, {given.name: part.numpy()}) for part in torch.split(images, batch_size)
    ]
    return torch.cat([torch.from_numpy(logits) for (logits,) in results])
