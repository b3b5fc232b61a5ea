"""A model gets its images as its files say, where the recipe does not."""

import json
import os

import pytest
import safetensors.torch
import yaml
from colour_model import colour_recipe, top1, write_colour_model
from local_hub import REPOSITORY, LocalHub
from support import (
    CLASSES,
    FINISHED_SIZE,
    make_recipe,
    qat_train,
    read_metrics,
    read_tensors,
    train,
    write_recipe,
)

OWN = {
    "image_size": 20,
    "resize_size": 30,
    "interpolation": "bicubic",
    "mean": [0.1, 0.9, 0.2],
    "std": [0.5, 0.3, 0.4],
}
NO_SIZE = {"image_size": None}
ONE_STEP = [{"kind": "freeze_bn", "steps": 1}]


def resolved(folder, recipe):
    return yaml.safe_load(qat_train(write_recipe(folder / "r.yaml", recipe), "--dry-run").stdout)


@pytest.fixture(scope="module")
def source(images, tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    model = write_colour_model(folder / "colours.onnx", mean=OWN["mean"], std=OWN["std"])
    output = train(folder, colour_recipe(model, images, data=OWN)).output
    return {"onnx": model, "weights": output / "float.safetensors"}


def test_a_file_of_ours_brings_its_preprocessing(source, images, tmp_path):
    recipe = colour_recipe(source["onnx"], images, model=source, data=NO_SIZE)
    assert resolved(tmp_path, recipe)["data"].items() >= OWN.items()
    assert top1(train(tmp_path, recipe).output) == 100

    recipe["data"] |= {"image_size": 40, "mean": 0.5}
    wanted = OWN | {"image_size": 40, "resize_size": 60, "mean": [0.5] * 3}
    assert resolved(tmp_path, recipe)["data"].items() >= wanted.items()


def test_a_file_of_ours_brings_its_stem(images, tmp_path):
    model = {"stem": "small", "width": 0.1}
    recipe = make_recipe(images, model=model, phases=[{"kind": "float", "steps": 1}])
    weights = train(tmp_path, recipe).output / "float.safetensors"
    recipe = make_recipe(images, model={"weights": weights, "width": 0.1})
    assert resolved(tmp_path, recipe)["model"]["stem"] == "small"


@pytest.mark.parametrize("shape", [(32, 32), ("height", 32)], ids=str)
def test_an_onnx_model_runs_at_its_fixed_size(shape, images, tmp_path):
    model = write_colour_model(tmp_path / "fixed.onnx", shape=shape)
    data = resolved(tmp_path, colour_recipe(model, images, data=NO_SIZE))["data"]
    assert (data["image_size"], data["resize_size"]) == (32, 37)


def test_an_oblong_onnx_model_gives_its_size(images, tmp_path):
    model = write_colour_model(tmp_path / "oblong.onnx", shape=(64, 96))
    recipe = colour_recipe(model, images, data=NO_SIZE)
    assert resolved(tmp_path, recipe)["data"]["image_size"] == [64, 96]
    assert resolved(tmp_path, colour_recipe(model, images))["data"]["image_size"] == 16


def test_a_teacher_of_ours_gets_its_own_mean_and_deviation(source, images, tmp_path):
    # Each is the same function of the pixels, so the student has nothing to learn.
    student = write_colour_model(tmp_path / "student.onnx", mean=[0.5] * 3, std=OWN["std"])
    recipe = colour_recipe(
        student,
        images,
        data={"mean": 0.5, "std": OWN["std"]},
        distillation={"share": 1, "teacher": source},
        phases=ONE_STEP,
    )
    assert read_metrics(train(tmp_path, recipe).output, event="train")[0]["loss"] < 1e-3


@pytest.fixture
def hub(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("HF_", "HUGGING", "TRANSFORMERS_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    with LocalHub({}).running() as running:
        monkeypatch.setenv("HF_ENDPOINT", running.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
        yield running


def hub_recipe(images, weights, **sections):
    data = {"image_size": FINISHED_SIZE, "crop_scale": [0.7, 1]}
    model = {"name": "resnet18", "weights": weights}
    return make_recipe(images, model=model, data=data, phases=ONE_STEP, **sections)


def test_a_hub_teacher_gets_its_own_deviation(hub, weights, images, tmp_path):
    # It is the student, for inputs that are an eighth as large.
    tensors = read_tensors(weights("resnet18"))
    tensors["conv1.weight"] *= 0.125
    hub.files["model.safetensors"] = safetensors.torch.save(tensors)
    config = {"pretrained_cfg": {"std": [0.229 / 8, 0.224 / 8, 0.225 / 8]}}
    hub.files["config.json"] = json.dumps(config).encode()
    losses = []
    for index, teacher in enumerate([f"hf:{REPOSITORY}", weights("resnet18")]):
        distillation = {"share": 1, "teacher": {"name": "resnet18", "weights": teacher}}
        recipe = hub_recipe(images, weights("resnet18"), distillation=distillation)
        run = train(tmp_path / str(index), recipe)
        assert "expects the mean" not in run.stderr
        losses.append(read_metrics(run.output, event="train")[0]["loss"])
    # A factor of 8 changes no rounding.
    assert losses[0] == losses[1]


def test_a_hub_models_label_names_place_its_outputs(hub, weights, images, tmp_path):
    tensors = read_tensors(weights("resnet18"))
    flipped = {name: tensors[name].flip(0) for name in ("fc.weight", "fc.bias")}
    hub.files["model.safetensors"] = safetensors.torch.save(tensors | flipped)
    hub.files["config.json"] = json.dumps({"label_names": CLASSES[::-1]}).encode()
    output = train(tmp_path, hub_recipe(images, f"hf:{REPOSITORY}")).output
    assert read_tensors(output / "float.safetensors")["fc.weight"].equal(tensors["fc.weight"])
