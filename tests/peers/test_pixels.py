"""Validation pixels, against torchvision's pipeline on Pillow."""

from pathlib import Path
from typing import Any

import numpy as np
import pytest
from PIL import Image, ImageOps
from support import run_program
from timm.data.transforms_factory import create_transform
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


def upright(image: Image.Image) -> Image.Image:
    return ImageOps.exif_transpose(image).convert("RGB")


def assert_like_pillow(paths: list[Path], size: int, resize: int, interpolation: str) -> None:
    run_program("qat-dump-pixels", size, resize, interpolation, *paths)
    resized = transforms.Resize(resize, transforms.InterpolationMode(interpolation))
    for path in paths:
        with Image.open(path) as image:
            theirs = np.asarray(transforms.CenterCrop(size)(resized(upright(image))))
        ours = np.fromfile(f"{path}.rgb", np.uint8).reshape(size, size, 3)
        assert np.array_equal(ours, theirs), path.name


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
@pytest.mark.parametrize(("size", "resize"), [(224, 256), (224, 235), (32, 37), (28, 28)])
def test_resize_and_crop_are_pillows(
    size: int, resize: int, interpolation: str, tmp_path: Path
) -> None:
    paths = []
    for width, height in SHAPES:
        for extension in ("png", "jpg"):
            paths.append(tmp_path / f"{width}x{height}.{extension}")
            picture(width, height).save(paths[-1])
    assert_like_pillow(paths, size, resize, interpolation)


@pytest.mark.parametrize("mode", ["squash", "border"])
@pytest.mark.parametrize(("size", "share"), [(64, 0.875), (33, 1.0)])
def test_crop_modes_are_timms(mode: str, size: int, share: float, tmp_path: Path) -> None:
    paths = [tmp_path / f"{width}x{height}.png" for width, height in SHAPES]
    for path, shape in zip(paths, SHAPES, strict=True):
        picture(*shape).save(path)
    run_program("qat-dump-pixels", f"--{mode}", size, int(size / share), "bicubic", *paths)
    steps: Any = create_transform(
        size, crop_pct=share, crop_mode=mode, interpolation="bicubic", use_prefetcher=True
    )
    for path in paths:
        with Image.open(path) as image:
            theirs = steps(image).permute(1, 2, 0).numpy()
        assert np.array_equal(np.fromfile(f"{path}.rgb", np.uint8), np.ravel(theirs)), path.name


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


def decoded(paths: list[Path], how: str = "stored") -> list[np.ndarray]:
    assert run_program("qat-dump-pixels", how, *paths).stderr == ""
    return [np.fromfile(f"{path}.rgb", np.uint8).astype(int) for path in paths]


@pytest.mark.parametrize("shape", [(37, 29), (1, 1), (3001, 2)])
def test_every_format_and_mode_decodes_as_in_pillow(shape: tuple[int, int], tmp_path: Path) -> None:
    image = picture(*shape)
    image.putalpha(image.getchannel("G"))
    kinds = [
        *(("JPEG", mode, {}) for mode in ("L", "RGB", "CMYK")),
        *(("JPEG", mode, {"progressive": True}) for mode in ("L", "RGB", "CMYK")),
        *(("JPEG", "RGB", {"subsampling": level, "optimize": True}) for level in range(3)),
        ("JPEG", "RGB", {"keep_rgb": True, "restart_marker_blocks": 2}),
        *(("PNG", mode, {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")),
        ("PNG", "RGB", {"transparency": (0, 0, 0), "icc_profile": b"no profile"}),
        *(("WEBP", mode, {"lossless": exact}) for mode in ("RGB", "RGBA") for exact in (0, 1)),
        *(("BMP", mode, {}) for mode in ("1", "L", "P", "RGB", "RGBA")),
        *(("TIFF", mode, {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA", "CMYK")),
        *(("TIFF", "RGBA", {"compression": name}) for name in ("tiff_lzw", "tiff_adobe_deflate")),
        ("TIFF", "RGB", {"compression": "jpeg"}),
        ("GIF", "L", {}),
        ("PPM", "RGB", {}),
    ]
    paths = [tmp_path / f"{index}.JPEG" for index in range(len(kinds))]
    for path, (kind, mode, options) in zip(paths, kinds, strict=True):
        image.convert(mode).save(path, kind, **options)
    for path, ours, kind in zip(paths, decoded(paths), kinds, strict=True):
        with Image.open(path) as saved:
            assert np.array_equal(ours, np.ravel(saved.convert("RGBA").convert("RGB"))), kind


def test_sixteen_bit_grey_is_scaled_and_not_clipped(tmp_path: Path) -> None:
    levels = np.arange(0, 65536, 257, dtype=np.uint16).reshape(16, 16)
    paths = [tmp_path / "deep.png", tmp_path / "deep.tiff", tmp_path / "deep.pgm"]
    for path in paths:
        Image.fromarray(levels).save(path)
    for ours in decoded(paths):
        assert np.array_equal(ours, np.repeat(np.arange(256), 3))


@pytest.mark.parametrize("extension", ["jpg", "png", "webp"])
def test_exif_rotation_is_pillows_or_none(extension: str, tmp_path: Path) -> None:
    paths = [tmp_path / f"{orientation}.{extension}" for orientation in range(1, 9)]
    for path in paths:
        exif = Image.Exif()
        exif[EXIF_ORIENTATION] = int(path.stem)
        exif.endian = "<>"[int(path.stem) % 2]
        picture(21, 13).save(path, exif=exif)
    for path, stored, turned in zip(paths, decoded(paths), decoded(paths, "upright"), strict=True):
        with Image.open(path) as image:
            assert np.array_equal(stored, np.ravel(image)), path.name
            assert np.array_equal(turned, np.ravel(upright(image))), path.name


def test_a_tiff_is_always_turned_as_in_pillow(tmp_path: Path) -> None:
    paths = [tmp_path / f"{orientation}.tiff" for orientation in range(1, 9)]
    for path in paths:
        orientation = {EXIF_ORIENTATION: int(path.stem)}
        picture(21, 13).save(path, tiffinfo=orientation, compression="tiff_lzw")
    for path, ours in zip(paths, decoded(paths), strict=True):
        with Image.open(path) as image:
            assert np.array_equal(ours, np.ravel(image.convert("RGB"))), path.name


@pytest.mark.parametrize(
    ("ink", "paper"), [("black", "white"), ("white", "black"), ("red", "white")]
)
def test_a_picture_in_alpha_alone_is_shown(ink: str, paper: str, tmp_path: Path) -> None:
    drawing = Image.new("RGBA", (37, 29), ink)
    drawing.putalpha(picture(37, 29).getchannel("R"))
    palette = Image.fromarray(np.asarray(drawing.getchannel("A")))
    palette.putpalette(drawing.tobytes()[:3] * 256)
    palette.save(tmp_path / "palette.png", transparency=bytes(range(256)))
    drawing.save(tmp_path / "colour.png")
    drawing.save(tmp_path / "colour.tiff")
    drawing.save(tmp_path / "colour.webp", lossless=True, exact=True)
    for extension in ("png", "tiff"):
        drawing.convert("LA").save(tmp_path / f"grey.{extension}")
    paths = sorted(tmp_path.iterdir())
    for path, ours in zip(paths, decoded(paths), strict=True):
        with Image.open(path) as saved:
            shown = Image.alpha_composite(
                Image.new("RGBA", saved.size, paper), saved.convert("RGBA")
            )
        assert np.abs(ours - np.ravel(shown.convert("RGB"))).max() <= 1, path.name
