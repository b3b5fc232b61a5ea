"""Images whose white is not 255."""

import json
import shutil
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from support import evaluate, make_recipe, qat_train, read_metadata, refusal, run_program, train

TIFFCP = Path(sys.executable).with_name("tiffcp")


def noise(white: int, *channels: int) -> np.ndarray:
    return np.random.default_rng(white).integers(0, white + 1, (37, 29, *channels))


def decoded(path: Path, *options: str) -> np.ndarray:
    run_program("qat-dump-pixels", *options, "stored", path)
    return np.fromfile(f"{path}.rgb", np.uint8).astype(int)


def assert_scaled(path: Path, samples: np.ndarray, white: int, *options: str) -> None:
    colours = np.dstack([samples] * 3) if samples.ndim == 2 else samples[..., :3]
    wanted = np.minimum(colours, white).ravel() / white * 255
    assert np.abs(decoded(path, *options) - wanted).max() < 1, path.name


def write_strip(path: Path, tags: dict[int, int], rows: bytes) -> Path:
    entries = [struct.pack(">HHIHxx", tag, 3, 1, value) for tag, value in tags.items()]
    directory = struct.pack(">H", len(entries)) + b"".join(entries) + bytes(4)
    path.write_bytes(b"MM\0*" + struct.pack(">I", 8 + len(rows)) + rows + directory)
    return path


def write_tiff(path: Path, samples: np.ndarray, bits: int, alpha: int = 0) -> Path:
    """One strip. `alpha` is 1 if the colours are multiplied by it, and 2 if they are not."""
    height, width, channels = np.atleast_3d(samples).shape
    digits = (samples.reshape(height, -1, 1) >> np.arange(bits)[::-1]) & 1
    rows = np.packbits(digits.reshape(height, -1), axis=1).tobytes()
    tags = {256: width, 257: height, 258: bits, 262: 1 if channels < 3 else 2, 273: 8}
    tags |= {277: channels, 279: len(rows)} | ({338: alpha} if alpha else {})
    return write_strip(path, tags, rows)


@pytest.mark.parametrize("maxval", [1, 15, 100, 1023, 4095])
def test_maxval_is_white(maxval: int, tmp_path: Path) -> None:
    path = tmp_path / "image.pgm"
    for kind, channels in ((2, ()), (3, (3,)), (5, ()), (6, (3,))):
        samples = noise(maxval, *channels)
        binary = samples.astype(">u2" if maxval > 255 else "u1").tobytes()
        text = "".join(f"{sample}\n" for sample in samples.flat).encode()
        header = f"P{kind}\n# 255 by a camera\n29 37\n{maxval}\n".encode()
        path.write_bytes(header + (text if kind < 5 else binary))
        assert_scaled(path, samples, maxval)
        if channels:
            assert np.array_equal(decoded(path), np.ravel(Image.open(path)))


@pytest.mark.parametrize("bits", [10, 12, 14])
def test_a_tiffs_bits_say_what_is_white(bits: int, tmp_path: Path) -> None:
    for channels in ((), (3,)):
        samples = noise(2**bits - 1, *channels)
        assert_scaled(write_tiff(tmp_path / "packed.tiff", samples, bits), samples, 2**bits - 1)


@pytest.mark.parametrize("bits", [8, 16])
def test_a_tiff_with_alpha_is_pillows_however_it_is_stored(bits: int, tmp_path: Path) -> None:
    samples = noise(2**bits - 1, 4)
    plain = write_tiff(tmp_path / "plain.tiff", samples, bits, alpha=2)
    wanted = np.ravel(Image.open(plain).convert("RGB"))
    layouts = ["-L -r 5 -c lzw:2", "-t -w 16 -l 16 -c zip", "-8", "-t -w 16 -l 32"]
    for options in layouts + ["-p separate"] * (bits == 8):
        subprocess.run([TIFFCP, *options.split(), plain, tmp_path / "copy.tiff"], check=True)
        assert np.array_equal(decoded(tmp_path / "copy.tiff"), wanted), options


def test_colours_that_were_multiplied_by_alpha_are_restored(tmp_path: Path) -> None:
    samples = noise(255, 4)
    samples[..., :3] = samples[..., :3] * samples[..., 3:] // 255
    path = write_tiff(tmp_path / "multiplied.tiff", samples, 8, alpha=1)
    assert np.array_equal(decoded(path), np.ravel(Image.open(path).convert("RGB")))


@pytest.mark.parametrize("shift", [0, 4])
def test_a_pngs_significant_bits_say_what_is_white(shift: int, tmp_path: Path) -> None:
    path, samples = tmp_path / "image.png", noise(4095)
    Image.fromarray((samples << shift).astype(np.uint16)).save(path)
    chunk = b"\0\0\0\1sBIT\x0c" + struct.pack(">I", zlib.crc32(b"sBIT\x0c"))
    after_header = 33
    path.write_bytes(path.read_bytes()[:after_header] + chunk + path.read_bytes()[after_header:])
    assert_scaled(path, samples, 4095)
    assert_scaled(path, samples, 4095, "--full-scale=4095")


@pytest.mark.parametrize("extension", ["png", "tiff", "pgm"])
def test_full_scale_is_white_in_deep_images_only(extension: str, tmp_path: Path) -> None:
    path = tmp_path / f"image.{extension}"
    Image.fromarray(noise(1100).astype(np.uint16)).save(path)
    assert_scaled(path, noise(1100), 1023, "--full-scale=1023")
    Image.fromarray(noise(255).astype(np.uint8)).save(path)
    assert_scaled(path, noise(255), 255, "--full-scale=1023")


def deepen(images: Path, root: Path, factor: int) -> Path:
    """A grey copy of `images`, in 16-bit files unless `factor` is 0."""
    for path in images.glob("*/*/*"):
        grey = np.asarray(Image.open(path).convert("L"))
        copy = root / path.relative_to(images)
        copy.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(grey.astype(np.uint16) * factor if factor else grey).save(copy)
    return root


def test_sensor_data_needs_its_full_scale(images: Path, tmp_path: Path) -> None:
    root, grey = deepen(images, tmp_path / "deep", 16), deepen(images, tmp_path / "grey", 0)
    recipe = make_recipe(root, data={"bad_images": "skip"}, phases=[{"kind": "float", "steps": 1}])
    assert "Set data.full_scale" in train(tmp_path / "unset", recipe, code=2).stderr
    assert "Set data.full_scale" in qat_train("check-data", root, code=2).stdout
    qat_train("check-data", root, "--full-scale", 4080)

    recipe["data"] |= {"full_scale": 4080, "crop_mode": "border"}
    model = train(tmp_path / "set", recipe).output / "float.safetensors"
    steps = json.loads(read_metadata(model)["qat_train.model"])["preprocessing"]
    assert (steps["full_scale"], steps["crop_mode"]) == (4080, "border")
    wanted = evaluate(model, grey, tmp_path)[1]["logits"]
    assert torch.equal(evaluate(model, root, tmp_path)[1]["logits"], wanted)
    other = deepen(images, tmp_path / "other", 1)
    assert torch.equal(evaluate(model, other, tmp_path, "--full-scale", 255)[1]["logits"], wanted)


def test_a_stuck_pixel_does_not_hide_sensor_data(images: Path, tmp_path: Path) -> None:
    root = deepen(images, tmp_path / "deep", 16)
    for path in root.glob("*/*/*"):
        samples = np.array(Image.open(path))
        samples[3, 3] = 65535
        Image.fromarray(samples).save(path)
    assert "Set data.full_scale" in qat_train("check-data", root, code=2).stdout


def test_a_dark_frame_among_bright_ones_is_a_dark_frame(run, images: Path, tmp_path: Path) -> None:
    root = deepen(images, tmp_path / "deep", 257)
    Image.fromarray(noise(900).astype(np.uint16)).save(root / "val" / "cat" / "night.png")
    qat_train("check-data", root)
    model = run.output / "float.safetensors"
    assert evaluate(model, root, tmp_path)[0]["images"] == 31
    dim = deepen(images, tmp_path / "dim", 64)
    assert "--full-scale" in refusal("eval", model, "--data", dim, "--skip-bad-images")


def write_wide_tiff(path: Path, samples: np.ndarray) -> Path:
    """One strip, in the type of `samples`. Like GDAL, it calls any number of bands grey."""
    height, width, channels = np.atleast_3d(samples).shape
    rows = samples.astype(samples.dtype.newbyteorder(">")).tobytes()
    tags = {256: width, 257: height, 258: 8 * samples.itemsize, 262: 1, 273: 8, 277: channels}
    tags |= {279: len(rows), 339: "uif".index(samples.dtype.kind) + 1}
    return write_strip(path, tags, rows)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("channels", [(), (3,)], ids=["grey", "colour"])
def test_floats_run_from_0_to_1(dtype: str, channels: tuple[int, ...], tmp_path: Path) -> None:
    levels = noise(255, *channels)
    path = write_wide_tiff(tmp_path / "image.tif", (levels / 255).astype(dtype))
    assert_scaled(path, levels, 255)


@pytest.mark.parametrize(("dtype", "white"), [("f4", 255), ("i4", 65535), ("i4", 1_000_000)])
def test_other_wide_samples_need_their_full_scale(
    dtype: str, white: int, images: Path, tmp_path: Path
) -> None:
    root = Path(shutil.copytree(images, tmp_path / "images"))
    path, samples = root / "val" / "cat" / "scan.tif", noise(white)
    Image.fromarray(samples.astype(dtype)).save(path, compression="tiff_adobe_deflate")
    assert_scaled(path, samples, white, f"--full-scale={white}")
    assert "Set data.full_scale" in qat_train("check-data", root, code=2).stdout
    recipe = make_recipe(root, data={"bad_images": "skip"}, phases=[{"kind": "float", "steps": 1}])
    assert "scan.tif: its values reach" in train(tmp_path / "asks", recipe, code=2).stderr
    assert "31 validation" in train(tmp_path, recipe, "--set", f"data.full_scale={white}").stderr


def test_floats_too_small_to_see_are_not_taken_for_black(tmp_path: Path) -> None:
    for name in ("a", "b"):
        (tmp_path / name).mkdir()
        write_wide_tiff(tmp_path / name / "image.tif", (noise(255) / 255_000).astype("f4"))
    assert "save the images with 1 as white" in qat_train("check-data", tmp_path, code=2).stdout


def test_32_bits_that_are_all_in_use_need_no_key(tmp_path: Path) -> None:
    samples = noise(2**32 - 1)
    assert_scaled(write_wide_tiff(tmp_path / "image.tif", samples.astype("u4")), samples, 2**32 - 1)


def test_floats_that_are_no_picture_are_refused_by_their_cause(tmp_path: Path) -> None:
    for samples, cause in ((noise(9) - 4, "far below 0"), (noise(1, 5), "it has 5 bands")):
        path = write_wide_tiff(tmp_path / "image.tif", samples.astype("f4"))
        assert cause in run_program("qat-dump-pixels", "stored", path, code=1).stderr
