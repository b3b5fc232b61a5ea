"""HEIC and AVIF, against Pillow's plugins."""

import json
import shutil

import numpy as np
import pillow_avif  # noqa: F401 (It registers itself.)
import pillow_heif
import pytest
from augmentations import photograph
from PIL import Image, ImageOps
from support import make_recipe, qat_train, run_program, train

pillow_heif.register_heif_opener()
ORIENTATION = 0x0112


def decoded(path, shape):
    run_program("qat-dump-pixels", "upright", path)
    return np.fromfile(f"{path}.rgb", np.uint8).reshape(shape).astype(int)


def assert_like_pillow(path):
    wanted = np.asarray(ImageOps.exif_transpose(Image.open(path)).convert("RGB"))
    # Decoders may interpolate between the colour's samples, or repeat them.
    assert np.abs(decoded(path, wanted.shape) - wanted).mean() < 2.5, path.name
    return wanted


@pytest.mark.parametrize("suffix", ["heic", "avif"])
@pytest.mark.parametrize("orientation", [1, 2, 3, 4, 6, 7, 8])
def test_a_photograph_is_turned_once(suffix, orientation, tmp_path):
    exif = Image.Exif()
    exif[ORIENTATION] = orientation
    photograph(131, 90, 0).save(path := tmp_path / f"IMG.{suffix}", exif=exif.tobytes(), quality=90)
    assert assert_like_pillow(path).shape[:2] == ((131, 90) if orientation > 4 else (90, 131))


@pytest.mark.parametrize("suffix", ["heic", "avif"])
@pytest.mark.parametrize("mode", ["L", "RGBA"])
def test_grey_and_alpha_are_pillows(suffix, mode, tmp_path):
    image = photograph(96, 64, 1).convert(mode)
    if mode == "RGBA":
        image.putalpha(image.convert("L"))
    image.save(path := tmp_path / f"image.{suffix}", quality=90)
    assert_like_pillow(path)


def test_tiles_and_ten_bits_are_read_as_phones_save_them(tmp_path):
    image = photograph(300, 200, 2)
    image.save(tmp_path / "tiles.heic", tile_size=128, quality=90)
    assert b"grid" in (tmp_path / "tiles.heic").read_bytes()
    assert_like_pillow(tmp_path / "tiles.heic")
    deep = np.asarray(image).astype(np.uint16) * 257
    pillow_heif.from_bytes("RGB;16", image.size, deep.tobytes()).save(
        tmp_path / "deep.heic", quality=95
    )
    assert np.abs(decoded(tmp_path / "deep.heic", deep.shape) - np.asarray(image)).mean() < 3


def test_they_train_and_a_cut_one_is_named(images, tmp_path):
    root = shutil.copytree(images, tmp_path / "images")
    for number, path in enumerate(sorted(root.glob("train/*/00[0-2].png"))):
        Image.open(path).save(path.with_suffix((".HEIC", ".avif")[number % 2]))
        path.unlink()
    recipe = make_recipe(root, phases=[{"kind": "float", "epochs": 1}])
    assert "48 training" in train(tmp_path, recipe).stderr
    cut = [root / "train/ant/000.HEIC", root / "train/ant/001.avif"]
    for path in cut:
        path.write_bytes(path.read_bytes()[:-20])
    result = qat_train("check-data", root, "--json", code=2)
    assert [file["path"] for file in json.loads(result.stdout)["bad_files"]] == list(map(str, cut))
    assert result.stderr == ""
