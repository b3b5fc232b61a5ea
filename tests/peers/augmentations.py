"""All that torchvision's RandAugment and TrivialAugmentWide can make of an image."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torchvision.transforms import v2

BINS = 31
POLICIES = {"rand": v2.RandAugment, "trivial": v2.TrivialAugmentWide}


@dataclass(frozen=True)
class Operation:
    name: str
    magnitude: float
    error: float  # The mean, in levels.


def photograph(width: int, height: int, seed: int) -> Image.Image:
    """Patches of colour at several scales, with some grain. It does not span all levels."""
    random = np.random.default_rng(seed)
    values = 120 + random.normal(0, 3, (height, width, 1))
    for cells, spread in ((3, 25), (9, 20), (27, 8)):
        patches = (128 + random.normal(0, spread, (cells, cells, 3))).clip(0, 255).astype(np.uint8)
        values = values + np.asarray(Image.fromarray(patches).resize((width, height))) - 128.0
    return Image.fromarray(values.clip(20, 230).astype(np.uint8))


def outcomes(
    image: torch.Tensor, policy: str, step: int | None = None
) -> Iterator[tuple[str, float, torch.Tensor]]:
    """Each operation at each sign, and at each step of magnitude or at one. Images are CHW."""
    transform = POLICIES[policy]()
    for name, (magnitudes_of, signed) in transform._AUGMENTATION_SPACE.items():
        magnitudes = magnitudes_of(BINS, *image.shape[1:])
        if magnitudes is None:
            magnitudes = torch.zeros(BINS)
        amounts = set(magnitudes.tolist() if step is None else [magnitudes[step].item()])
        for amount in sorted(amounts | {-amount for amount in amounts if signed}):
            result = transform._apply_image_or_video_transform(
                image, name, amount, v2.InterpolationMode.BILINEAR, {torch.Tensor: None}
            )
            yield name, amount, result


def planar(pixels: np.ndarray) -> torch.Tensor:
    return torch.tensor(pixels).permute(2, 0, 1).contiguous()


def mean_error(first: torch.Tensor, second: torch.Tensor) -> float:
    return (first.float() - second.float()).abs().mean().item()


def nearest_operation(before: np.ndarray, after: np.ndarray, policy: str) -> Operation:
    """Of those that are equally near, the first. Images are HWC."""
    target = planar(after)
    found = (
        Operation(name, amount, mean_error(result, target))
        for name, amount, result in outcomes(planar(before), policy)
    )
    return min(found, key=lambda operation: operation.error)
