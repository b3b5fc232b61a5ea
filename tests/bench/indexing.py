"""Time and memory to index as many images as ImageNet has, and a tenth as many. Prints Markdown."""

import os
import tarfile
import tempfile
from pathlib import Path

from measuring import BUILD, print_heading, print_row, run_json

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


def write_shard(path, image_bytes):
    """One image of each class. The images are holes in the file."""
    with path.open("wb") as shard:
        for label in range(CLASSES):
            for ending, size in (("cls", 3), ("jpg", image_bytes)):
                member = tarfile.TarInfo(f"n{label:08}_00000.{ending}")
                member.size = size
                shard.write(member.tobuf())
                if ending == "cls":
                    shard.write(f"{label:3}".encode().ljust(tarfile.BLOCKSIZE, b"\0"))
            shard.seek(image_bytes, os.SEEK_CUR)
        shard.write(bytes(2 * tarfile.BLOCKSIZE))


def measure(split):
    # The first run warms the file system's cache.
    _, warm = (run_json(BUILD / "qat-data-bench", "index", split) for _ in range(2))
    return f"{warm['seconds']:.2f} s, {warm['mb']:.0f} MB"


def main():
    print_heading("Images", "Class folders", "A list file", "Shards, 1 kB an image", "100 kB")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "image").touch()
        for size in (1, 100):
            write_shard(folder / f"{size}.tar", 1024 * size)
        for numbers in (range(128), range(128, 1280)):
            add_links(folder, numbers)
            splits = ["train", "train.txt"]
            for size in (1, 100):
                for number in numbers:
                    (folder / f"{size}-{number:04}.tar").symlink_to(f"{size}.tar")
                splits.append(f"{size}-{{0000..{numbers[-1]:04}}}.tar")
            print_row(f"{numbers.stop * CLASSES:,}", *(measure(folder / split) for split in splits))


if __name__ == "__main__":
    main()
