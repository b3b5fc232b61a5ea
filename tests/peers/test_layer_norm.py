"""LayerNorm over a map's channels, from an ONNX file to an exported one."""

import pytest
import torch
from learned_operators import EXPORTS, SIZE, UNFOLDED, Checked, around
from onnx_models import export, onnx_recipe
from support import CLASSES, read_tensors, refusal, train, write_recipe
from torch import nn
from torchvision.models.convnext import LayerNorm2d


def varied(layer):
    with torch.no_grad():
        layer.weight.uniform_(0.5, 1.5)
        layer.bias.uniform_(-0.5, 0.5)
    return layer


@pytest.fixture(scope="module")
def checked(images):
    torch.manual_seed(0)
    norms = LayerNorm2d(3, 0.1), LayerNorm2d(8, 1e-6), LayerNorm2d(8), nn.LayerNorm(10)
    return Checked(around(*map(varied, norms)), images)


@pytest.mark.parametrize("how", EXPORTS, ids=str)
def test_it_imports_and_its_export_follows_its_simulation(how, checked, tmp_path):
    # Its float sums are in another order, which flips about one code in 10,000 by a step.
    assert checked.export_distance(how, tmp_path) < 0.02


def test_its_gradients_are_pytorchs(checked, tmp_path):
    checked.compare_float_gradients(tmp_path)


def test_its_gradients_in_qat_are_by_real_values(checked, tmp_path):
    checked.compare_quantized_gradients(tmp_path)


def test_two_ranks_that_accumulate_get_the_gradients_of_one(checked, tmp_path):
    checked.compare_ranks(tmp_path)


def test_one_after_the_head_follows_its_classes_into_another_order(images, tmp_path):
    model = around(*[nn.ReLU()] * 4).append(varied(nn.LayerNorm(len(CLASSES)))).eval()
    path = export(model, tmp_path / "model.onnx", SIZE, UNFOLDED)
    recipe = onnx_recipe(path, images, SIZE, phases=[{"kind": "ptq"}])
    first = train(tmp_path / "first", recipe).output / "float.safetensors"
    (tmp_path / "classes.txt").write_text("\n".join(reversed(CLASSES)))
    recipe["model"] = {"onnx": path, "weights": first}
    recipe["data"]["classes"] = tmp_path / "classes.txt"
    turned = read_tensors(train(tmp_path, recipe).output / "float.safetensors")
    for name in ("8.bias", "9.weight", "9.bias"):
        assert torch.equal(turned[name], read_tensors(first)[name].flip(0)), name


@pytest.mark.parametrize("shape", [[SIZE], [3, SIZE, SIZE]], ids=str)
def test_one_over_pixels_is_refused(shape, images, tmp_path):
    model = around(nn.LayerNorm(shape), nn.ReLU(), nn.ReLU(), nn.ReLU()).eval()
    path = export(model, tmp_path / "model.onnx", SIZE, UNFOLDED)
    recipe = write_recipe(tmp_path / "r.yaml", onnx_recipe(path, images, SIZE))
    assert "LayerNormalization that is not over the channels alone" in refusal(recipe, "--dry-run")
