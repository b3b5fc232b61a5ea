"""Holds what qat-train makes of any exporter's ONNX file to ONNX Runtime, fed by Pillow."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from onnx_models import distance, float_logits
from PIL import Image
from support import evaluate, make_recipe, read_metadata, read_metrics, train


def preprocessing_of(output: Path) -> dict[str, Any]:
    card = json.loads(read_metadata(output / "float.safetensors")["qat_train.model"])
    return dict(card["preprocessing"])


def pillow_pixels(split: Path, steps: dict[str, Any]) -> np.ndarray:
    """NHWC bytes, in the model's channels, as docs/apps.md says to prepare them."""
    height, width = np.broadcast_to(steps["image_size"], 2).tolist()
    tall, wide = np.broadcast_to(steps["resize_size"], 2).tolist()
    pixels = []
    for path in sorted(split.glob("*/*")):
        image = Image.open(path).convert("RGB")
        size = (
            max(wide, tall * image.width // image.height),
            max(tall, wide * image.height // image.width),
        )
        image = image.resize(
            (wide, tall) if "crop_mode" in steps else size, Image.Resampling.BILINEAR
        )
        left, top = round((image.width - width) / 2), round((image.height - height) / 2)
        image = image.crop((left, top, left + width, top + height))
        pixels.append(
            np.atleast_3d(image.convert("L") if steps.get("channels") == "grey" else image)
        )
    return np.stack(pixels)[..., :: -1 if steps.get("channels") == "bgr" else 1].copy()


def planes_of(pixels: np.ndarray, steps: dict[str, Any]) -> np.ndarray:
    mean, std = (np.float32(steps[key][: pixels.shape[3]]) for key in ("mean", "std"))
    return ((pixels / np.float32(255) - mean) / std).transpose(0, 3, 1, 2)


def logits_of(path: Path, pixels: np.ndarray, steps: dict[str, Any]) -> torch.Tensor:
    """From before any softmax, in whichever layout and type the file takes."""
    model = onnx.load(path)
    if softmaxes := [node for node in model.graph.node if node.op_type == "Softmax"]:
        model.graph.output.insert(0, onnx.ValueInfoProto(name=softmaxes[-1].input[0]))
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    if path.name != "int8.onnx":
        # It would merge zeros into a max pool's padding, which then counts for nothing.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    (taken,) = session.get_inputs()
    images = pixels.transpose(0, 3, 1, 2) if "uint8" in taken.type else planes_of(pixels, steps)
    if len(taken.shape) == 3:
        images = images[:, 0]
    elif taken.shape[1] != images.shape[1]:
        images = images.transpose(0, 2, 3, 1)
    rows = [session.run(None, {taken.name: image[None].copy()})[0].ravel() for image in images]
    return torch.tensor(np.stack(rows))


@dataclass(frozen=True)
class Findings:
    steps: dict[str, Any]
    relative: float  # Our float logits' largest error, over ONNX Runtime's largest logit.
    imported: float  # Their distance, as a share of what tells the images apart.
    quantized: float  # Likewise for the int8 file.
    simulated: float  # The distance between the int8 file's logits and our simulation's.
    losses: list[float]


def findings_for(
    path: Path, images: Path, folder: Path, reference: Path | None = None, **sections: Any
) -> Findings:
    """`reference` computes the same, for a file that ONNX Runtime does not run."""
    recipe = make_recipe(images, **{"phases": [{"kind": "qat", "steps": 3, "lr": 1e-6}]} | sections)
    recipe["model"] = {"onnx": path, "head": "keep"}
    if "image_size" not in sections.get("data", {}):
        del recipe["data"]["image_size"]
    output = train(folder, recipe).output
    steps = preprocessing_of(output)
    pixels = pillow_pixels(images / "val", steps)
    wanted, ours = logits_of(reference or path, pixels, steps), float_logits(output, images)
    exported = logits_of(output / "int8.onnx", pixels, steps)
    simulated = evaluate(output / "int8.safetensors", images, folder)[1]["logits"]
    assert torch.equal(evaluate(output / "int8.onnx", images, folder)[1]["logits"], exported)
    return Findings(
        steps,
        float((ours - wanted).abs().max() / wanted.abs().max()),
        distance(ours, wanted),
        distance(exported, wanted),
        distance(simulated, exported),
        [row["loss"] for row in read_metrics(output, event="train")],
    )
