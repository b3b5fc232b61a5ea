"""Weights as training scripts and libraries name them, with all that lies beside them."""

import pytest
import torch
from peers import as_in_transformers, torchvision_model
from support import (
    CLASSES,
    NO_PASSES,
    differing,
    make_recipe,
    read_tensors,
    refusal,
    train,
    write_recipe,
)
from torch import nn
from torch.nn.utils import prune

HEAD = {"fc.weight", "fc.bias"}
MATRIX = torch.ones(len(CLASSES), 512)


@pytest.fixture(scope="module")
def resnet(weights):
    tensors = read_tensors(weights("resnet18"))
    return {name: tensor for name, tensor in tensors.items() if tensor.is_floating_point()}


def recipe_for(folder, images, tensors, **model):
    torch.save(tensors, folder / "weights.pth")
    model = {"name": "resnet18", "weights": folder / "weights.pth"} | model
    phases = [{"kind": "freeze_bn", "steps": 1}]
    sections = {"data": {"image_size": 64}, "quantization": NO_PASSES, "phases": phases}
    return make_recipe(images, model=model, **sections)


def loaded(folder, images, tensors, **model):
    run = train(folder, recipe_for(folder, images, tensors, **model))
    ours = read_tensors(run.output / "float.safetensors")
    return {name: tensor for name, tensor in ours.items() if tensor.is_floating_point()}, run.stderr


def refused(folder, images, tensors, **model):
    recipe = recipe_for(folder, images, tensors, **model)
    return refusal(write_recipe(folder / "r.yaml", recipe), "--dry-run")


def renamed(tensors, backbone, head):
    return {
        (name.replace("fc.", head) if name in HEAD else backbone + name): tensor
        for name, tensor in tensors.items()
    }


def as_children(name):
    order = ["conv1", "bn1", "relu", "maxpool", "layer1", "layer2", "layer3", "layer4"]
    module, rest = name.split(".", 1)
    return f"1.{rest}" if module == "fc" else f"0.{order.index(module)}.{rest}"


NAMINGS = {
    "mmpretrain": lambda tensors: renamed(tensors, "backbone.", "head.fc."),
    "leftover_head": lambda tensors: (
        renamed(tensors, "backbone.", "head.")
        | {"backbone.fc.weight": torch.ones(1000, 512), "backbone.fc.bias": torch.ones(1000)}
    ),
    "lightning": lambda tensors: renamed(tensors, "model.encoder.", "model.classifier."),
    "dropout_first": lambda tensors: renamed(tensors, "", "fc.1."),
    "pretrainedmodels": lambda tensors: renamed(tensors, "module.", "module.last_linear."),
    "transformers": lambda tensors: {as_in_transformers(n): t for n, t in tensors.items()},
    "sequential": lambda tensors: {as_children(n): t for n, t in tensors.items()},
}


@pytest.mark.parametrize("naming", NAMINGS)
def test_backbone_and_head_are_found(naming, resnet, images, tmp_path):
    ours, log = loaded(tmp_path, images, NAMINGS[naming](resnet))
    assert not differing(ours, resnet)
    assert "new head" not in log


def test_what_is_no_parameter_is_left_out_and_named(resnet, images, tmp_path):
    extras = {"criterion.weight": torch.ones(6), "step": torch.tensor(7), "queue": torch.ones(8, 9)}
    extras |= {"layer1.0.conv1.total_ops": torch.ones(1), "total_params": torch.ones(1)}
    ours, log = loaded(tmp_path, images, resnet | extras)
    assert not differing(ours, resnet)
    assert "left out: criterion.weight, queue, step\n" in log


def test_a_normalization_among_the_weights_is_not_passed_over(resnet, images, tmp_path):
    given = renamed(resnet, "net.", "net.fc.") | {"normalize.mean": torch.full([1, 3, 1, 1], 0.5)}
    assert "Set data.mean: [0.5, 0.5, 0.5]" in refused(tmp_path, images, given)


@pytest.mark.parametrize(
    "head",
    [
        {},
        {"fc.0.weight": torch.ones(512, 512), "fc.2.weight": MATRIX},
        {"bn.running_var": torch.ones(512), "classifier.weight": MATRIX},
        {"norm.weight": torch.ones(512), "fc.weight": MATRIX},
        {"head.0.weight": torch.ones(512), "head.1.weight": MATRIX},
        {"fc1.weight": MATRIX, "fc2.weight": torch.ones(len(CLASSES), len(CLASSES))},
        {"fc.weight": MATRIX, "head.weight": MATRIX},
    ],
    ids=["none", "projector", "batch_norm", "norm_and_fc", "layer_norm", "two_layers", "two_heads"],
)
def test_a_backbone_without_a_plain_head_gets_a_new_one(head, resnet, images, tmp_path):
    backbone = {name: tensor for name, tensor in resnet.items() if name not in HEAD}
    ours, log = loaded(tmp_path, images, backbone | head)
    assert differing(ours, resnet) == HEAD
    assert f"with a new head for {len(CLASSES)} classes" in log
    recipe = recipe_for(tmp_path, images, backbone | head) | {"phases": [{"kind": "ptq"}]}
    assert "it has no head" in refusal(write_recipe(tmp_path / "r.yaml", recipe), "--dry-run")


def test_a_classifier_of_two_layers_may_be_missing(images, tmp_path):
    features = torchvision_model("mobilenet_v3_small").features.state_dict(prefix="features.")
    ours, log = loaded(tmp_path, images, features, name="mobilenet_v3_small")
    assert torch.equal(ours["features.12.0.weight"], features["features.12.0.weight"])
    assert "new head" in log


def test_several_backbones_need_the_key(resnet, images, tmp_path):
    other = {name: tensor + 1 for name, tensor in resnet.items() if name not in HEAD}
    given = renamed(resnet, "student.", "student.fc.") | renamed(other, "teacher.", "")
    assert "Set model.prefix to one of: student., teacher." in refused(tmp_path, images, given)
    assert "begins with 'pupil.'" in refused(tmp_path, images, given, prefix="pupil")
    assert not differing(loaded(tmp_path, images, given, prefix="student")[0], resnet)


def test_a_model_beside_its_average_needs_the_key(resnet, images, tmp_path):
    given = resnet | {f"ema.{name}": tensor + 1 for name, tensor in resnet.items()}
    assert "Set model.prefix to one of: ., ema." in refused(tmp_path, images, given)
    assert not differing(loaded(tmp_path, images, given, prefix=".")[0], resnet)


def test_a_grey_normalization_is_not_passed_over(resnet, images, tmp_path):
    recipe = recipe_for(tmp_path, images, resnet | {"mean": torch.tensor([0.125])})
    recipe["data"]["channels"] = "grey"
    assert "data.mean: [0.125]" in refusal(write_recipe(tmp_path / "r.yaml", recipe), "--dry-run")


def test_the_layers_of_a_larger_model_are_not_left_out(images, tmp_path):
    given = renamed(torchvision_model("resnet34").state_dict(), "backbone.", "head.")
    assert "'layer1.2.bn1.bias' is not part of the model" in refused(tmp_path, images, given)


def test_the_masks_of_pytorchs_pruning_are_applied(images, tmp_path):
    model = torchvision_model("resnet18")
    layers = [module for module in model.modules() if isinstance(module, nn.Conv2d | nn.Linear)]
    for layer in layers:
        prune.l1_unstructured(layer, "weight", 0.5)
    ours, log = loaded(tmp_path, images, model.state_dict(), head="keep")
    assert torch.equal(ours["layer2.0.conv1.weight"], model.layer2[0].conv1.weight)
    assert torch.equal(ours["fc.weight"], model.fc.weight)
    assert "50% of the weights are zero" in log
