"""Top-1 of ResNet-18 at 4-bit weights and activations, for each quantizer. Prints Markdown."""

import argparse
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measuring import NO_PASSES, print_heading, print_row, train

QUANTIZERS = ["fixed", "lsq", "lsq_plus", "pact", "pact2", "tqt", "dsq", "dorefa"]
OBSERVED = ["fixed", "dsq"]
POST_TRAINING = ["moving_average", "percentile", "mse"]


def recipe_of(args, phases, quantizer="fixed", observer=None):
    four_bits = {"bits": 4} | ({"observer": observer} if observer else {})
    return {
        "model": {"name": "resnet18", "weights": "hf:timm/resnet18.a1_in1k"},
        "data": {
            "root": args.root.resolve(),
            "classes": args.classes.resolve(),
            "head": "subset",
            "image_size": args.image_size,
            "resize_size": args.image_size,
            "crop_scale": [0.5, 1],
            "batch_size": 32,
            "eval_batch_size": 50,
        },
        "quantization": {
            "target": "academic",
            "quantizer": quantizer,
            "weights": four_bits if observer == "mse" else {"bits": 4},
            "activations": four_bits,
            "calibration_images": 128,
            **NO_PASSES,
        },
        "phases": phases,
        "runtime": {"threads": 1},
    }


def scores(recipe):
    with tempfile.TemporaryDirectory() as folder:
        return train(folder, recipe)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="train/ and val/, of some ImageNet classes")
    parser.add_argument("classes", type=Path, help="a list or folder of all 1,000")
    parser.add_argument("--image-size", type=int, default=112)
    parser.add_argument("--steps", type=int, default=62)
    parser.add_argument("--lr", type=float, default=1e-3)
    args = parser.parse_args()

    def training(kind, steps=args.steps):
        schedule = {"lr": args.lr, "optimizer": "adam", "schedule": "cosine"}
        return [{"kind": kind, "steps": steps, **schedule}]

    calibrated = {
        f"Post-training, `{name}`": recipe_of(args, [{"kind": "ptq"}], observer=name)
        for name in POST_TRAINING
    }
    trained = {
        f"`{name}`": recipe_of(args, training("qat"), name, "mse" if name in OBSERVED else None)
        for name in QUANTIZERS
    }
    longer = recipe_of(args, training("qat", 2 * args.steps), "lsq")
    trained["`lsq`, twice the steps, distilled"] = longer | {"distillation": {"share": 0.5}}
    # Training on these images may help the float model too, which then sets the mark.
    control = {"Float, trained alike": recipe_of(args, training("float"))}
    recipes = control | calibrated | trained
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        running = {name: pool.submit(scores, recipes[name]) for name in reversed(recipes)}
    found = {name: future.result() for name, future in running.items()}

    floats = {"Float": found[min(calibrated)]["float"]}
    floats |= {name: found[name]["float"] for name in control}
    baseline = max(found[name]["int8"] for name in calibrated)
    print_heading("Method", "Top-1", "Won back")
    for name, top1 in floats.items():
        print_row(name, f"{top1:.1f}", "")
    for name in calibrated | trained:
        top1 = found[name]["int8"]
        share = (top1 - baseline) / (max(floats.values()) - baseline)
        print_row(name, f"{top1:.1f}", f"{share:.0%}" if name in trained else "")


if __name__ == "__main__":
    main()
