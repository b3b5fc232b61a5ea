"""Our loader beside torchvision's, in turns, in images per second of one core's CPU time."""

import argparse
import json
import statistics
import subprocess
import time
from pathlib import Path

import torch
from PIL import Image
from torchvision import datasets, io, transforms
from torchvision.transforms import v2

ROOT = Path(__file__).resolve().parents[2]


def peers():
    """Like ours, each ends with 224 x 224 bytes. None pays for batching or for worker processes."""
    on_tensors = v2.Compose([v2.RandomResizedCrop(224), v2.RandomHorizontalFlip()])
    steps = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip()]
    on_pillow = transforms.Compose([*steps, transforms.PILToTensor()])

    def with_pillow(path):
        image = Image.open(path)
        return on_pillow(image if image.mode == "RGB" else image.convert("RGB"))

    return {
        "torchvision, tensors": lambda path: on_tensors(io.decode_image(path, mode="RGB")),
        "torchvision, Pillow": with_pillow,
    }


def rate_of_peer(load, paths, epochs):
    for path in paths:
        load(path)
    start = time.process_time()
    for path in paths * epochs:
        load(path)
    return len(paths) * epochs / (time.process_time() - start)


def our_rate(program, mode, split, epochs):
    printed = subprocess.check_output([program, mode, split, str(epochs)])
    return json.loads(printed)["images_per_cpu_s"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("split", type=Path, help="class folders with some dozens of JPEGs")
    parser.add_argument("--program", type=Path, default=ROOT / "build/qat-data-bench")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()

    torch.set_num_threads(1)
    paths = [path for path, _ in datasets.ImageFolder(args.split).samples]
    epochs = max(400 // len(paths), 1)
    rounds = [
        {name: rate_of_peer(load, paths, epochs) for name, load in peers().items()}
        | {
            f"qat-train, {mode}": our_rate(args.program, mode, args.split, epochs)
            for mode in ("train", "cached", "validate")
        }
        for _ in range(args.rounds)
    ]
    rates = {name: [figures[name] for figures in rounds] for name in rounds[0]}
    best_peer = max(statistics.median(rates[name]) for name in peers())
    for name, all_rates in rates.items():
        median = statistics.median(all_rates)
        spread = f"({min(all_rates):.0f} to {max(all_rates):.0f})"
        print(f"{name:<22} {median:6.0f} images/s {spread:<16} {median / best_peer:5.2f}x")


if __name__ == "__main__":
    main()
