"""Our bf16 steps on a GPU beside PyTorch's, and our kernels beside a copy. Prints Markdown."""

import argparse
import sys
from pathlib import Path

import torch
from measuring import PHASES, print_bandwidths, print_heading, print_row, run_json

FLOAT_PEERS = ["float-nhwc-bf16", "float-nhwc-bf16-graph"]
# Per-tensor weights (qnnpack) spare PyTorch the host synchronizations of per-channel ones (x86).
QAT_PEERS = ["x86-nchw-bf16", "qnnpack-nchw", "qnnpack-nchw-bf16", "qnnpack-nhwc-bf16"]


def compare_steps(step_bench):
    peers = [*FLOAT_PEERS, *QAT_PEERS]
    print_heading("ms a step", *PHASES, *peers, "best QAT / ours", "ours / best float")
    script = Path(__file__).with_name("pytorch_steps.py")
    for model in ["mobilenet_v2", "resnet50"]:
        for batch in [32, 256]:
            ours = run_json(step_bench, "phases", model, batch)["step_ms"]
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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="holds kernel-bench and step-bench")
    args = parser.parse_args()
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    print_bandwidths(args.build / "kernel-bench", "cuda")
    compare_steps(args.build / "step-bench")


if __name__ == "__main__":
    main()
