"""Packs the first images of each Fashion-MNIST class into one PNG contact sheet a class.

With --all it packs every image, and qat-unpack-demo then gives the whole data set as class folders.
"""

import argparse
import gzip
from pathlib import Path

from PIL import Image

CLASS_NAMES = (
    "t_shirt",
    "trouser",
    "pullover",
    "dress",
    "coat",
    "sandal",
    "shirt",
    "sneaker",
    "bag",
    "ankle_boot",
)
# For each split: the prefix of its IDX files, and how many images a class it keeps.
SPLITS = {"train": ("train", 400), "val": ("t10k", 100)}
TILE_SIZE = 28
SHEET_COLUMNS = 20
IMAGES_HEADER_BYTES = 16
LABELS_HEADER_BYTES = 8


def read_idx(path: Path, header_bytes: int) -> bytes:
    return gzip.decompress(path.read_bytes())[header_bytes:]


def make_sheet(pixels: bytes, indices: list[int]) -> Image.Image:
    rows = len(indices) // SHEET_COLUMNS
    sheet = Image.new("L", (SHEET_COLUMNS * TILE_SIZE, rows * TILE_SIZE))
    tile_bytes = TILE_SIZE * TILE_SIZE
    for place, index in enumerate(indices):
        values = pixels[index * tile_bytes : (index + 1) * tile_bytes]
        tile = Image.frombytes("L", (TILE_SIZE, TILE_SIZE), values)
        row, column = divmod(place, SHEET_COLUMNS)
        sheet.paste(tile, (column * TILE_SIZE, row * TILE_SIZE))
    return sheet


def pack_split(source: Path, prefix: str, per_class: int | None, folder: Path) -> None:
    pixels = read_idx(source / f"{prefix}-images-idx3-ubyte.gz", IMAGES_HEADER_BYTES)
    labels = read_idx(source / f"{prefix}-labels-idx1-ubyte.gz", LABELS_HEADER_BYTES)
    folder.mkdir(parents=True, exist_ok=True)
    for label, name in enumerate(CLASS_NAMES):
        indices = [index for index, value in enumerate(labels) if value == label]
        sheet = make_sheet(pixels, indices[:per_class])
        sheet.save(folder / f"{name}.png", optimize=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="the folder of the four IDX files")
    parser.add_argument("output", type=Path, help="where train/ and val/ go")
    parser.add_argument("--all", action="store_true", help="keep all 70,000 images")
    args = parser.parse_args()
    for split, (prefix, per_class) in SPLITS.items():
        pack_split(args.source, prefix, None if args.all else per_class, args.output / split)


if __name__ == "__main__":
    main()
