"""Grey, BGR and oblong input, from the loader to the exported file."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from foreign_files import logits_of, pillow_pixels, planes_of, preprocessing_of
from onnx_models import distance, float_logits
from peers import torchvision_model
from support import (
    CLASSES,
    FINISHED_SIZE,
    MEAN,
    REPOSITORY,
    binary,
    evaluate,
    make_recipe,
    qat_train,
    read_tensors,
    refusal,
    train,
    write_recipe,
    write_tensors,
)

PHASES = [{"kind": "freeze_bn", "steps": 2, "lr": 1e-5}]
FORMS = {
    "grey": {"channels": "grey", "image_size": [40, 56]},
    "bgr": {
        "channels": "bgr",
        "image_size": [56, 40],
        "resize_size": [64, 44],
        "crop_mode": "squash",
    },
}


def recipe_with(images, weights, **data):
    model = {"name": "resnet18", "weights": weights, "head": "keep"}
    return make_recipe(images, model=model, data=data, phases=PHASES)


@pytest.fixture(scope="module", params=FORMS)
def trained(request, images, weights, tmp_path_factory):
    recipe = recipe_with(images, weights("resnet18"), **FORMS[request.param])
    recipe["data"]["augment"] = {"policy": "rand", "erase": 0.5, "mixup": 0.2, "cutmix": 1}
    recipe |= {"training": {"weight_average": 0.5}, "distillation": {"share": 0.5}}
    recipe["runtime"]["report_images"] = 2
    return train(tmp_path_factory.mktemp(request.param), recipe).output


def test_the_float_model_is_torchvisions_on_pillows_pixels(trained, images, weights):
    steps = preprocessing_of(trained)
    model = torchvision_model("resnet18").eval()
    model.load_state_dict(read_tensors(weights("resnet18")))
    planes = torch.tensor(planes_of(pillow_pixels(images / "val", steps), steps))
    assert planes.shape[1:] in ((1, 40, 56), (3, 56, 40))
    assert steps["mean"] == ([0.449] * 3 if planes.shape[1] == 1 else list(MEAN[::-1]))
    with torch.no_grad():
        assert distance(float_logits(trained, images), model(planes.expand(-1, 3, -1, -1))) < 1e-4


def test_the_exported_files_take_that_form_and_are_exact(trained, images, tmp_path):
    steps = preprocessing_of(trained)
    simulated = evaluate(trained / "int8.safetensors", images, tmp_path)[1]["logits"]
    pixels = pillow_pixels(images / "val", steps)
    assert torch.equal(logits_of(trained / "int8.onnx", pixels, steps), simulated)
    qat_train("export", trained / "checkpoint.safetensors", "--input=uint8", "--output", tmp_path)
    for_apps = tmp_path / "int8.onnx"
    assert torch.equal(logits_of(for_apps, pixels, steps), simulated)
    assert torch.equal(evaluate(for_apps, images, tmp_path)[1]["logits"], simulated)

    paths = sorted(map(str, images.glob("val/*/*")))
    script = [sys.executable, REPOSITORY / "docs/callers/classify.py"]
    for caller in ([binary("qat-train"), "predict"], script, [binary("qat-classify")]):
        printed = subprocess.check_output([*caller, for_apps, *paths], text=True).splitlines()
        names = [line.split("\t")[1] for line in printed]
        assert names == [CLASSES[at] for at in simulated.argmax(1)], caller


def test_another_tools_file_is_scored_in_that_form(trained, images, tmp_path):
    steps = preprocessing_of(trained)
    foreign = tmp_path / "foreign.onnx"
    content = (trained / "int8.onnx").read_bytes().replace(b"qat-seal", b"unsealed")
    foreign.write_bytes(content.replace(b"qat_train.", b"some_tool."))
    keys = ("channels", "resize_size", "crop_mode") if steps["channels"] == "bgr" else ()
    given = [f"--set=data.{key}={steps[key]}" for key in keys]
    own = evaluate(trained / "int8.onnx", images, tmp_path)[1]["logits"]
    assert torch.equal(evaluate(foreign, images, tmp_path, *given)[1]["logits"], own)


def test_a_file_of_ours_keeps_its_answers_in_the_other_order_of_colours(finished, images, tmp_path):
    first = finished("resnet18").output
    recipe = recipe_with(
        images, first / "float.safetensors", channels="bgr", image_size=FINISHED_SIZE
    )
    turned = train(tmp_path, recipe).output
    assert preprocessing_of(turned)["mean"] == list(MEAN[::-1])
    assert distance(float_logits(turned, images), float_logits(first, images)) < 1e-4


def test_a_teacher_keeps_its_own_channels(finished, images, weights, tmp_path):
    recipe = recipe_with(images, weights("resnet18"), channels="grey", image_size=FINISHED_SIZE)
    teacher = {"weights": finished("resnet18").output / "float.safetensors"}
    recipe["distillation"] = {"share": 1, "teacher": teacher}
    checkpoint = read_tensors(train(tmp_path, recipe).output / "checkpoint.safetensors")
    assert checkpoint["conv1.weight"].shape == (64, 1, 7, 7)


def test_keys_that_disagree_are_refused(images, weights, tmp_path):
    def refused(path=None, **data):
        recipe = recipe_with(images, path or weights("resnet18"), **data)
        return refusal(write_recipe(tmp_path / "r.yaml", recipe), "--dry-run")

    assert "one channel. Give one number" in refused(channels="Gray", mean=list(MEAN))
    assert "Give [height, width]" in refused(
        image_size=[32, 64], resize_size=40, crop_mode="squash"
    )
    assert "as in 127.5/255" in refused(mean=[103.9, 116.8, 123.7])
    grey = read_tensors(weights("resnet18")) | {"conv1.weight": torch.ones(64, 1, 7, 7)}
    assert "Set data.channels: grey" in refused(write_tensors(tmp_path / "grey", grey))


def test_a_mean_may_be_a_fraction(images, weights, tmp_path):
    recipe = recipe_with(images, weights("resnet18"), mean=["51/255", 0.5, "0/1"], std="1/255")
    steps = preprocessing_of(train(tmp_path, recipe | {"phases": [{"kind": "ptq"}]}).output)
    assert np.array_equal([steps["mean"], steps["std"]], [[0.2, 0.5, 0], [1 / 255] * 3])
