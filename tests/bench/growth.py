"""How time and memory grow on the CPU: with the batch, and over 2,000 steps."""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

from measuring import BUILD, bench, print_heading, print_row, write_recipe

MODEL = "mobilenet_v2"
STEPS = 2000


def with_the_batch():
    print_heading("Batch", "ms a `qat` step", "ms an image", "Peak MB")
    for batch_size in (8, 16, 32, 56, 80):
        result = bench(MODEL, batch_size, steps=1)
        step_ms = result["step_ms"]["qat"]
        cells = (f"{step_ms:,.0f}", f"{step_ms / batch_size:.1f}", f"{result['peak_rss_mb']:,.0f}")
        print_row(batch_size, *cells)


def resident_mb(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * 4096 / 1e6


def over_many_steps(root):
    """A real run, with its loader, and a validation and a checkpoint after each epoch."""
    recipe = {
        "model": {"name": MODEL},
        "data": {"root": root, "image_size": 32, "batch_size": 8},
        "phases": [{"kind": "qat", "steps": STEPS, "lr": 1e-3}],
        "runtime": {"log_every_steps": STEPS // 8},
    }
    print_heading("Step", "Resident MB")
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "run"
        command = [BUILD / "qat-train", write_recipe(folder, recipe), "--output", output]
        with subprocess.Popen([*command, "--device=cpu"], stderr=subprocess.PIPE) as run:
            seen = set()
            for _ in run.stderr:
                if not (output / "metrics.jsonl").exists():
                    continue
                rows = (output / "metrics.jsonl").read_text().splitlines()
                step = json.loads(rows[-1])["step"] if rows else 0
                if step % (STEPS // 8) == 0 and step not in seen:
                    seen.add(step)
                    print_row(step, f"{resident_mb(run.pid):.0f}")
    if run.returncode != 0:
        raise SystemExit(f"qat-train ended with {run.returncode}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="holds train/ and val/, such as the demo's")
    root = parser.parse_args().root.resolve()
    with_the_batch()
    over_many_steps(root)


if __name__ == "__main__":
    main()
