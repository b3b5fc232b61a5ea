"""The GPU's decoder against Pillow and torchvision, and the steps that it feeds."""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps

sys.path += [str(Path(__file__).parents[1] / folder) for folder in ("bench", "peers")]

from augmentations import nearest_operation, photograph
from measuring import print_heading, print_row, run_json

EXIF_ORIENTATION = 0x0112
SIDE = 48
KINDS = {
    "4:4:4": ("RGB", {"subsampling": 0}),
    "4:2:2": ("RGB", {"subsampling": 1}),
    "4:2:0": ("RGB", {"subsampling": 2}),
    "restarts": ("RGB", {"restart_marker_blocks": 3, "optimize": True}),
    "grey": ("L", {}),
}


def write_list(folder, paths):
    lines = []
    for path in paths:
        with Image.open(path) as image:
            orientation = image.getexif().get(EXIF_ORIENTATION, 1)
            lines.append(f"{image.width} {image.height} {orientation} {path}\n")
    (folder / "list.txt").write_text("".join(lines))
    return folder / "list.txt"


def write_kinds(folder):
    """The kind of each file. Together they have all orientations, and odd sizes."""
    kinds = {}
    for kind, (mode, options) in KINDS.items():
        for number in range(32):
            exif = Image.Exif()
            exif[EXIF_ORIENTATION] = number % 8 + 1
            path = folder / f"{len(kinds)}.jpg"
            picture = photograph(32 + 19 * number, 391 - 11 * number, len(kinds))
            picture.convert(mode).save(path, quality=90, exif=exif, **options)
            kinds[path] = kind
    return kinds


def pillows_crop(path, crop):
    with Image.open(path) as image:
        part = ImageOps.exif_transpose(image).convert("RGB").crop(crop["box"])
    resized = part.resize((SIDE, SIDE), Image.Resampling.BILINEAR)
    return np.asarray(ImageOps.mirror(resized) if crop["mirror"] else resized).astype(int)


def pixels_agree(program, folder):
    kinds = write_kinds(folder)
    crops = run_json(program, "pixels", write_list(folder, kinds), SIDE, folder / "pixels")
    plain, edited = np.fromfile(folder / "pixels", np.uint8).reshape(2, -1, SIDE, SIDE, 3)
    taken = [index for index, crop in enumerate(crops) if crop["taken"]]
    paths = list(kinds)
    agree = True
    print_heading("Levels from Pillow's crop", "Taken", "Mean", "Worst image's mean", "Most")
    for kind in KINDS:
        own = [index for index in taken if kinds[paths[index]] == kind]
        errors = np.abs([plain[index] - pillows_crop(paths[index], crops[index]) for index in own])
        worst = errors.mean((1, 2, 3)).max()
        print_row(kind, len(own), f"{errors.mean():.2f}", f"{worst:.2f}", errors.max())
        agree &= len(own) == 32 and worst < 1.5
    found = [nearest_operation(plain[index], edited[index], "trivial") for index in taken]
    worst = max(operation.error for operation in found)
    names = {operation.name for operation in found}
    print(f"\n{len(names)} of torchvision's operations, at most {worst:.3f} levels off on average")
    return agree and worst < 0.05 and len(names) == 14


def print_rates(program, folder, images):
    if images:
        paths = sorted(p for p in images.rglob("*") if p.suffix.lower() in (".jpg", ".jpeg"))[:256]
    else:
        paths = [folder / f"large-{seed}.jpg" for seed in range(32)]
        for seed, path in enumerate(paths):
            photograph(500, 375, seed).save(path, quality=96, subsampling=0)
    print_heading(
        "ms a step", "Synthetic", "All decoded by the GPU", "Share of the rate", "Refused"
    )
    for model, batch in [("mobilenet_v2", 256), ("mobilenet_v2", 32)]:
        times = run_json(program, "rates", write_list(folder, paths), model, batch)
        synthetic, decoded = times["synthetic_ms"], times["decoded_ms"]
        cells = (f"{value:.2f}" for value in (synthetic, decoded, synthetic / decoded))
        print_row(f"{model}, {batch}", *cells, times["refused"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="holds gpu-decoding")
    parser.add_argument("what", choices=["pixels", "rates"])
    parser.add_argument("--images", type=Path, help="JPEGs for the rates, in place of drawn ones")
    args = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        if args.what == "rates":
            print_rates(args.build / "gpu-decoding", Path(folder), args.images)
        elif not pixels_agree(args.build / "gpu-decoding", Path(folder)):
            raise SystemExit("FAILED: the GPU's pixels are not Pillow's and torchvision's")


if __name__ == "__main__":
    main()
