"""Counts the real images on which each runtime gives the simulated logits. Prints Markdown.

ROOT holds ImageNet's train/ and val/ in class folders. Runs stay in FOLDER. --arm names a command
that starts an aarch64 Python with numpy, ai-edge-litert and onnxruntime, such as
"qemu-aarch64-static -cpu cortex-a76 -L SYSROOT SYSROOT/usr/bin/python3.11".
"""

import argparse
import os
import shlex
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import timm
import torch
from measuring import BUILD, ROOT, print_heading, print_row, run_json, train
from PIL import Image
from safetensors.torch import load_file

sys.path.append(str(ROOT / "tests/peers"))

from edge_runtimes import FILES, input_codes, left_by_xnnpack, real_logits
from onnx_models import Export, build, export, settle
from support import normalized

SIZE, IMAGES, ON_ARM = 96, 200, 20
NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1"}
PRETRAINED = ["mobilenetv2_100.ra_in1k", "mobilenetv3_small_100.lamb_in1k", "resnet18.a1_in1k"]
# With random weights. The first has squeeze-excite and grouped layers, the second concatenations.
DRAWN = ["regnet_y_400mf", "shufflenet_v2_x0_5"]

RUN_ON_ARM = """
import sys, numpy as np
path, inputs = sys.argv[1], np.load(sys.argv[2])
if path.endswith("onnx"):
    import onnxruntime
    outputs = onnxruntime.InferenceSession(path).run(None, {"images": inputs})[0]
else:
    from ai_edge_litert.interpreter import Interpreter
    model, outputs = Interpreter(path), []
    model.allocate_tensors()
    (given,), (logits,) = model.get_input_details(), model.get_output_details()
    for image in inputs:
        model.set_tensor(given["index"], image[None])
        model.invoke()
        scale, zero_point = map(np.float32, logits["quantization"])
        outputs.append((model.get_tensor(logits["index"])[0] - zero_point) * scale)
np.save(sys.argv[2], np.array(outputs))
"""


def small_copy(root, folder):
    """Images that need no resizing, so that every runtime is given the same pixels."""
    for split, count in (("train", None), ("val", IMAGES)):
        for path in sorted((root / split).glob("*/*"))[:count]:
            copy = folder / path.relative_to(root).with_suffix(".png")
            if not copy.exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                Image.open(path).convert("RGB").resize((SIZE, SIZE)).save(copy)
    return torch.tensor(np.stack([Image.open(path) for path in sorted(folder.glob("val/*/*"))]))


def model_file(name, pixels, folder):
    if not (path := folder / f"{name}.onnx").exists():
        if name in PRETRAINED:
            model = timm.create_model(f"hf_hub:timm/{name}", pretrained=True).eval()
        else:
            model = settle(build(name, 1000), normalized(pixels))
        export(model, path, SIZE, Export(dynamo=False, opset=17))
    return path


def quantized(model, target, folder):
    """The run's folder and its simulated logits, from an ONNX file or the name of weights."""
    own, images = folder / f"{Path(model).name}-{target}", folder / "images"
    if not (logits := own / "logits.safetensors").exists():
        own.mkdir(exist_ok=True)
        recipe = {
            "model": {"onnx" if isinstance(model, Path) else "weights": model, "head": "keep"},
            "data": {"root": images, "image_size": SIZE, "resize_size": SIZE},
            "quantization": {"target": target, "calibration_images": 128},
            "phases": [{"kind": "ptq"}],
            "runtime": {"report_images": 0},
        }
        train(own, recipe, "--device=cpu")
        options = ["--data", images, "--json", "--device=cpu", "--logits", logits]
        run_json(BUILD / "qat-train", "eval", own / "run/int8.safetensors", *options)
    return own / "run", load_file(logits)["logits"]


def on_arm(python, path, inputs):
    np.save(exchanged := path.parent.parent / "arm.npy", inputs)
    command = [*shlex.split(python), "-c", RUN_ON_ARM, path, exchanged]
    subprocess.run(command, check=True, env=os.environ | NO_TELEMETRY)
    return torch.from_numpy(np.load(exchanged))


def equal(logits, simulated):
    return int((logits == simulated[: len(logits)]).all(1).sum())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--arm")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    folder = args.folder.resolve()
    pixels = small_copy(args.root, folder / "images")
    arm = [f"{name} on Arm, of {ON_ARM}" for name in ("litert", "onnxruntime_arm") if args.arm]
    print_heading(f"Equal, of {IMAGES}", *FILES, *arm, "Distinct logits", "Left by XNNPACK")
    for name in PRETRAINED + DRAWN:
        model = model_file(name, pixels, folder)
        runs = {target: quantized(model, target, folder) for target in FILES}
        cells = [equal(real_logits(t, run, pixels), wanted) for t, (run, wanted) in runs.items()]
        run, simulated = runs["litert"]
        if args.arm:
            codes = input_codes(run, pixels[:ON_ARM]).astype(np.int8)
            cells.append(equal(on_arm(args.arm, run / "int8.tflite", codes), simulated))
            own, wanted = quantized(model, "onnxruntime_arm", folder)
            floats = normalized(pixels[:ON_ARM]).numpy()
            cells.append(equal(on_arm(args.arm, own / "int8.onnx", floats), wanted))
        left = ", ".join(left_by_xnnpack(run / "int8.tflite")) or "nothing"
        print_row(name, *cells, len(simulated.unique(dim=0)), left)


if __name__ == "__main__":
    main()
