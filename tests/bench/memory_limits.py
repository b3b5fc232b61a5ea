"""A run's estimate of its memory beside its real peak, and the peak with the settings it names.

ROOT holds train/ and val/. Each run has a mount namespace in which a plain file stands for its
cgroup's limit, so this needs root. The peak is of anonymous memory, which no limit can reclaim.
"""

import argparse
import re
import subprocess
import tempfile
import time
from pathlib import Path

from measuring import BUILD, print_heading, print_row, write_recipe

LIMITED = """
mount -t tmpfs none /sys/fs/cgroup && cd /sys/fs/cgroup && mkdir memory
echo "$0" | tee memory.max >memory/memory.limit_in_bytes
exec "$@"
"""
STEPS = {"phases": [{"kind": "float", "steps": 2}, {"kind": "qat", "steps": 2}]}
FEW = {"quantization": {"calibration_images": 48}}
PASSES = {
    "phases": [{"kind": "ptq"}],
    "quantization": {"compensate_rounding": True, "calibration_images": 256},
}
CASES = {
    "MobileNetV2, batch 48": ("mobilenet_v2", 48, STEPS | FEW),
    "ResNet-18, batch 48": ("resnet18", 48, STEPS | FEW),
    "DeiT-Tiny, batch 48": ("deit_tiny_patch16_224", 48, STEPS | FEW),
    "MobileNetV2, the passes": ("mobilenet_v2", 16, PASSES),
    "ResNet-18, the passes": ("resnet18", 16, PASSES),
}


def limited(recipe, limit, *options):
    """The exit code, the log and the peak in bytes."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        command = [BUILD / "qat-train", write_recipe(folder, recipe), "--device=cpu", *options]
        isolated = ["unshare", "--mount", "sh", "-ec", LIMITED, str(int(limit))]
        peak = 0
        with subprocess.Popen([*isolated, *command, f"--output={folder}/run"], stderr=log) as run:
            while run.poll() is None:
                status = Path(f"/proc/{run.pid}/status").read_text()
                if found := re.search(r"RssAnon:\s+(\d+)", status):
                    peak = max(peak, 1024 * int(found[1]))
                time.sleep(0.02)
        log.seek(0)
        return run.returncode, log.read(), peak


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    root = parser.parse_args().root.resolve()
    print_heading("GB", "Estimate", "Peak", "A limit", "It names", "Peak then")
    for name, (model, batch, rest) in CASES.items():
        recipe = {"model": {"name": model}, "data": {"root": root, "batch_size": batch}} | rest
        recipe["runtime"] = {"report_images": 4}
        estimate = float(re.search(r"needs about (\S+) GB", limited(recipe, 1)[1])[1])
        peak = limited(recipe, 1e12)[2]
        limit = 0.75 * estimate * 1e9
        code, log, _ = limited(recipe, limit)
        assert code == 2, log
        named = re.findall(r"([a-z]+\.\w+): (\d+)", log)
        if not named:
            print_row(
                name, estimate, f"{peak / 1e9:.2f}", f"{limit / 1e9:.2f}", "A higher limit", ""
            )
            continue
        code, log, then = limited(recipe, limit, *(f"--set={key}={n}" for key, n in named))
        assert code == 0, log
        settings = ", ".join(f"{key}: {n}" for key, n in named)
        print_row(
            name, estimate, f"{peak / 1e9:.2f}", f"{limit / 1e9:.2f}", settings, f"{then / 1e9:.2f}"
        )


if __name__ == "__main__":
    main()
