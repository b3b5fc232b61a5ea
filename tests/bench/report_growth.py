"""How the report's time grows with a model's depth. ROOT holds train/ and val/."""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import torch
from measuring import BUILD, print_heading, print_row, train
from torch import nn

SIDE, CHANNELS = 56, 32


def report_seconds(root, layers, folder):
    torch.manual_seed(0)
    blocks = [
        (nn.Conv2d(CHANNELS if index else 3, CHANNELS, 3, padding=1), nn.ReLU())
        for index in range(layers)
    ]
    for convolution, _ in blocks:
        nn.init.kaiming_normal_(convolution.weight)
    head = nn.Linear(CHANNELS, len(list((root / "train").iterdir())))
    model = nn.Sequential(*sum(blocks, ()), nn.AdaptiveAvgPool2d(1), nn.Flatten(), head)
    torch.onnx.export(model, torch.zeros(1, 3, SIDE, SIDE), folder / "model.onnx", dynamo=False)
    recipe = {
        "model": {"onnx": folder / "model.onnx", "head": "keep"},
        "data": {"root": root},
        "quantization": {"calibration_images": 32},
        "phases": [{"kind": "ptq"}],
        "runtime": {"report_images": 0},
    }
    train(folder, recipe, "--device=cpu")
    start = time.perf_counter()
    subprocess.run([BUILD / "qat-train", "report", folder / "run"], check=True, capture_output=True)
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    root = parser.parse_args().root.resolve()
    print_heading("Layers", "Seconds")
    for layers in (10, 20, 100, 200):
        with tempfile.TemporaryDirectory() as folder:
            print_row(layers, f"{report_seconds(root, layers, Path(folder)):.1f}")


if __name__ == "__main__":
    main()
