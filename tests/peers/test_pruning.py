"""training.keep_zeros."""

import pytest
import torch
from jobs import Job, at_step, command
from outcomes import differences
from support import make_recipe, read_tensors, train, write_tensors

SETTINGS = {
    "sgd": {"phases": [{"kind": "float", "steps": 2}, {"kind": "qat", "steps": 3}]},
    "adam": {
        "phases": [{"kind": "qat", "steps": 5, "lr": 0.01, "optimizer": "adamw"}],
        "quantization": {
            "target": "custom",
            "weights": {"bits": 4, "symmetric": False},
            "oscillation_dampening": 0.1,
        },
        "training": {"weight_average": 0.5, "clip_grad_norm": 1},
    },
}


@pytest.fixture(scope="module")
def pruned(weights, tmp_path_factory):
    tensors = read_tensors(weights("mobilenet_v2"))
    for tensor in tensors.values():
        if tensor.dim() > 1:
            tensor[tensor.abs() < tensor.abs().median()] = 0
    return write_tensors(tmp_path_factory.mktemp("pruned") / "weights", tensors)


def recipe_for(images, pruned, settings, keeps=True):
    recipe = make_recipe(images, model={"weights": pruned, "head": "keep"}, **SETTINGS[settings])
    recipe["training"] = recipe.get("training", {}) | {"keep_zeros": keeps, "hand_over_best": False}
    return recipe


def filled_in(pruned, output):
    """How many pruned weights are not zero in the checkpoint, and in the int8 file."""
    floats, codes = (read_tensors(output / f"{n}.safetensors") for n in ("checkpoint", "int8"))
    counts = torch.zeros(2)
    for name, start in read_tensors(pruned).items():
        if start.dim() > 1:
            zero = codes.get(f"{name}_zero_point", torch.zeros(1)).view(
                -1, *[1] * (start.dim() - 1)
            )
            assert not torch.equal(floats[name], start), name
            moved = torch.stack([floats[name] != 0, codes[name] != zero])
            counts += (moved & (start == 0)).flatten(1).sum(1)
    return counts.tolist()


@pytest.mark.parametrize("settings", SETTINGS)
def test_zeros_stay_zero_and_the_rest_trains(settings, images, pruned, tmp_path):
    assert filled_in(pruned, train(tmp_path, recipe_for(images, pruned, settings)).output) == [0, 0]


def test_without_the_key_they_do_not(images, pruned, tmp_path):
    assert (
        min(filled_in(pruned, train(tmp_path, recipe_for(images, pruned, "adam", False)).output))
        > 0
    )


def test_they_stay_zero_on_two_ranks_and_through_a_resume(images, pruned, tmp_path):
    recipe = recipe_for(images, pruned, "sgd")
    recipe["runtime"]["checkpoint_every_s"] = 0
    whole = train(tmp_path / "whole", recipe, "--nproc", 2).output
    with Job(command(tmp_path, recipe, "--nproc", 2), hold_at=at_step(4)) as job:
        job.wait_for(at_step(4))
        job.kill()
    resumed = train(tmp_path, recipe, "--nproc", 2)
    assert "resuming after step" in resumed.stderr
    assert differences(resumed.output, whole) == []
    assert filled_in(pruned, whole) == [0, 0]
