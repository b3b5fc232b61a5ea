"""What every operator with parameters of its own, which stay float, has to pass."""

import copy

import torch
from onnx_models import Export, distance, export, float_logits, onnx_recipe, settle
from peers import onnx_runtime_logits, pillow_images
from support import CLASSES, evaluate, normalized, probe_ranks, random_batches, train, under
from torch import nn
from torch.nn import functional

SIZE = 16
UNFOLDED = Export(dynamo=False, opset=17, folds=False)
EXPORTS = [UNFOLDED, Export(dynamo=True, opset=20)]


class Mean(nn.Module):
    def forward(self, x):
        return x.mean((2, 3))


def around(of_image, of_map, of_other_map, of_features):
    """Its arguments get 3, 8 and 8 channels, and 10 features. The first precedes all weights."""
    return nn.Sequential(
        *(of_image, nn.Conv2d(3, 8, 3, padding=1), of_map, nn.Conv2d(8, 8, 3, 2), of_other_map),
        *(Mean(), nn.Linear(8, 10), of_features),
        nn.Linear(10, len(CLASSES)),
    )


def assert_close(ours, wanted, share):
    assert ours.keys() == wanted.keys()
    for name, gradient in wanted.items():
        assert (ours[name] - gradient).norm() <= share * gradient.norm(), name


class Checked:
    def __init__(self, model, images):
        self.images = images
        self.model = settle(model, pillow_images(images / "train", SIZE)[0])
        self.batch = random_batches(1, 8, SIZE, len(CLASSES))

    def export_distance(self, how, folder):
        """Trains, and gives the exported file's distance from its simulation."""
        path = export(self.model, folder / "model.onnx", SIZE, how)
        phases = [{"kind": "qat", "steps": 3, "lr": 1e-3}]
        output = train(folder, onnx_recipe(path, self.images, SIZE, phases=phases)).output
        pixels = pillow_images(self.images / "val", SIZE)[0]
        with torch.no_grad():
            assert distance(float_logits(output, self.images), self.model(pixels)) < 1e-4
        simulated = evaluate(output / "int8.safetensors", self.images, folder)[1]["logits"]
        return distance(onnx_runtime_logits(output / "int8.onnx", pixels, 8), simulated)

    def gradients(self, folder, kind="float", ranks=1, **sections):
        path = export(self.model, folder / "model.onnx", SIZE, UNFOLDED)
        recipe = onnx_recipe(path, "unused", SIZE, phases=[{"kind": kind, "steps": 1}], **sections)
        given = self.batch | dict(self.model.state_dict())
        results = probe_ranks(folder, recipe, given, {"classes": str(len(CLASSES))}, ranks)[-1]
        return under("0/gradient/", results)

    def pytorchs_gradients(self):
        model = copy.deepcopy(self.model).double()
        logits = model(normalized(self.batch["images"][0], torch.float64))
        functional.cross_entropy(logits, self.batch["labels"][0]).backward()
        return {name: parameter.grad for name, parameter in model.named_parameters()}

    def compare_float_gradients(self, folder):
        assert_close(self.gradients(folder), self.pytorchs_gradients(), 1e-4)

    def compare_quantized_gradients(self, folder):
        """Codes of 16 bits are all but float, yet tensors hold them and not the real values."""
        unclipped = {"bits": 16, "symmetric": True, "power_of_two": True}
        wide = {"target": "custom", "weights": unclipped, "activations": unclipped}
        ours = self.gradients(folder, "qat", quantization=wide)
        assert_close(ours, self.pytorchs_gradients(), 2e-2)

    def compare_ranks(self, folder):
        ours = self.gradients(folder, ranks=2, training={"accumulation": 2})
        assert_close(ours, self.pytorchs_gradients(), 1e-4)
