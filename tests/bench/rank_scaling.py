"""Measures what it costs two ranks, on a core each, to train together.

    python3 tests/bench/rank_scaling.py [--rounds 5] [--steps 5]

The baseline is two independent one-core runs at the same time, so that both sides share the caches
and the memory bus alike. The sides take turns, so that a drifting clock rate favours neither. It
needs an idle machine, and exits with 1 if the ranks reach under 90% in the QAT phase.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("QAT_BUILD_DIR", REPOSITORY / "build"))
GOAL = 0.9

Rates = dict[str, float]


def two_cores() -> list[int]:
    """Two that are no hyperthreads of one core, if there are such."""
    allowed = sorted(os.sched_getaffinity(0))
    if len(allowed) < 2:
        sys.exit("this takes two cores")
    topology = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    siblings = {core: Path(topology.format(core)).read_text() for core in allowed}
    others = [core for core in allowed if siblings[core] != siblings[allowed[0]]]
    return [allowed[0], others[0] if others else allowed[1]]


def images_per_s(command: list[str], placements: list[list[int]]) -> Rates:
    """Runs `command` on each list of cores at once, with a rank a core, and adds up by phase."""
    runs = [
        subprocess.Popen(
            ["taskset", "-c", ",".join(map(str, cores)), *command, "--nproc", str(len(cores))],
            stdout=subprocess.PIPE,
        )
        for cores in placements
    ]
    outputs = [run.communicate()[0] for run in runs]
    if any(run.returncode for run in runs):
        sys.exit("qat-train bench failed")
    results = [json.loads(output) for output in outputs]
    return {
        phase: sum(1000 * one["images_per_step"] / one["step_ms"][phase] for one in results)
        for phase in results[0]["step_ms"]
    }


def measure(command: list[str], rounds: int) -> tuple[list[Rates], list[Rates]]:
    cores = two_cores()
    apart: list[Rates] = []
    together: list[Rates] = []
    sides = [(apart, [[core] for core in cores]), (together, [cores])]
    for index in range(rounds):
        for rates, placements in sides:
            rates.append(images_per_s(command, placements))
        sides.reverse()
        share = together[-1]["qat"] / apart[-1]["qat"]
        print(f"round {index + 1} of {rounds}: {share:.1%} in qat", file=sys.stderr)
    return apart, together


def report(apart: list[Rates], together: list[Rates]) -> Rates:
    """Prints the medians over the rounds, and returns each phase's share."""
    print("| Phase | Two runs, images/s | Two ranks, images/s | Share | Range of the share |")
    print("|---|--:|--:|--:|--:|")
    medians = {}
    for phase in apart[0]:
        runs, ranks = ([rates[phase] for rates in side] for side in (apart, together))
        shares = [rank / run for rank, run in zip(ranks, runs, strict=True)]
        medians[phase] = statistics.median(shares)
        print(
            f"| {phase} | {statistics.median(runs):.1f} | {statistics.median(ranks):.1f} "
            f"| {medians[phase]:.1%} | {min(shares):.1%} to {max(shares):.1%} |"
        )
    return medians


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="mobilenet_v2")
    parser.add_argument("--batch-size", type=int, default=32, help="for each process")
    parser.add_argument("--image-size", type=int, default=224)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=5, help="timed steps a phase")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        # The root holds no images, so no loader is timed.
        data = {"batch_size": arguments.batch_size, "image_size": arguments.image_size}
        recipe = {
            "model": {"name": arguments.model},
            "data": {"root": folder, **data},
            "phases": [{"kind": "qat", "epochs": 1}],
            "runtime": {"threads": 1},
        }
        path = Path(folder) / "recipe.yaml"
        path.write_text(json.dumps(recipe))
        options = ["--device", "cpu", "--json", "--steps", str(arguments.steps)]
        rates = measure([str(BUILD / "qat-train"), "bench", str(path), *options], arguments.rounds)
    if report(*rates)["qat"] < GOAL:
        sys.exit(f"two ranks reach under {GOAL:.0%} of two independent runs")


if __name__ == "__main__":
    main()
