"""Our steps on the CPU beside PyTorch's eager ones, in turns. Run it on an idle machine."""

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FLOAT_PEERS = ["float-nhwc", "float-nchw"]
QAT_PEERS = ["x86-nhwc", "x86-nchw", "qnnpack-nhwc", "qnnpack-nchw"]
# Without these, page faults can double PyTorch's step.
BEST_ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "17000000000"}


def run_json(*command, **environment):
    words = [str(word) for word in command]
    return json.loads(subprocess.check_output(words, env=os.environ | environment))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=ROOT / "build/qat-train")
    parser.add_argument("--model", default="mobilenet_v2")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    ours = [args.program, "bench", ROOT / "configs/mobilenet_v2.yaml", "--json", "--device=cpu"]
    ours += ["--steps=3", f"--set=model.name={args.model}", "--set=data.batch_size=32"]
    theirs = [sys.executable, Path(__file__).with_name("pytorch_steps.py"), args.model]
    theirs += [*FLOAT_PEERS, *QAT_PEERS, "--samples=2"]
    rounds = [
        run_json(*ours)["step_ms"]
        | {f"PyTorch {name}": ms for name, ms in run_json(*theirs, **BEST_ALLOCATOR).items()}
        for _ in range(args.rounds)
    ]

    medians = {}
    for name in rounds[0]:
        times = [figures[name] for figures in rounds]
        medians[name] = statistics.median(times)
        print(f"{name:<22} {medians[name]:7.0f} ms  ({min(times):.0f} to {max(times):.0f})")
    best_qat, best_float = (
        min(medians[f"PyTorch {name}"] for name in peers) for peers in (QAT_PEERS, FLOAT_PEERS)
    )
    print(f"PyTorch's best QAT step over ours: {best_qat / medians['qat']:.2f}")
    print(f"Our QAT step over PyTorch's best float step: {medians['qat'] / best_float:.2f}")


if __name__ == "__main__":
    main()
