"""The learning rates that a run logs, against torch.optim.lr_scheduler."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
import torch
from support import make_recipe, read_metrics, train
from torch.optim import lr_scheduler as schedulers

LR = 0.01
STEPS_PER_EPOCH = 4
Scheduler = Callable[[Any], Any]


def peer_rates(make: Scheduler, count: int, lr: float = LR) -> list[float]:
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=lr)
    scheduler = make(optimizer)
    rates = []
    for _ in range(count):
        rates.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        scheduler.step()
    return rates


def our_rates(folder: Path, images: Path, phases: list[dict[str, Any]]) -> list[float]:
    run = train(
        folder, make_recipe(images, data={"image_size": 8, "batch_size": 12}, phases=phases)
    )
    return [row["lr"] for row in read_metrics(run.output, event="train")]


def warm_cosine(optimizer: Any) -> Any:
    parts = [
        schedulers.LinearLR(optimizer, 0.1, total_iters=3),
        schedulers.CosineAnnealingLR(optimizer, 5, eta_min=0.001),
    ]
    return schedulers.SequentialLR(optimizer, parts, [3])


def warm_multistep(optimizer: Any) -> Any:
    parts = [
        schedulers.LinearLR(optimizer, 0.25, total_iters=2),
        schedulers.MultiStepLR(optimizer, [4, 7], 0.5),
    ]
    return schedulers.ChainedScheduler(parts)


# PyTorch's schedulers count steps here, and ours count epochs.
CASES: dict[str, tuple[dict[str, Any], Scheduler]] = {
    "step": ({"step_epochs": 0.75, "gamma": 0.3}, lambda o: schedulers.StepLR(o, 3, 0.3)),
    "multistep": (
        {"milestones": [1, 1.75], "gamma": 0.5, "warmup_epochs": 0.5, "warmup_factor": 0.25},
        warm_multistep,
    ),
    "cosine": ({"min_lr": 0.001, "warmup_epochs": 0.75, "warmup_factor": 0.1}, warm_cosine),
}


@pytest.mark.parametrize("name", CASES)
def test_rates_match_pytorchs(name: str, images: Path, tmp_path: Path) -> None:
    options, scheduler = CASES[name]
    phases = [{"kind": "float", "epochs": 2, "lr": LR, "schedule": {"name": name} | options}]
    assert our_rates(tmp_path, images, phases) == pytest.approx(peer_rates(scheduler, 8))


def test_an_exponential_rate_falls_once_an_epoch(images: Path, tmp_path: Path) -> None:
    schedule = {"name": "exponential", "gamma": 0.7}
    phases = [{"kind": "float", "steps": 9, "lr": LR, "schedule": schedule}]
    by_epoch = peer_rates(lambda o: schedulers.ExponentialLR(o, 0.7), 3)
    wanted = [by_epoch[step // STEPS_PER_EPOCH] for step in range(9)]
    assert our_rates(tmp_path, images, phases) == pytest.approx(wanted)


def test_a_schedule_spans_phases_until_one_sets_a_rate(images: Path, tmp_path: Path) -> None:
    phases: list[dict[str, Any]] = [
        {"kind": "float", "steps": 3, "lr": LR, "schedule": "cosine"},
        {"kind": "qat", "epochs": 1},
        {"kind": "freeze_ranges", "steps": 3, "lr": 0.002},
    ]
    first = peer_rates(lambda o: schedulers.CosineAnnealingLR(o, 7), 7)
    second = peer_rates(lambda o: schedulers.CosineAnnealingLR(o, 3), 3, lr=0.002)
    assert our_rates(tmp_path, images, phases) == pytest.approx(first + second)
