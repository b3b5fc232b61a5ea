"""Compares timm's ResNet-18 accuracy with qat-train's: in float, and in int8 after a short QAT run.

    python tests/bench/timm_accuracy.py model.safetensors DATA_ROOT [--set KEY=VALUE]...

The weights are those of timm/resnet18.a1_in1k. DATA_ROOT/train needs all 1,000 ImageNet classes;
DATA_ROOT/val may lack some. Exits with 1 if the float top-1 differs, or int8 loses over a point.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
import yaml
from safetensors.torch import load_file
from timm.data.transforms_factory import create_transform
from timm.models import create_model
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder

MODEL = "resnet18.a1_in1k"
# Batch norm is frozen from the start: with 12 live steps first, int8 lost 1.7 points and not 0.8.
PHASES = [{"kind": "freeze_bn", "steps": 12, "lr": 1e-4}, {"kind": "freeze_ranges", "steps": 6}]
MOST_POINTS_LOST = 1.0


def preprocessing_of(config: dict[str, Any]) -> dict[str, Any]:
    size = config["input_size"][-1]
    return {
        "image_size": size,
        "resize_size": int(size / config["crop_pct"]),
        "interpolation": config["interpolation"],
        "mean": list(config["mean"]),
        "std": list(config["std"]),
    }


def timm_score(model: Any, root: Path) -> dict[str, float]:
    keys = ("input_size", "crop_pct", "interpolation", "mean", "std")
    transform = create_transform(**{key: model.pretrained_cfg[key] for key in keys})
    images = ImageFolder(root / "val", transform)
    classes = sorted(folder.name for folder in (root / "train").iterdir() if folder.is_dir())
    labels = torch.tensor([classes.index(images.classes[target]) for target in images.targets])
    with torch.inference_mode():
        logits = torch.cat([model(batch) for batch, _ in DataLoader(images, batch_size=32)])
    hits = logits.topk(5).indices == labels[:, None]
    return {f"top{k}": 100 * int(hits[:, :k].sum()) / len(images) for k in (1, 5)}


def our_scores(program: Path, recipe: dict[str, Any], overrides: list[str]) -> dict[str, Any]:
    """The last score of each of the float, simulated and int8 models."""
    with tempfile.TemporaryDirectory() as name:
        path, output = Path(name) / "recipe.yaml", Path(name) / "run"
        path.write_text(yaml.safe_dump(recipe))
        settings = [word for override in overrides for word in ("--set", override)]
        subprocess.run([program, path, "--output", output, *settings], check=True)
        rows = map(json.loads, (output / "metrics.jsonl").read_text().splitlines())
        return {row["model"]: row for row in rows if row["event"] == "eval"}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("weights", type=Path, help="the model.safetensors of timm/" + MODEL)
    parser.add_argument("root", type=Path, help="holds train/ and val/")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    build = Path(os.environ.get("QAT_BUILD_DIR", Path(__file__).resolve().parents[2] / "build"))

    model: Any = create_model(MODEL).eval()
    model.load_state_dict(load_file(arguments.weights))
    recipe = {
        "model": {"name": "resnet18", "weights": str(arguments.weights)},
        "data": {"root": str(arguments.root), **preprocessing_of(model.pretrained_cfg)},
        "quantization": {"calibration_images": 256},
        "phases": PHASES,
    }
    scores = {"timm": timm_score(model, arguments.root)}
    scores |= our_scores(build / "qat-train", recipe, arguments.set)
    for name, score in scores.items():
        print(f"{name:<10} top-1 {score['top1']:6.2f}%  top-5 {score['top5']:6.2f}%")

    top1 = {name: score["top1"] for name, score in scores.items()}
    same_float = abs(top1["float"] - top1["timm"]) < 1e-6
    return 0 if same_float and top1["int8"] >= top1["float"] - MOST_POINTS_LOST else 1


if __name__ == "__main__":
    sys.exit(main())
