"""Time and memory to index as many links as ImageNet has images, and a tenth as many."""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CLASSES = 1000


def add_links(folder, numbers):
    with (folder / "train.txt").open("a") as listed:
        for label in range(CLASSES):
            name = f"n{label:08}"
            (folder / "train" / name).mkdir(parents=True, exist_ok=True)
            for number in numbers:
                path = f"{name}/{name}_{number:05}.JPEG"
                (folder / "train" / path).symlink_to("../../image")
                listed.write(f"{path} {label}\n")


def measure(program, split):
    with subprocess.Popen([program, "index", split], stdout=subprocess.PIPE) as process:
        figures = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    return figures | {"cpu_s": usage.ru_utime + usage.ru_stime, "mb": usage.ru_maxrss * 1024 / 1e6}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=ROOT / "build/qat-data-bench")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "image").touch()
        for numbers in (range(128), range(128, 1280)):
            add_links(folder, numbers)
            for split in ("train", "train.txt"):
                # The first run warms the file system's cache.
                _, warm = (measure(args.program, folder / split) for _ in range(2))
                print(
                    f"{split:<10} {warm['images']:>9,} images {warm['seconds']:6.2f} s"
                    f" {warm['cpu_s']:6.2f} s of CPU {warm['mb']:5.0f} MB at most",
                    flush=True,
                )


if __name__ == "__main__":
    main()
