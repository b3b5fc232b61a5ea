"""Our bf16 steps on a GPU beside PyTorch's, and our kernels beside a copy. Prints Markdown."""

import argparse
import contextlib
import functools
import multiprocessing
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch
from measuring import PHASES, print_bandwidths, print_heading, print_row, run_json
from pytorch_steps import make_step, median_ms

CASES = [(model, batch) for model in ("mobilenet_v2", "resnet50") for batch in (32, 256)]
# The graph holds the optimizer too, which torch.compile's own graphs would not.
FLOAT_PEERS = ["float-nhwc-bf16-graph", "compiled-nhwc-bf16-graph"]
# Per-tensor weights (qnnpack) spare PyTorch the host synchronizations of per-channel ones (x86).
QAT_PEERS = ["x86-nchw-bf16", "qnnpack-nchw", "qnnpack-nchw-bf16", "qnnpack-nhwc-bf16"]


@functools.cache
def compiled_step(model, batch):
    warnings.simplefilter("ignore")
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision("high")
    return make_step(model, batch, "cuda", FLOAT_PEERS[-1])


def compile_step(model, batch):
    compiled_step(model, batch)


def time_peer(model, batch, peer):
    if peer == FLOAT_PEERS[-1]:
        return median_ms(compiled_step(model, batch), "cuda", samples=5)
    milliseconds = median_ms(make_step(model, batch, "cuda", peer), "cuda", samples=3)
    torch.cuda.empty_cache()
    return milliseconds


def compare_steps(step_bench, stack):
    # Compiling takes minutes of one core, so each case has a process, and they all start at once.
    spawn = multiprocessing.get_context("spawn")
    processes = {case: stack.enter_context(ProcessPoolExecutor(1, spawn)) for case in CASES}
    for compiling in [processes[case].submit(compile_step, *case) for case in CASES]:
        compiling.result()
    peers = [*FLOAT_PEERS, *QAT_PEERS]
    print_heading("ms a step", *PHASES, *peers, "best QAT / ours", "ours / best float")
    for (model, batch), process in processes.items():
        ours = run_json(step_bench, "phases", model, batch)["step_ms"]
        theirs = {peer: process.submit(time_peer, model, batch, peer).result() for peer in peers}
        process.shutdown()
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
    with contextlib.ExitStack() as stack:
        compare_steps(args.build / "step-bench", stack)
    print_bandwidths(args.build / "kernel-bench", "cuda")


if __name__ == "__main__":
    main()
