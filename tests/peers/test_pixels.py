"""Validation pixels, against torchvision's pipeline on Pillow."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import run_program
from torchvision import transforms

# Reductions, enlargements, both orientations, odd margins, and sides that need no resizing.
SHAPES = ((500, 375), (333, 500), (256, 256), (256, 301), (31, 47), (1301, 97), (227, 227), (1, 1))
EXIF_ORIENTATION = 0x0112


def picture(width: int, height: int) -> Image.Image:
    """Noise with hard edges, which shows any shift, aliasing or difference in clipping."""
    pixels = np.random.default_rng(width).integers(0, 256, (height, width, 3), dtype=np.uint8)
    pixels[: height // 2, width // 3 : width // 2] = 255
    pixels[height // 3 : height // 2] = 0
    return Image.fromarray(pixels)


def assert_like_pillow(paths: list[Path], size: int, resize: int, interpolation: str) -> None:
    run_program("qat-dump-pixels", size, resize, interpolation, *paths)
    resized = transforms.Resize(resize, transforms.InterpolationMode(interpolation))
    for path in paths:
        with Image.open(path) as image:
            theirs = np.asarray(transforms.CenterCrop(size)(resized(image.convert("RGB"))))
        ours = np.fromfile(f"{path}.rgb", np.uint8).reshape(size, size, 3)
        assert np.abs(ours.astype(int) - theirs).max() <= 1, path.name


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
@pytest.mark.parametrize(("size", "resize"), [(224, 256), (224, 235), (32, 37), (28, 28)])
def test_resize_and_crop_are_within_one_level(
    size: int, resize: int, interpolation: str, tmp_path: Path
) -> None:
    paths = []
    for width, height in SHAPES:
        for extension in ("png", "jpg"):
            paths.append(tmp_path / f"{width}x{height}.{extension}")
            picture(width, height).save(paths[-1])
    assert_like_pillow(paths, size, resize, interpolation)


def test_other_kinds_of_file_decode_as_in_pillow(tmp_path: Path) -> None:
    image = picture(90, 70)
    translucent = image.copy()
    translucent.putalpha(image.convert("L"))
    rotated = Image.Exif()
    rotated[EXIF_ORIENTATION] = 6
    translucent.save(tmp_path / "alpha.png")
    image.convert("L").save(tmp_path / "grey.jpg")
    image.convert("P").save(tmp_path / "palette.png")
    image.convert("CMYK").save(tmp_path / "cmyk.jpg")
    image.save(tmp_path / "progressive.jpg", progressive=True)
    image.save(tmp_path / "rotated.jpg", exif=rotated)
    image.save(tmp_path / "png_by_another_name.JPEG", "PNG")
    image.save(tmp_path / "plain.bmp")
    assert_like_pillow(sorted(tmp_path.iterdir()), 64, 70, "bilinear")
