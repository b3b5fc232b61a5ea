"""Several steps of training, against torch.optim on the same model and batches."""

from pathlib import Path
from typing import Any

import pytest
import torch
from peers import assert_as_accurate
from small_model import SmallModel, probe_small, small_batches
from support import Tensors, make_recipe, normalized, under
from torch import nn, optim

STEPS = 4
LR = 0.02
SGD = {"name": "sgd", "momentum": 0.8, "weight_decay": 0.05}
ADAM = {"name": "adam", "beta1": 0.8, "beta2": 0.95, "eps": 1e-3, "weight_decay": 0.05}
RMSPROP = {"name": "rmsprop", "alpha": 0.9, "momentum": 0.7, "eps": 1e-3, "weight_decay": 0.05}
SPARED = {"decay_norms_and_biases": False}
CASES: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "sgd": (SGD, {}),
    "sgd_without_momentum": (SGD | {"momentum": 0}, {}),
    "nesterov": (SGD | {"nesterov": True}, {}),
    "adam": (ADAM, {}),
    "adamw": (ADAM | {"name": "adamw"}, {}),
    "rmsprop": (RMSPROP, {}),
    "rmsprop_without_momentum": (RMSPROP | {"momentum": 0}, {}),
    "sgd_spared_decay": (SGD | SPARED, {}),
    "adamw_spared_decay": (ADAM | {"name": "adamw"} | SPARED, {}),
    "label_smoothing": (SGD, {"label_smoothing": 0.2}),
    "clipping": (SGD, {"clip_grad_norm": 0.1}),
    "clipping_out_of_reach": (SGD, {"clip_grad_norm": 1000}),
    "accumulation": (SGD, {"accumulation": 3}),
    "accumulation_and_clipping": (ADAM, {"accumulation": 2, "clip_grad_norm": 0.1}),
}


def make_optimizer(model: nn.Module, given: dict[str, Any]) -> Any:
    options = dict(given)
    kinds = {"sgd": optim.SGD, "adam": optim.Adam, "adamw": optim.AdamW, "rmsprop": optim.RMSprop}
    kind = kinds[options.pop("name")]
    if "beta1" in options:
        options["betas"] = (options.pop("beta1"), options.pop("beta2"))
    spared = {} if options.pop("decay_norms_and_biases", True) else {"weight_decay": 0}
    groups = [
        {"params": [parameter for parameter in model.parameters() if parameter.dim() > 1]},
        {"params": [parameter for parameter in model.parameters() if parameter.dim() == 1]}
        | spared,
    ]
    return kind(groups, lr=LR, **options)


def peer_training(
    options: dict[str, Any], training: dict[str, Any], batches: Tensors, dtype: torch.dtype
) -> Tensors:
    model = SmallModel().to(dtype)
    optimizer = make_optimizer(model, options)
    passes = training.get("accumulation", 1)
    criterion = nn.CrossEntropyLoss(label_smoothing=training.get("label_smoothing", 0))
    losses = torch.zeros(STEPS, dtype=dtype)
    for step in range(STEPS):
        optimizer.zero_grad()
        images = normalized(batches["images"][step], dtype).chunk(passes)
        for part, labels in zip(images, batches["labels"][step].chunk(passes), strict=True):
            loss = criterion(model(part), labels) / passes
            loss.backward()
            losses[step] += loss.detach()
        if "clip_grad_norm" in training:
            nn.utils.clip_grad_norm_(model.parameters(), training["clip_grad_norm"])
        optimizer.step()
    return {"losses": losses} | {name: value.detach() for name, value in model.named_parameters()}


@pytest.mark.parametrize("case", CASES)
def test_parameters_and_losses_follow_pytorchs(case: str, tmp_path: Path) -> None:
    options, training = CASES[case]
    batches = small_batches(STEPS)
    phases = [{"kind": "float", "steps": STEPS, "lr": LR, "optimizer": options}]
    recipe = make_recipe(phases=phases, training=training)
    results = probe_small(tmp_path, recipe, batches | SmallModel().float_state())

    ours = under(f"{STEPS - 1}/state/", results)
    ours["losses"] = torch.stack([results[f"{step}/loss"] for step in range(STEPS)])
    single = peer_training(options, training, batches, torch.float32)
    assert_as_accurate(ours, single, peer_training(options, training, batches, torch.float64))


@pytest.mark.parametrize("restarts", [False, True], ids=["inherited", "its_own"])
def test_a_phase_keeps_the_optimizer_unless_it_sets_one(restarts: bool, tmp_path: Path) -> None:
    second: dict[str, Any] = {"kind": "qat", "steps": 2} | ({"optimizer": ADAM} if restarts else {})
    phases = [{"kind": "float", "steps": 2, "lr": LR, "optimizer": ADAM}, second]
    model = SmallModel()
    ours = probe_small(tmp_path, make_recipe(phases=phases), small_batches(4) | model.float_state())

    optimizer = make_optimizer(model, ADAM)
    for step in range(4):
        if restarts and step == 2:
            optimizer = make_optimizer(model, ADAM)
        for name, parameter in model.named_parameters():
            parameter.grad = ours[f"{step}/gradient/{name}"]
        optimizer.step()
    for name, parameter in model.named_parameters():
        torch.testing.assert_close(ours[f"3/state/{name}"], parameter.detach())
