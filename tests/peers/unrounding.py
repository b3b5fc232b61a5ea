"""Holds an export to the float model that it came from, with no allowance for noise.

Each of its constants must be the nearest code, each grid must fit its tensor, and with the rounding
taken out the file must be the float model again.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from peers import pillow_images
from PIL import Image
from qdq_files import constants_of, layers_of, outputs_as_written, with_outputs, without_rounding
from support import FP32, NO_PASSES, Tensors, read_tensors

# With these, a batch of images that have the crop's size is the same in Python as in qat-train.
WHOLE_IMAGES = {"crop_scale": [1, 1], "crop_ratio": [1, 1], "flip_probability": 0}
# In steps: half of one from rounding the zero point, and 255 * 2e-4 for two float32 programs.
END_ERROR = 0.55


def one_batch(images: Path, size: int, root: Path) -> tuple[dict[str, Any], torch.Tensor]:
    """Recipe sections that fit the ranges to one batch and keep them there, and that batch.

    No value of it is then clipped. Validation has the same files.
    """
    for path in images.glob("train/*/00[01].png"):
        for split in ("train", "val"):
            copy = root / split / path.relative_to(images / "train")
            copy.parent.mkdir(parents=True, exist_ok=True)
            Image.open(path).resize((size, size)).save(copy)
    pixels, _ = pillow_images(root / "train", size, resize=size)
    sections = {
        "data": {"root": root, "image_size": size, "batch_size": len(pixels), **WHOLE_IMAGES},
        "quantization": {"calibration_images": len(pixels), "range_momentum": 1e-9} | NO_PASSES,
        "runtime": FP32,
    }
    return sections, pixels


def folded_constants(model: onnx.ModelProto, state: Tensors) -> dict[str, np.ndarray]:
    """The float values that the file's weights, gains and biases stand for, under its names."""
    constants, folded = constants_of(model), {}
    for layer in layers_of(model):
        name = layer["name"]
        if f"{name}.weight.codes" not in constants:
            continue
        weights = state[f"{name}.weight"].flatten(1)
        biases = state.get(f"{name}.bias", torch.zeros(len(weights)))
        if norm := layer.get("norm"):
            keys = ("weight", "bias", "running_mean", "running_var")
            gamma, beta, mean, variance = (state[f"{norm['name']}.{key}"] for key in keys)
            factors = gamma / (variance + norm["eps"]).sqrt()
            biases = beta - factors * mean
            if f"{name}.gain" in constants:
                folded[f"{name}.gain"] = factors.numpy()
            else:
                weights = weights * factors[:, None]
        folded[f"{name}.weight"] = weights.numpy().reshape(constants[f"{name}.weight.codes"].shape)
        folded[f"{name}.bias"] = biases.numpy()
    return folded


def wrong_constants(
    constants: dict[str, np.ndarray],
    folded: dict[str, np.ndarray],
    weight_codes: tuple[float, float] = (-np.inf, np.inf),
    short_biases: bool = False,
) -> dict[str, float]:
    """The tensors that are not the nearest to `folded`, with their error over what is allowed.

    Weights may be clipped to `weight_codes`. Short biases are first rounded to 8 bits.
    """
    faults = {}
    for name, values in folded.items():
        # The fold has a few float32 roundings of 2^-24, which a large bias shows in its code.
        allowed = 2**-20 * np.abs(values).max()
        values = values.reshape(len(values), -1).T.astype(float)
        if name in constants:
            ours = constants[name].flatten()
        else:
            scale, zero_point = constants[f"{name}.scale"], constants[f"{name}.zero_point"]
            codes = constants[f"{name}.codes"].reshape(values.T.shape).T
            ours, allowed = (codes.astype(float) - zero_point) * scale, allowed + scale / 2
            if name.endswith(".weight"):
                values = values.clip(*((float(end) - zero_point) * scale for end in weight_codes))
            elif short_biases:
                step = 2 ** np.ceil(np.log2(np.abs(values).max(initial=1e-30) / 128))
                values, allowed = values.clip(None, 127 * step), allowed + step / 2
        errors = np.abs(ours - values)
        if not (errors <= allowed).all():
            faults[name] = float((errors / allowed).max())
    return faults


@dataclass(frozen=True)
class Unrounded:
    logits: torch.Tensor
    misfits: dict[str, float]  # Constants and ends of grids, with their error over what is allowed.


def unrounded(output: Path, pixels: torch.Tensor) -> Unrounded:
    """For a run of the default target that `one_batch` calibrated."""
    model = onnx.load(output / "int8.onnx")
    state = read_tensors(output / "checkpoint.safetensors")
    constants, folded = constants_of(model), folded_constants(model, state)
    activations = {f"{layer['name']}.output": layer["activation"] for layer in layers_of(model)}

    def is_an_activation(name):
        return name.endswith(".gate") or activations.get(name) in ("relu", "relu6", "hardsigmoid")

    # A smooth curve may be rounded at a scale that is up to 0.2% wider, to keep clear of ties.
    unwidened = {
        name: scale
        for name, widened in constants.items()
        if name.endswith(".write_scale")
        if widened / (scale := constants[name.replace(".write_scale", ".scale")]) < 1.0021
    }
    # A gate's grid is 0..1, whatever it sees.
    fitted = [
        name
        for name in (key.removesuffix(".range") for key in state if key.endswith(".range"))
        if activations.get(name) not in ("sigmoid", "hardsigmoid")
    ]
    bare = without_rounding(model, is_an_activation, folded | unwidened)
    values = outputs_as_written(with_outputs(bare, fitted), {"images": pixels.numpy()})

    misfits = wrong_constants(constants, folded)
    for name in fitted:
        seen = np.array([min(values[name].min(), 0), max(values[name].max(), 0)])
        codes = seen / constants[f"{name}.scale"] + constants[f"{name}.zero_point"]
        if not (error := np.abs(codes - [0, 255]).max()) <= END_ERROR:
            misfits[name] = float(error / END_ERROR)
    return Unrounded(torch.tensor(values["logits"]), misfits)
