"""The files that a run writes."""

import json
import math
import os
from collections.abc import Callable
from pathlib import Path

import onnx
import pytest
import torch
import yaml
from support import (
    CLASSES,
    FINISHED_SIZE,
    MEAN,
    PHASE_KINDS,
    STD,
    Run,
    differing,
    evaluate,
    make_recipe,
    qat_train,
    read_metadata,
    read_metrics,
    read_tensors,
    train,
    write_image_folders,
)

MODEL_FILES = ("float.safetensors", "int8.safetensors", "int8.onnx", "trained.safetensors")


def cards_of(output: Path) -> list[dict[str, str]]:
    cards = [
        read_metadata(output / f"{name}.safetensors") for name in ("checkpoint", "float", "int8")
    ]
    return [*cards, {e.key: e.value for e in onnx.load(output / "int8.onnx").metadata_props}]


def test_a_run_leaves_its_files_and_nothing_half_written(run: Run) -> None:
    files = {str(path.relative_to(run.output)) for path in run.output.rglob("*") if path.is_file()}
    logs = {"recipe.yaml", "metrics.jsonl", "train.log", ".lock"}
    logs |= {"report.html", "tensorboard/events.out.tfevents.qat-train"}
    checkpoints = {"checkpoint.safetensors", "checkpoint.previous.safetensors"}
    assert files == {*logs, *checkpoints, *MODEL_FILES, *(f"best/{name}" for name in MODEL_FILES)}


def test_model_files_describe_themselves(run: Run) -> None:
    for card in cards_of(run.output):
        assert card["qat_train.format_version"] == "1"
        model = json.loads(card["qat_train.model"])
        assert model["architecture"] == "mobilenet_v2"
        assert model["class_names"] == list(CLASSES)
        assert model["preprocessing"] == {
            "image_size": FINISHED_SIZE,
            "resize_size": round(FINISHED_SIZE * 256 / 224),
            "interpolation": "bilinear",
            "mean": list(MEAN),
            "std": list(STD),
            "exif_rotation": True,
        }


def test_the_written_recipe_is_complete_and_reads_back_the_same(run: Run) -> None:
    path = run.output / "recipe.yaml"
    written = yaml.safe_load(path.read_text())
    assert written["data"]["flip_probability"] == 0.5
    assert written["quantization"]["target"] == "onnxruntime"
    assert written["phases"][0]["optimizer"]["name"] == "sgd"
    assert yaml.safe_load(qat_train(path, "--dry-run").stdout) == written


def test_training_rows_have_their_fields(run: Run) -> None:
    rows = read_metrics(run.output, event="train")
    assert [(row["phase"], row["epoch"], row["step"]) for row in rows] == [
        (PHASE_KINDS[step // 2], step // 2 + 1, step + 1) for step in range(8)
    ]
    for row in rows:
        assert 0 < row["loss"] < math.inf
        assert row["lr"] == 1e-5
        assert row["step_ms"] > 0
        assert row["data_ms"] >= 0


def test_each_epoch_is_simulated_and_each_phase_ends_in_onnx_runtime(
    images: Path, tmp_path: Path
) -> None:
    phases = [{"kind": "qat", "epochs": 2}, {"kind": "freeze_bn", "steps": 3}]
    output = train(tmp_path, make_recipe(images, data={"batch_size": 20}, phases=phases)).output
    rows = read_metrics(output, event="eval")
    assert [(row["phase"], row["epoch"], row["step"], row["model"]) for row in rows] == [
        ("qat", 0, 0, "float"),
        ("qat", 0, 0, "simulated"),
        ("qat", 1, 2, "simulated"),
        ("qat", 2, 4, "simulated"),
        ("qat", 2, 4, "int8"),
        ("freeze_bn", 3, 6, "simulated"),
        ("freeze_bn", 4, 7, "unquantized"),
        ("freeze_bn", 4, 7, "simulated"),
        ("freeze_bn", 4, 7, "int8"),
    ]
    for row in rows:
        assert row["images"] == 30
        assert 0 <= row["top1"] <= row["top5"] <= 100


def test_the_float_file_is_the_model_before_qat(run: Run, tmp_path: Path) -> None:
    recipe = yaml.safe_load(run.recipe.read_text())
    output = train(tmp_path, recipe | {"phases": recipe["phases"][:1]}).output
    assert not differing(*(read_tensors(at / "float.safetensors") for at in (output, run.output)))
    assert not list(output.rglob("int8.*"))


@pytest.mark.parametrize(
    ("kind", "model", "file"),
    [("float", "float", "float.safetensors"), ("freeze_bn", "simulated", "int8.onnx")],
)
def test_best_keeps_the_best_epoch_when_a_later_one_is_worse(
    kind: str, model: str, file: str, images: Path, weights: Callable[[str], Path], tmp_path: Path
) -> None:
    # The one step of the first epoch has a rate of 0, and the second's decay wipes out the weights.
    phase = {
        "kind": kind,
        "epochs": 2,
        "lr": 1e-6,
        "optimizer": {"name": "adamw", "weight_decay": 1e6},
        "schedule": {"warmup_epochs": 1, "warmup_factor": 0},
    }
    recipe = make_recipe(
        images,
        model={"weights": weights("mobilenet_v2")},
        data={"image_size": FINISHED_SIZE, "batch_size": 25},
        phases=[phase],
        training={"hand_over_best": False},
    )
    output = train(tmp_path, recipe).output
    start, first, last = (row["top1"] for row in read_metrics(output, model=model))
    assert first > last
    assert evaluate(output / "best" / file, images, tmp_path)[0]["top1"] == max(start, first)
    assert evaluate(output / file, images, tmp_path)[0]["top1"] == last


def test_class_names_stay_text(tmp_path: Path) -> None:
    names = sorted(
        ['say "hi"', "it's {0} %s", "<script>&amp;", "back\\slash", "a: [b] #c", "猫 🐈 é", "x\ny"]
    )
    root = write_image_folders(tmp_path / "data: {} 'é'", names, train=2, val=1)
    output = train(tmp_path, make_recipe(root, phases=[{"kind": "qat", "steps": 1}])).output
    for card in cards_of(output):
        assert json.loads(card["qat_train.model"])["class_names"] == names
    assert yaml.safe_load((output / "recipe.yaml").read_text())["data"]["root"] == str(root)
    _, tensors = evaluate(output / "int8.onnx", root, tmp_path)
    assert torch.equal(tensors["labels"], torch.arange(len(names)))


def test_paths_need_not_be_utf8(images: Path, tmp_path: Path) -> None:
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    folder.mkdir()
    recipe = make_recipe(images, phases=[{"kind": "float", "steps": 1}])
    output = train(folder, recipe).output
    assert "this run was complete" in train(folder, recipe).stderr
    (output / "checkpoint.safetensors").unlink()
    assert "would be overwritten" in train(folder, recipe, code=2).stderr
