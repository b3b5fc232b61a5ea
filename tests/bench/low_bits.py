"""Top-1 of ResNet-18 at 4-bit weights and activations, for each quantizer. Prints Markdown."""

import argparse
import tempfile
from pathlib import Path

from measuring import print_heading, print_row, train

QUANTIZERS = ["fixed", "lsq", "lsq_plus", "pact", "pact2", "tqt", "dsq", "dorefa"]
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
        },
        "phases": phases,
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
    parser.add_argument("--lr", type=float, default=0.01)
    parser.add_argument("--quantizers", nargs="*", default=QUANTIZERS)
    args = parser.parse_args()

    print_heading("Method", "Top-1", "Of the best post-training loss, won back")
    calibrated = {
        observer: scores(recipe_of(args, [{"kind": "ptq"}], observer=observer))
        for observer in POST_TRAINING
    }
    in_float = calibrated["mse"]["float"]
    baseline = max(found["int8"] for found in calibrated.values())
    print_row("Float", f"{in_float:.1f}", "")
    for observer, found in calibrated.items():
        print_row(f"Post-training, `{observer}`", f"{found['int8']:.1f}", "")

    # Training on these images may help the float model too, which then sets the mark.
    schedule = {"steps": args.steps, "lr": args.lr, "schedule": "cosine"}
    tuned = scores(recipe_of(args, [{"kind": "float", **schedule}]))["float"]
    print_row("Float, trained alike", f"{tuned:.1f}", "")
    loss = max(in_float, tuned) - baseline
    for quantizer in args.quantizers:
        observer = "mse" if quantizer in ("fixed", "dsq") else None
        top1 = scores(recipe_of(args, [{"kind": "qat", **schedule}], quantizer, observer))["int8"]
        print_row(f"`{quantizer}`", f"{top1:.1f}", f"{(top1 - baseline) / loss:.0%}")


if __name__ == "__main__":
    main()
