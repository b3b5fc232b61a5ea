"""What the benchmarks share: running our programs, and printing Markdown tables."""

import json
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("QAT_BUILD_DIR", ROOT / "build"))
PHASES = ["float", "qat", "freeze_bn", "freeze_ranges"]
NO_PASSES = {"equalize": False, "balance_rounding": False, "correct_biases": False}


def run_json(*command):
    return json.loads(subprocess.check_output([str(word) for word in command]))


def write_recipe(folder, recipe):
    path = Path(folder) / "recipe.json"
    path.write_text(json.dumps(recipe, default=str))
    return path


def bench(model, batch_size=32, steps=3, **sections):
    """What `qat-train bench` measures on the CPU, at 224 px."""
    with tempfile.TemporaryDirectory() as folder:
        recipe = {
            "model": {"name": model},
            "data": {"root": f"{folder}/absent", "batch_size": batch_size},
            "phases": [{"kind": "qat", "epochs": 1}],
        }
        path = write_recipe(folder, recipe | sections)
        options = ["--json", "--device=cpu", f"--steps={steps}"]
        return run_json(BUILD / "qat-train", "bench", path, *options)


def train(folder, recipe, *options, hands_over_best=False):
    """Trains into folder/run, and returns the last top-1 of each kind of model."""
    output = Path(folder) / "run"
    command = [BUILD / "qat-train", write_recipe(folder, recipe), "--output", output, *options]
    # Where the validation images are the ones reported on, they must not choose the model.
    command += ["--set", f"training.hand_over_best={hands_over_best}"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise SystemExit(result.stderr)
    rows = map(json.loads, (output / "metrics.jsonl").read_text().splitlines())
    return {row["model"]: row["top1"] for row in rows if row["event"] == "eval"}


def spread(values):
    return f"{statistics.median(values):,.0f} ({min(values):,.0f} to {max(values):,.0f})"


def print_row(*cells):
    print("| " + " | ".join(str(cell) for cell in cells) + " |", flush=True)


def print_heading(*cells):
    print()
    print_row(*cells)
    print("|---|" + "--:|" * (len(cells) - 1))


def print_bandwidths(kernel_bench, device):
    shapes = run_json(kernel_bench, device)
    print_heading("Of a copy's bandwidth", *shapes)
    for kernel in next(iter(shapes.values())):
        print_row(kernel, *(figures[kernel] for figures in shapes.values()))
