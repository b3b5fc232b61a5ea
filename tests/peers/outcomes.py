"""The run that the tests of ranks, resumes and faults share, and how two runs are compared."""

import functools
import json
import re
from pathlib import Path
from typing import Any

import pytest
import torch
from support import (
    CLASSES,
    PHASE_KINDS,
    Recipe,
    Tensors,
    make_recipe,
    normalized,
    read_metadata,
    read_metrics,
    read_tensors,
    train,
)
from torchvision.models import mobilenet_v2

CHECKPOINT = "checkpoint.safetensors"
PREVIOUS = "checkpoint.previous.safetensors"
MODELS = ("float.safetensors", "int8.safetensors", "int8.onnx")
TIMINGS = ("step_ms", "data_ms", "images_per_s")
# The `images` fixture has 48 for training.
STEPS_AN_EPOCH = 4
STEPS = STEPS_AN_EPOCH * len(PHASE_KINDS)


def four_phases(images: Path, epochs: int = 1, **runtime: object) -> Recipe:
    """It has all that a resume could lose: moments, a step count, a schedule, a new optimizer."""
    phases: list[dict[str, Any]] = [{"kind": kind, "epochs": epochs} for kind in PHASE_KINDS]
    phases[0] |= {"lr": 0.002, "optimizer": "adamw"}
    phases[1] |= {"lr": 0.001, "schedule": {"name": "cosine", "warmup_epochs": 0.5}}
    phases[2] |= {"optimizer": {"name": "sgd", "momentum": 0.9}}
    data = {"global_batch_size": 12, "eval_batch_size": 8}
    return make_recipe(images, data=data, phases=phases, runtime=runtime)


def brief(images: Path, **sections: Any) -> Recipe:
    return make_recipe(images, **{"phases": [{"kind": "float", "steps": 2}], **sections})


def endless(images: Path, **runtime: object) -> Recipe:
    return make_recipe(images, phases=[{"kind": "qat", "epochs": 100_000}], runtime=runtime)


def unbroken(folders: pytest.TempPathFactory, images: Path, ranks: int) -> Path:
    """The output of four_phases() without interruptions. It is trained once; do not write to it."""
    return _train_once(folders.getbasetemp() / f"unbroken-{ranks}", images, ranks)


@functools.cache
def _train_once(folder: Path, images: Path, ranks: int) -> Path:
    return train(folder, four_phases(images), "--nproc", ranks).output


def progress_of(output: Path, name: str = CHECKPOINT) -> dict[str, Any]:
    return json.loads(read_metadata(output / name)["qat_train.progress"])


def resumed_step(printed: str) -> int:
    found = re.search(r"^resuming after step (\d+)$", printed, re.MULTILINE)
    assert found, printed
    return int(found[1])


def contents(folder: Path) -> dict[str, bytes]:
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def changed(before: dict[str, bytes], after: dict[str, bytes]) -> list[str]:
    return sorted(name for name in before | after if before.get(name) != after.get(name))


def untimed_metrics(output: Path) -> list[dict[str, Any]]:
    return [{key: row[key] for key in row if key not in TIMINGS} for row in read_metrics(output)]


def differences(output: Path, expected: Path) -> list[str]:
    """What is not the same, bit for bit, in two runs: tensors, models, metrics and file names."""

    def describe(folder: Path) -> dict[str, bytes]:
        files = contents(folder)
        facts = {name: files[name] if Path(name).name in MODELS else b"" for name in files}
        for name, tensor in read_tensors(folder / CHECKPOINT).items():
            facts[name] = tensor.numpy().tobytes()
        for index, row in enumerate(untimed_metrics(folder)):
            facts[f"metrics row {index}"] = json.dumps(row).encode()
        facts["progress"] = json.dumps(progress_of(folder) | {"metrics_bytes": None}).encode()
        return facts

    return changed(describe(expected), describe(output))


def fitted_weights(images: torch.Tensor) -> Tensors:
    """A MobileNetV2 whose running statistics fit `images` (NHWC bytes), so no layer is silent.

    A few steps from scratch would not do: that model gives every image the same answer.
    """
    torch.manual_seed(0)
    model = mobilenet_v2(num_classes=len(CLASSES))
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = None
            # Mostly on the linear part of ReLU6, or rounding would grow from layer to layer.
            torch.nn.init.uniform_(layer.weight, 0.5, 1)
            torch.nn.init.uniform_(layer.bias, 1, 2)
    with torch.no_grad():
        model(normalized(images))
        head = model.classifier[1]
        head.bias -= model.eval()(normalized(images)).mean(0)
    return {name: t for name, t in model.state_dict().items() if t.is_floating_point()}
