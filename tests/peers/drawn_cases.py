"""Drawn ONNX models, as qat-convert-models imports, calibrates and exports them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx
import torch
from onnx_drawn_models import draw_model
from support import (
    Tensors,
    normalized,
    random_batches,
    read_tensors,
    run_program,
    write_recipe,
    write_tensors,
)

IMAGES = 12


@dataclass(frozen=True)
class Case:
    folder: Path
    model: onnx.ModelProto
    quantization: dict
    images: torch.Tensor
    pixels: torch.Tensor
    wanted: torch.Tensor

    @property
    def refusal(self) -> str | None:
        return (self.folder / "refusal").read_text() if (self.folder / "refusal").exists() else None

    @property
    def logits(self) -> Tensors:
        return read_tensors(self.folder / "logits.safetensors")


def write_case(seed: int, folder: Path, quantization: dict) -> Case:
    size = 6 + seed % 7
    images = random_batches(1, IMAGES, size, 2, seed)["images"][0]
    pixels = normalized(images)
    drawn = draw_model(seed, pixels.numpy())
    recipe = {
        "model": {"onnx": folder / "model.onnx"},
        "data": {"root": "unused", "image_size": size},
        "quantization": quantization,
    }
    write_recipe(folder / "recipe.yaml", recipe)
    write_tensors(folder / "images.safetensors", {"images": images})
    onnx.save(drawn.model, folder / "model.onnx")
    return Case(folder, drawn.model, quantization, images, pixels, torch.from_numpy(drawn.logits))


def converted(root: Path, seeds: range, quantizations: Sequence[dict]) -> list[Case]:
    cases = [
        write_case(seed, root / str(seed), quantizations[seed % len(quantizations)])
        for seed in seeds
    ]
    run_program("qat-convert-models", *(case.folder for case in cases))
    return cases
