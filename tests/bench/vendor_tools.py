"""Gives ResNet-18's files to the vendors' tools that run without their hardware. Prints Markdown.

ROOT holds ImageNet's train/ and val/ in class folders, and FOLDER is edge_agreement.py's. The tools
want different versions of numpy and onnx, so each option names a Python that has one of them.
"""

import argparse
import os
import runpy
import subprocess
import warnings
from pathlib import Path

import numpy as np
import torch
from edge_agreement import NO_TELEMETRY, PRETRAINED, model_file, normalized, quantized, small_copy
from measuring import ROOT, print_heading, print_row

FEW = 20  # The emulators take seconds an image.

# Each gets a model's path, and one for the images, which it replaces with the logits.
TENSORRT = """
import sys, tensorrt_rtx_bindings as trt
logger = trt.Logger()
builder = trt.Builder(logger)
network, config = builder.create_network(0), builder.create_builder_config()
assert trt.OnnxParser(network, logger).parse_from_file(sys.argv[1])
profile = builder.create_optimization_profile()
profile.set_shape("images", *[(1, *network.get_input(0).shape[1:])] * 3)
config.add_optimization_profile(profile)
assert builder.build_serialized_network(network, config).nbytes
"""
QNN = """
import sys, numpy as np, onnxruntime as ort, onnxruntime_qnn as qnn
ort.register_execution_provider_library("QNNExecutionProvider", qnn.get_library_path())
options = ort.SessionOptions()
options.add_free_dimension_override_by_name("batch", 1)
options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
devices = [d for d in ort.get_ep_devices() if d.ep_name == "QNNExecutionProvider"]
settings = {"backend_path": qnn.get_qnn_htp_path(), "offload_graph_io_quantization": "0"}
options.add_provider_for_devices(devices[:1], settings)
session = ort.InferenceSession(sys.argv[1], options)
np.save(sys.argv[2], [session.run(None, {"images": x[None]})[0][0] for x in np.load(sys.argv[2])])
"""
RKNN = """
import sys, numpy as np
from rknn.api import RKNN
images, tool = np.load(sys.argv[2]), RKNN()
tool.config(target_platform="rk3588")
assert tool.load_onnx(sys.argv[1], inputs=["images"], input_size_list=[[1, *images.shape[1:]]]) == 0
assert tool.build(do_quantization=False) == 0 and tool.init_runtime() == 0
np.save(sys.argv[2], [tool.inference([x[None]], data_format="nchw")[0][0] for x in images])
"""


def in_python(python, script, model, images):
    np.save(exchanged := model.parent.parent / "exchanged.npy", images)
    command = [python, "-c", script, model, exchanged]
    result = subprocess.run(
        command, capture_output=True, text=True, cwd=exchanged.parent, env=os.environ | NO_TELEMETRY
    )
    if result.returncode != 0:
        raise SystemExit(result.stdout[-2000:] + result.stderr[-2000:])
    return torch.from_numpy(np.load(exchanged))


def print_agreement(tool, target, logits, simulated):
    simulated = simulated[: len(logits)]
    distance = (logits - simulated).norm() / (simulated - simulated.mean(0)).norm()
    same = (logits.argmax(1) == simulated.argmax(1)).sum()
    print_row(tool, target, f"{same} of {len(logits)}", f"{distance:.1%}")


def print_vela(python, folder, pixels):
    run, _ = quantized(model_file(PRETRAINED[0], pixels, folder), "litert_micro", folder)
    options = ["--accelerator-config=ethos-u55-128", f"--output-dir={folder}/vela"]
    printed = subprocess.check_output([python, "-m", "ethosu.vela", run / "int8.tflite", *options])
    counts = [line for line in printed.decode().splitlines() if "PU operators" in line]
    print("\nVela, MobileNetV2:", "; ".join(counts))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("folder", type=Path)
    for package in ("tensorrt-rtx", "onnxruntime-qnn", "rknn-toolkit2", "ethos-u-vela"):
        parser.add_argument(f"--{package}", metavar="PYTHON")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    folder = args.folder.resolve()
    pixels = small_copy(args.root, folder / "images")
    images, resnet = normalized(pixels), model_file(PRETRAINED[-1], pixels, folder)
    print_heading("", "Target", "Same top-1 class", "Logits' distance")
    load = runpy.run_path(str(ROOT / "docs/callers/quantized.py"))["load"]
    for name, weights in (("resnet18", PRETRAINED[-1]), ("mobilenet_v2", PRETRAINED[0])):
        for target in ("x86", "qnnpack"):
            run, simulated = quantized(f"hf:timm/{weights}", target, folder)
            logits = load(run / "int8.pt", name, simulated.shape[1], target)(images)
            print_agreement(f"torchvision's {name}", target, logits, simulated)
    for tool, python, script, target in (
        ("QNN's HTP emulator", args.onnxruntime_qnn, QNN, "snpe"),
        ("RKNN's simulator", args.rknn_toolkit2, RKNN, "onnxruntime"),
    ):
        if python:
            run, simulated = quantized(resnet, target, folder)
            logits = in_python(python, script, run / "int8.onnx", images[:FEW])
            print_agreement(tool, target, logits, simulated)
    if args.tensorrt_rtx:
        in_python(
            args.tensorrt_rtx, TENSORRT, quantized(resnet, "tensorrt", folder)[0] / "int8.onnx", []
        )
        print_row("TensorRT-RTX", "tensorrt", "It builds an engine", "")
    if args.ethos_u_vela:
        print_vela(args.ethos_u_vela, folder, pixels)


if __name__ == "__main__":
    main()
