"""Each architecture's float arithmetic and initialization, against torchvision's."""

import copy
import functools
import math
from pathlib import Path
from typing import Any

import pytest
import torch
from peers import assert_as_accurate, pillow_images, settled_model, torchvision_model
from support import (
    CLASSES,
    FP32,
    Tensors,
    evaluate,
    make_recipe,
    normalized,
    probe,
    random_batches,
    read_tensors,
    train,
    under,
    write_tensors,
)
from torch import nn

MODELS = ("mobilenet_v2", "mobilenet_v3_small", "resnet18", "resnet34", "resnet50")
# These differ from the others only in their widths and depths.
VARIANTS = ("mobilenet_v3_large", "resnet101", "resnext50_32x4d")
ONE_STILL_STEP = [{"kind": "float", "steps": 1, "lr": 0}]
# Its halves are odd twice, and the last maps are 2 x 2.
SIZE = 42


def follow_our_choices(model: Any, ours: Tensors) -> None:
    """Gives `model` our dropout mask, and our ReLU masks for its backward pass alone.

    Among a million activations, a few are within rounding of a kink, and would swamp the errors
    that are of interest. Values stay the peer's own, so a wrong mask still shows in the logits.
    """
    convolutions: list[str] = []

    def activate(module: nn.Module, inputs: tuple[torch.Tensor], output: torch.Tensor) -> Any:
        seen = ours[f"output/{convolutions[-1]}"].permute(0, 3, 1, 2)
        passes = (seen > 0) & (seen < (6 if isinstance(module, nn.ReLU6) else math.inf))
        return output.detach() + passes * (inputs[0] - inputs[0].detach())

    def drop(module: nn.Dropout, inputs: tuple[torch.Tensor], _: torch.Tensor) -> torch.Tensor:
        mask = ours["dropout_mask"]
        deviation = math.sqrt(module.p * (1 - module.p) / mask.numel())
        assert float(mask.float().mean()) == pytest.approx(1 - module.p, abs=5 * deviation)
        return inputs[0] * mask / (1 - module.p)

    for name, module in model.named_modules():
        if isinstance(module, nn.Conv2d) and "downsample" not in name:
            module.register_forward_pre_hook(lambda *_, name=name: convolutions.append(name))
        elif isinstance(module, nn.ReLU | nn.ReLU6):
            module.inplace = False
            module.register_forward_hook(activate)
        elif isinstance(module, nn.Dropout):
            module.register_forward_hook(drop)


def peer_step(start: Any, batches: Tensors, ours: Tensors, dtype: torch.dtype) -> Tensors:
    model = copy.deepcopy(start).to(dtype).train()
    follow_our_choices(model, ours)
    logits = model(normalized(batches["images"][0], dtype))
    loss: Any = nn.functional.cross_entropy(logits, batches["labels"][0])
    loss.backward()
    return {
        "logits": logits.detach(),
        "0/loss": loss.detach(),
        **{f"0/gradient/{name}": value.grad for name, value in model.named_parameters()},
        **{f"0/state/{name}": value for name, value in model.named_buffers() if "running" in name},
    }


@functools.lru_cache(maxsize=1)
def starting_point(name: str) -> Any:
    return settled_model(name, normalized(random_batches(1, 8, SIZE, 1, seed=1)["images"][0]))


@pytest.mark.parametrize("kernels", ["fused", "reference"])
@pytest.mark.parametrize("name", MODELS)
def test_a_training_step_matches_torchvision(name: str, kernels: str, tmp_path: Path) -> None:
    model = starting_point(name)
    batches = random_batches(1, 4, SIZE, len(CLASSES))
    runtime = {"kernels": kernels} | FP32
    recipe = make_recipe(model={"name": name}, phases=ONE_STILL_STEP, runtime=runtime)
    ours = probe(tmp_path, recipe, batches | model.state_dict(), {"classes": str(len(CLASSES))})
    ours["logits"] = ours["output/" + list(dict(model.named_modules()))[-1]].flatten(1)
    single, double = (peer_step(model, batches, ours, t) for t in (torch.float32, torch.float64))

    assert under("0/gradient/", ours).keys() == under("0/gradient/", double).keys()
    # Cross entropy moves by at most twice as much as the logits do.
    slack = 2 * float((ours["logits"] - double["logits"]).abs().max()) + 1e-6
    assert float(ours["0/loss"]) == pytest.approx(float(double.pop("0/loss")), abs=slack)
    assert_as_accurate(ours, single, double)


@pytest.mark.parametrize(
    ("name", "width"), [*((name, 1) for name in MODELS + VARIANTS), ("mobilenet_v2", 0.35)]
)
def test_torchvision_loads_the_float_file_and_gets_our_logits(
    name: str, width: float, images: Path, tmp_path: Path
) -> None:
    options = {"width_mult": width} if width != 1 else {}
    start = settled_model(name, pillow_images(images / "train", SIZE)[0][::3], **options)
    recipe = make_recipe(
        images,
        model={
            "name": name,
            "width": width,
            "head": "keep",
            "weights": write_tensors(tmp_path / "w.safetensors", start.state_dict()),
        },
        data={"image_size": SIZE},
        phases=[{"kind": "float", "steps": 1, "lr": 1e-5}],
    )
    path = train(tmp_path, recipe).output / "float.safetensors"
    _, ours = evaluate(path, images, tmp_path)

    start.load_state_dict(read_tensors(path), strict=True)
    pixels, labels = pillow_images(images / "val", SIZE)
    with torch.no_grad():
        single, double = start(pixels), start.double()(pixels.double())
    assert double.std(0).min() > 1e-3
    assert torch.equal(ours["labels"], labels)
    assert_as_accurate(ours, {"logits": single}, {"logits": double})


@pytest.mark.parametrize("name", MODELS)
def test_initial_weights_are_distributed_as_torchvisions(name: str, tmp_path: Path) -> None:
    classes = 500
    recipe = make_recipe(model={"name": name}, phases=ONE_STILL_STEP)
    results = probe(tmp_path, recipe, random_batches(1, 2, 32, classes), {"classes": str(classes)})
    state = under("0/state/", results)

    for key, parameter in torchvision_model(name, classes).named_parameters():
        ours, theirs = state[key].flatten(), parameter.detach().flatten()
        if theirs.std() == 0:
            assert torch.equal(ours, theirs), key
            continue
        # Kolmogorov-Smirnov on two samples; chance exceeds the limit once in a million tensors.
        samples = [values[:5000].sort().values for values in (ours, theirs)]
        below = [torch.searchsorted(sample, torch.cat(samples)) for sample in samples]
        assert (below[0] - below[1]).abs().max() < math.sqrt(math.log(2e6) * len(samples[0])), key
        # Six standard errors; for a wide layer this is much the sharper check of the scale.
        assert float(ours.std() / theirs.std()) == pytest.approx(1, abs=6 / len(ours) ** 0.5), key
    firsts = [float(tensor.flatten()[0]) for tensor in state.values() if tensor.dim() == 4]
    assert len(set(firsts)) == len(firsts), "two layers drew the same numbers"
