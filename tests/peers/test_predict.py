"""`predict`, the file for apps with its two callers, and `eval` of other tools' models."""

import json
import shutil
import subprocess
import sys
import warnings

import onnx
import onnxruntime
import pytest
import torch
from onnx_models import Export, export
from onnxruntime import quantization
from peers import onnx_runtime_logits, pillow_images, torchvision_model
from PIL import Image
from support import (
    CLASSES,
    FINISHED_SIZE,
    REPOSITORY,
    binary,
    evaluate,
    make_recipe,
    qat_train,
    read_metrics,
    read_tensors,
    refusal,
    train,
    write_image_folders,
)
from torch import nn

ODD_NAMES = sorted(["<b>&amp;", '"quoted"', "a, b", "=1+1", "it's {0}", "猫"])


def predictions(*arguments):
    return json.loads(qat_train("predict", *arguments, "--json").stdout)["predictions"]


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    """Half of the validation images are JPEGs, some of which are larger, or turned by their tag."""
    root = write_image_folders(tmp_path_factory.mktemp("odd"), ODD_NAMES, val=8)
    for number, path in enumerate(sorted(root.glob("val/*/*.png"))[::2]):
        image, exif = Image.open(path), Image.Exif()
        exif[0x0112] = 1 + number % 8
        image = image.resize((image.width * (1 + number % 5), image.height * 3))
        image.save(path.with_suffix(".jpg"), exif=exif)
        path.unlink()
    return root


@pytest.fixture(scope="module", params=["center", "squash"])
def for_apps(request, odd, weights, tmp_path_factory):
    interpolation = "bilinear" if request.param == "center" else "bicubic"
    recipe = make_recipe(
        odd,
        model={"name": "resnet18", "weights": weights("resnet18"), "head": "keep"},
        data={"image_size": 48, "crop_mode": request.param, "interpolation": interpolation},
        quantization={"calibration_images": 8},
        phases=[{"kind": "ptq"}],
        export={"input": "uint8"},
    )
    return train(tmp_path_factory.mktemp("apps"), recipe).output


def test_a_file_that_takes_pixels_gives_the_simulations_logits(for_apps, odd, tmp_path):
    (given,) = onnxruntime.InferenceSession(for_apps / "int8.onnx").get_inputs()
    assert (given.type, given.shape) == ("tensor(uint8)", ["batch", 48, 48, 3])
    onnx.checker.check_model(for_apps / "int8.onnx", full_check=True)
    simulated = evaluate(for_apps / "int8.safetensors", odd, tmp_path)[1]["logits"]
    assert torch.equal(evaluate(for_apps / "int8.onnx", odd, tmp_path)[1]["logits"], simulated)
    qat_train("export", for_apps / "checkpoint.safetensors", "--output", tmp_path, "--input=float")
    assert onnxruntime.InferenceSession(tmp_path / "int8.onnx").get_inputs()[0].shape[1] == 3
    assert torch.equal(evaluate(tmp_path / "int8.onnx", odd, tmp_path)[1]["logits"], simulated)


def test_predict_and_both_callers_give_the_class_of_eval(for_apps, odd, tmp_path):
    model, paths = for_apps / "int8.onnx", sorted(map(str, odd.glob("val/*/*")))
    logits = evaluate(model, odd, tmp_path)[1]["logits"]
    expected = [[path, ODD_NAMES[at]] for path, at in zip(paths, logits.argmax(1), strict=True)]
    assert len({name for _, name in expected}) > 1
    script = [sys.executable, REPOSITORY / "docs/callers/classify.py"]
    for caller in ([binary("qat-train"), "predict"], script, [binary("qat-classify")]):
        printed = subprocess.check_output([*caller, model, *paths], text=True)
        assert [line.split("\t")[:2] for line in printed.splitlines()] == expected, caller


@pytest.mark.parametrize("file", ["float", "int8", "checkpoint"])
def test_predict_takes_every_model_file_and_ranks_the_classes(file, run, images, tmp_path):
    model = run.output / f"{file}.safetensors"
    shares = evaluate(model, images, tmp_path)[1]["logits"].softmax(1)
    found = predictions(model, images / "val", "--top", 99)
    assert [each["path"] for each in found] == sorted(map(str, images.glob("val/*/*")))
    for each, row in zip(found, shares, strict=True):
        order = row.argsort(descending=True, stable=True)
        assert [guess["class"] for guess in each["top"]] == [CLASSES[at] for at in order]
        assert [guess["probability"] for guess in each["top"]] == pytest.approx(
            row[order].tolist(), abs=1e-5
        )


def test_predict_names_a_bad_image_or_skips_it(run, images, tmp_path):
    model, folder = run.output / "int8.onnx", shutil.copytree(images / "val/ant", tmp_path / "new")
    (folder / "001.png").write_text("no picture")
    assert "001.png" in refusal("predict", model, folder, "--json")
    assert "no such file" in refusal("predict", model, folder / "absent.png")
    kept = predictions(model, folder, "--skip-bad-images", "--top", 1)
    assert [each["path"][-7:] for each in kept] == ["000.png", "002.png", "003.png", "004.png"]
    assert kept[1:2] == predictions(model, folder / "002.png", "--top", 1)


def test_eval_and_the_log_have_each_class_and_their_mean(for_apps, odd, tmp_path):
    score, found = evaluate(for_apps / "int8.onnx", odd, tmp_path)
    right = found["logits"].argmax(1) == found["labels"]
    shares = [100 * float(right[found["labels"] == at].double().mean()) for at in range(6)]
    assert score["classes"] == [
        {"name": name, "images": 8, "top1": share}
        for name, share in zip(ODD_NAMES, shares, strict=True)
    ]
    logged = read_metrics(for_apps, model="int8")[-1]
    assert logged["class_top1"] == shares
    loss = nn.functional.cross_entropy(found["logits"], found["labels"])
    assert logged["val_loss"] == pytest.approx(float(loss), rel=1e-5)
    assert all(f"      8  {name}\n" in (for_apps / "train.log").read_text() for name in ODD_NAMES)

    fewer = shutil.copytree(odd / "val", tmp_path / "fewer")
    shutil.rmtree(fewer / ODD_NAMES[0])
    for path in sorted((fewer / ODD_NAMES[1]).iterdir())[1:]:
        path.unlink()
    score, _ = evaluate(for_apps / "int8.onnx", fewer, tmp_path)
    absent, *present = (each["top1"] for each in score["classes"])
    assert absent is None
    assert score["balanced_top1"] == pytest.approx(sum(present) / 5)


class ChannelsLast(nn.Module):
    def forward(self, pixels):
        return pixels.permute(0, 3, 1, 2) / 255


@pytest.fixture(scope="module")
def theirs(weights):
    model = torchvision_model("resnet18").eval()
    model.load_state_dict(read_tensors(weights("resnet18")))
    return model


def test_eval_scores_another_tools_int8_file(theirs, images, tmp_path):
    floats = export(theirs, tmp_path / "float.onnx", FINISHED_SIZE, Export(False, 17, batch=4))
    pixels, labels = pillow_images(images / "val", FINISHED_SIZE)

    class Batches(quantization.CalibrationDataReader):
        rest = iter(pixels[:28].split(4))

        def get_next(self):
            return next(({"x": batch.numpy()} for batch in self.rest), None)

    quantization.quantize_static(floats, tmp_path / "theirs.onnx", Batches())
    score, found = evaluate(tmp_path / "theirs.onnx", images, tmp_path)
    padded = torch.cat([pixels, pixels[:2]])
    expected = onnx_runtime_logits(tmp_path / "theirs.onnx", padded, 4)[:30]
    assert torch.equal(found["logits"], expected)
    assert score["top1"] == pytest.approx(
        100 * float((expected.argmax(1) == labels).double().mean())
    )
    printed = qat_train("eval", floats, "--data", images, "--set", "data.mean=0.5")
    assert "data.resize_size=73" in printed.stderr
    assert "data.mean" not in printed.stderr
    assert printed.stdout.startswith("onnx: top-1 ")


def test_a_foreign_file_may_take_pixels_and_give_probabilities(theirs, images, tmp_path):
    model, path = nn.Sequential(ChannelsLast(), theirs, nn.Softmax(1)), tmp_path / "pixels.onnx"
    example = torch.zeros(1, 40, 40, 3, dtype=torch.uint8)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(model.eval(), (example,), path, dynamo=False)
    (tmp_path / "names.txt").write_text("\n".join(reversed(CLASSES)))
    image = images / "val/cat/000.png"
    keys = ["data.crop_mode=squash", "data.resize_size=40", f"data.classes={tmp_path}/names.txt"]
    (found,) = predictions(path, image, "--top", 1, *(f"--set={key}" for key in keys))
    resized = Image.open(image).resize((40, 40), Image.Resampling.BILINEAR)
    shares = model(torch.tensor(list(resized.tobytes()), dtype=torch.uint8).view(1, 40, 40, 3))[0]
    assert found["top"][0]["class"] == CLASSES[5 - shares.argmax()]
    assert found["top"][0]["probability"] == pytest.approx(shares.max().item(), abs=1e-4)


def test_what_cannot_be_scored_is_refused(theirs, run, images, tmp_path):
    path = export(theirs, tmp_path / "float.onnx", FINISHED_SIZE, Export(False, 17))
    fewer = shutil.copytree(images / "val", tmp_path / "fewer")
    shutil.rmtree(fewer / "ant")
    assert "--set data.classes=FILE" in refusal("eval", path, "--data", fewer)
    assert "64 px" in refusal("eval", path, "--data", images, "--set", "data.image_size=32")
    assert "data.mean" in refusal("eval", path, "--data", images, "--set", "data.root=x")
    ours = run.output / "int8.onnx"
    assert "has its own" in refusal("eval", ours, "--data", images, "--set", "data.mean=0.5")
    maps = export(nn.Conv2d(3, 6, 3), tmp_path / "maps.onnx", 8, Export(False, 17))
    assert "its output has the shape [1, 6, 6, 6]" in refusal("eval", maps, "--data", images)
