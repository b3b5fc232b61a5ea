"""Our bf16 steps on a GPU beside PyTorch's, and our kernels beside a copy. Prints Markdown."""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import torch

PHASES = ["float", "qat", "freeze_bn", "freeze_ranges"]
FLOAT_PEERS = ["float-nhwc-bf16", "float-nhwc-bf16-graph"]
# Per-tensor weights (qnnpack) spare PyTorch the host synchronizations of per-channel ones (x86).
QAT_PEERS = ["x86-nchw-bf16", "qnnpack-nchw", "qnnpack-nchw-bf16", "qnnpack-nhwc-bf16"]


def run_json(*command):
    return json.loads(subprocess.check_output([str(word) for word in command]))


def print_row(*cells):
    print("| " + " | ".join(str(cell) for cell in cells) + " |", flush=True)


def print_heading(*cells):
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


def compare_steps(gpu_bench):
    peers = [*FLOAT_PEERS, *QAT_PEERS]
    print_heading("ms a step", *PHASES, *peers, "best QAT / ours", "ours / best float")
    script = Path(__file__).with_name("pytorch_steps.py")
    for model in ["mobilenet_v2", "resnet50"]:
        for batch in [32, 256]:
            ours = run_json(gpu_bench, "steps", model, batch)["step_ms"]
            theirs = run_json(
                sys.executable, script, model, *peers, "--device=cuda", f"--batch-size={batch}"
            )
            qat = ours[PHASES.index("qat")]
            print_row(
                f"{model}, {batch}",
                *(f"{ms:.2f}" for ms in [*ours, *theirs.values()]),
                f"{min(theirs[peer] for peer in QAT_PEERS) / qat:.2f}",
                f"{qat / min(theirs[peer] for peer in FLOAT_PEERS):.2f}",
            )


def compare_kernels(gpu_bench):
    shapes = run_json(gpu_bench, "kernels")
    print_heading("of a copy's bandwidth", *shapes)
    for kernel in next(iter(shapes.values())):
        print_row(kernel, *(figures[kernel] for figures in shapes.values()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gpu_bench", type=Path, help="the gpu-bench program")
    args = parser.parse_args()
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    compare_kernels(args.gpu_bench)
    compare_steps(args.gpu_bench)


if __name__ == "__main__":
    main()
