"""A whole `ptq` run beside NNCF's, in turns. Prints Markdown. It needs `pip install nncf`.

Each is one process that scores the float model, calibrates, writes an int8 file and scores that.
Ours also scores its simulation, and writes its report. ROOT holds train/ and val/ in class folders.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

from measuring import NO_PASSES, print_heading, print_row, spread, train

MODEL, WEIGHTS = "resnet18", "timm/resnet18.a1_in1k"
BATCH_SIZE = 32


def run_nncf(root, calibration_images, folder):
    """In OpenVINO, NNCF's own runtime, with its bias correction off, as our passes are."""
    os.environ["NNCF_CI"] = "1"  # No telemetry.
    warnings.simplefilter("ignore")
    import nncf
    import openvino
    import timm
    import torch
    from torchvision.datasets import ImageFolder

    nncf.disable_logging()
    model = timm.create_model(f"hf_hub:{WEIGHTS}", pretrained=True).eval()
    steps = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    training = ImageFolder(root / "train", steps)
    validation = ImageFolder(root / "val", steps)
    labels = torch.tensor([training.class_to_idx[name] for name in validation.classes])

    def top1(graph):
        compiled = openvino.compile_model(graph, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
        batches = torch.utils.data.DataLoader(validation, BATCH_SIZE, num_workers=1)
        hits = sum((compiled(x)[0].argmax(1) == labels[y].numpy()).sum() for x, y in batches)
        return 100 * hits / len(validation)

    example = torch.zeros(1, 3, 224, 224)
    floats = openvino.convert_model(model, example_input=example, input=[-1, 3, 224, 224])
    scores = {"float": top1(floats)}
    batches = torch.utils.data.DataLoader(training, BATCH_SIZE, shuffle=True, num_workers=1)
    quantized = nncf.quantize(
        floats,
        nncf.Dataset(batches, lambda batch: batch[0].numpy()),
        subset_size=calibration_images // BATCH_SIZE,
        advanced_parameters=nncf.AdvancedQuantizationParameters(disable_bias_correction=True),
    )
    openvino.save_model(quantized, folder / "int8.xml")
    scores["int8"] = top1(folder / "int8.xml")
    (folder / "scores.json").write_text(json.dumps(scores))


def timed(work):
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        scores = work(Path(folder))
        return time.perf_counter() - start, scores


def compare(root, calibration_images, rounds):
    recipe = {
        "model": {"name": MODEL, "weights": f"hf:{WEIGHTS}"},
        "data": {"root": root},
        "quantization": {"calibration_images": calibration_images} | NO_PASSES,
        "phases": [{"kind": "ptq"}],
    }

    def theirs(folder):
        command = [sys.executable, __file__, root, f"--images={calibration_images}", "--peer"]
        subprocess.run([*command, folder], check=True, stdout=subprocess.DEVNULL)
        return json.loads((folder / "scores.json").read_text())

    tools = {"qat-train": lambda folder: train(folder, recipe, "--device=cpu"), "NNCF": theirs}
    turns = [{name: timed(work) for name, work in tools.items()} for _ in range(rounds)]
    print_heading(f"{calibration_images} images calibrate", "Seconds", "Float", "int8")
    seconds = {name: [turn[name][0] for turn in turns] for name in tools}
    for name, (_, scores) in turns[-1].items():
        print_row(name, spread(seconds[name]), f"{scores['float']:.2f}", f"{scores['int8']:.2f}")
    ratio = statistics.median(seconds["qat-train"]) / statistics.median(seconds["NNCF"])
    print_row("Ours over NNCF's", f"{ratio:.2f}", "", "")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("--images", type=int, default=320, help="to calibrate on")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peer", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.peer:
        run_nncf(args.root, args.images, args.peer)
    else:
        compare(args.root.resolve(), args.images, args.rounds)


if __name__ == "__main__":
    main()
