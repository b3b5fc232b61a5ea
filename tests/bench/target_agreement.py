"""How closely each target's int8.onnx, run in ONNX Runtime, follows its simulation."""

import argparse
import tempfile
from pathlib import Path

from measuring import BUILD, print_heading, print_row, run_json, train
from safetensors.numpy import load_file

TARGETS = "onnxruntime x86 qnnpack tensorrt openvino snpe vitis tidl tengine ppl_w8a16 ppl_cuda"


def logits_of(model, root, folder):
    path = Path(folder) / "logits.safetensors"
    run_json(BUILD / "qat-train", "eval", model, "--data", root, "--json", "--logits", path)
    return load_file(path)["logits"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", type=Path, help="with pretrained weights")
    parser.add_argument("root", type=Path, help="holds train/ and val/")
    args = parser.parse_args()

    root = args.root.resolve()
    print_heading("Target", "Same top-1 class", "Logits' distance")
    for target in [*TARGETS.split(), "academic", "custom"]:
        recipe = {
            "extends": args.recipe.resolve(),
            "data": {"root": root},
            "quantization": {"target": target},
            "phases": [{"kind": "ptq"}],
        }
        with tempfile.TemporaryDirectory() as folder:
            train(folder, recipe)
            simulated, real = (
                logits_of(Path(folder) / "run" / file, root, folder)
                for file in ("int8.safetensors", "int8.onnx")
            )
        same = (simulated.argmax(1) == real.argmax(1)).mean()
        signal = simulated - simulated.mean(0)
        distance = (((real - simulated) ** 2).sum() / (signal**2).sum()) ** 0.5
        print_row(f"`{target}`", f"{same:.1%}", f"{distance:.1%}")


if __name__ == "__main__":
    main()
