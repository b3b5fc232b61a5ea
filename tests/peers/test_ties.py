"""Values that lie exactly between two codes go where the target's runtime sends them.

Every scale is a power of two, so float32 is exact throughout and results must be equal.
"""

from collections.abc import Callable
from dataclasses import dataclass

import onnx
import pytest
import torch
from onnx_models import Export, export, onnx_recipe
from peers import onnx_runtime_logits, pillow_images
from qdq_files import run_as_written
from replay import half_up, replay
from support import CLASSES, NO_PASSES, evaluate, probe, random_batches, read_tensors, train
from torch import nn

SIZE = 8
INPUT_SCALE = 2**-5
WEIGHT_SCALE = 2**-6
# Of both signs, with the even neighbour on either side. Only whole biases leave ties in the sums.
STEPS = torch.cat([torch.arange(-8, 8) + 0.5, torch.arange(-7, 8), torch.tensor([127])])


def half_even(steps):
    return torch.fake_quantize_per_tensor_affine(steps, 1.0, 0, -(2**20), 2**20)


def half_away(steps):
    return half_up(steps.abs()) * steps.sign()


@dataclass(frozen=True)
class Target:
    options: dict
    weights: Callable
    activations: Callable
    largest_weight: int = 127
    # Such biases have 8 bits on a scale of their own, and round as weights do.
    short_biases: bool = False

    @property
    def bias_scale(self):
        return 2**-7 if self.short_biases else INPUT_SCALE * WEIGHT_SCALE


SWAPPED = {"rounding": "half_away", "weight_rounding": "half_up"}
TARGETS = {
    "onnxruntime": Target({}, half_even, half_even, largest_weight=64),
    "vitis": Target({"target": "vitis"}, half_even, half_up, short_biases=True),
    "tidl": Target({"target": "tidl"}, half_away, half_up, short_biases=True),
    "custom": Target({"target": "custom", "custom": SWAPPED}, half_up, half_away),
}


@pytest.fixture(scope="module", params=TARGETS)
def target(request):
    return TARGETS[request.param]


def weight_steps(target):
    largest = torch.full_like(STEPS, target.largest_weight)
    steps = torch.stack([largest, STEPS.roll(8), -STEPS.flip(0)], 1)
    return steps.clamp(-target.largest_weight, target.largest_weight).view(-1, 3, 1, 1)


@pytest.fixture(scope="module")
def recipe(target, images, tmp_path_factory):
    torch.manual_seed(0)
    head = nn.Linear(len(STEPS) * SIZE**2, len(CLASSES))
    model = nn.Sequential(nn.Conv2d(3, len(STEPS), 1), nn.Flatten(), head)
    model[0].weight.data = weight_steps(target) * WEIGHT_SCALE
    model[0].bias.data = STEPS * target.bias_scale
    path = tmp_path_factory.mktemp("model") / "model.onnx"
    export(model.eval(), path, SIZE, Export(dynamo=False, opset=17))
    exact = {"power_of_two": True, "quantizer": "fixed", "observer": "minmax"}
    quantization = NO_PASSES | target.options | {"weights": exact, "activations": exact}
    return onnx_recipe(path, images, SIZE, quantization=quantization, phases=[{"kind": "ptq"}])


@pytest.fixture(scope="module")
def output(recipe, tmp_path_factory):
    output = train(tmp_path_factory.mktemp("run"), recipe).output
    integers = read_tensors(output / "int8.safetensors")
    assert integers["input.output.scale"] == INPUT_SCALE
    assert (integers["0.weight_scale"] == WEIGHT_SCALE).all()
    return output


def assert_has_every_kind_of_tie(steps):
    ties = steps[steps % 1 == 0.5]
    assert len({(tie > 0, tie % 2) for tie in ties.tolist()}) == 4


def test_exported_weights(target, output):
    codes = read_tensors(output / "int8.safetensors")["0.weight"]
    assert torch.equal(codes.float(), target.weights(weight_steps(target)))


def test_exported_biases(target, output):
    codes = read_tensors(output / "int8.safetensors")["0.bias"]
    rounded = target.weights if target.short_biases else half_even
    assert torch.equal(codes * INPUT_SCALE * WEIGHT_SCALE, rounded(STEPS) * target.bias_scale)


@pytest.mark.parametrize("kernels", ["fused", "reference"])
def test_training(kernels, target, recipe, output, tmp_path):
    state = read_tensors(output / "checkpoint.safetensors")
    low, high = -128, 127
    if not target.short_biases:
        # Adding an odd zero point before rounding would send ties the other way.
        state["0.output.zero_point"] = torch.tensor(101.0)
        low, high = -101, 255 - 101
    recipe = recipe | {"phases": [{"kind": "freeze_ranges", "steps": 1}]}
    recipe["runtime"] = recipe["runtime"] | {"kernels": kernels}
    inputs = random_batches(1, 16, SIZE, len(CLASSES)) | state
    ours = probe(tmp_path, recipe, inputs, {"classes": str(len(CLASSES))})

    # As in PyTorch's QAT, a 32-bit bias is rounded only for export.
    biases = (target.weights(STEPS) if target.short_biases else STEPS) * target.bias_scale
    weights = target.weights(weight_steps(target)).flatten(1) * WEIGHT_SCALE
    scale = state["0.output.scale"]
    steps = (ours["output/input"][..., :3] @ weights.T + biases) / scale
    assert_has_every_kind_of_tie(steps[(low < steps) & (steps < high)])
    assert torch.equal(ours["output/0"], target.activations(steps).clamp(low, high) * scale)


def test_simulation(target, output, images, tmp_path):
    simulated = evaluate(output / "int8.safetensors", images, tmp_path)[1]["logits"]
    model = onnx.load(output / "int8.onnx")
    pixels, _ = pillow_images(images / "val", SIZE)
    # Equal for the target's rule alone, which shows that ties reach the logits.
    for rounded in (half_even, half_up, half_away):
        logits = replay(model, pixels, rounded)["logits"]
        assert torch.equal(logits, simulated) == (rounded is target.activations)
    if target.activations is half_even:
        assert torch.equal(onnx_runtime_logits(output / "int8.onnx", pixels, 30), simulated)
        assert torch.equal(run_as_written(model, pixels), simulated)
