"""Runs that are made longer, that end early, and that start from another's checkpoint."""

import shutil

import pytest
import torch
from jobs import at_step, command
from outcomes import CHECKPOINT, changed, contents, differences, progress_of
from support import (
    FINISHED_SIZE,
    differing,
    evaluate,
    make_recipe,
    read_metrics,
    read_tensors,
    refusal,
    train,
    write_recipe,
)
from test_resume import kill_at

FLOAT = {"kind": "float", "epochs": 1, "lr": 0.002, "optimizer": "adamw"}
QAT = {"kind": "freeze_bn", "epochs": 1, "lr": 1e-4, "optimizer": "sgd"}


def recipe_of(images, *phases, **training):
    return make_recipe(
        images,
        model={"width": 0.25},
        data={"global_batch_size": 12},
        phases=list(phases),
        training=training,
        runtime={"checkpoint_every_s": 0},
    )


@pytest.mark.parametrize(
    ("first", "longer"),
    [
        ([FLOAT], [FLOAT | {"epochs": 2}]),
        ([FLOAT, QAT], [FLOAT, QAT | {"epochs": 2}]),
        ([FLOAT], [FLOAT, QAT]),
        (
            [{"kind": "float", "epochs": 1}],
            [{"kind": "float", "epochs": 1}, FLOAT | {"kind": "qat"}],
        ),
    ],
    ids=["float", "qat", "a further phase", "with another optimizer"],
)
def test_a_longer_recipe_ends_where_it_would_have_from_the_start(first, longer, images, tmp_path):
    train(tmp_path, recipe_of(images, *first, hand_over_best=False))
    run = train(tmp_path, recipe_of(images, *longer, hand_over_best=False))
    assert "the recipe has grown" in run.stderr
    straight = train(tmp_path / "straight", recipe_of(images, *longer, hand_over_best=False)).output
    assert (
        differing(read_tensors(run.output / CHECKPOINT), read_tensors(straight / CHECKPOINT))
        == set()
    )
    before = contents(run.output)
    again = train(tmp_path, recipe_of(images, *longer, hand_over_best=False))
    assert "this run was complete" in again.stderr
    assert changed(before, contents(run.output)) == ["train.log"]


@pytest.mark.parametrize(("grown", "step", "ranks"), [(0, 10, 1), (1, 14, 2)])
def test_a_continued_run_ends_the_same_after_a_kill(grown, step, ranks, images, tmp_path):
    phases = [FLOAT | {"schedule": "cosine"}, QAT]
    train(tmp_path / "killed", recipe_of(images, *phases), "--nproc", ranks)
    shutil.copytree(tmp_path / "killed", tmp_path / "unbroken")
    float_before = read_tensors(tmp_path / "killed/run/float.safetensors")
    phases[grown] = phases[grown] | {"epochs": 3}
    recipe = recipe_of(images, *phases)
    expected = train(tmp_path / "unbroken", recipe, "--nproc", ranks).output
    kill_at(at_step(step), command(tmp_path / "killed", recipe, "--nproc", ranks))
    output = train(tmp_path / "killed", recipe, "--nproc", ranks).output

    assert differences(output, expected) == []
    assert progress_of(output)["steps"] == (20 if grown == 0 else 16)
    moved = differing(read_tensors(output / "float.safetensors"), float_before)
    assert bool(moved) == (grown == 0)
    score, _ = evaluate(output / "int8.onnx", images, tmp_path)
    assert score["top1"] == read_metrics(output, model="int8")[-1]["top1"]


def test_a_continuation_that_does_harm_hands_over_the_model_before_it(images, weights, tmp_path):
    def recipe(*later):
        return make_recipe(
            images,
            model={"name": "resnet18", "weights": weights("resnet18")},
            data={"image_size": FINISHED_SIZE},
            phases=[{"kind": "ptq"}, *later],
        )

    good = (train(tmp_path, recipe()).output / "int8.onnx").read_bytes()
    harmful = {"kind": "freeze_bn", "steps": 1, "lr": 0.003, "optimizer": "adam"}
    run = train(tmp_path, recipe(harmful))
    assert "QAT did harm" in run.stderr
    assert (run.output / "int8.onnx").read_bytes() == good


def test_a_shorter_recipe_or_a_lost_float_model_is_refused(images, tmp_path):
    run = train(tmp_path, recipe_of(images, FLOAT | {"epochs": 2}, QAT))
    (run.output / "float.safetensors").unlink()
    before = contents(run.output)
    for epochs, cause in [
        (1, "holds another run"),
        (3, "a longer float phase would go on from it"),
    ]:
        options = ("--output", run.output, "--set", f"phases.0.epochs={epochs}")
        assert cause in refusal(run.recipe, *options)
    assert changed(before, contents(run.output)) == []


def test_patience_ends_each_phase_at_the_same_step_after_a_kill(images, tmp_path):
    still = {"epochs": 50, "lr": 0}
    recipe = recipe_of(images, FLOAT | still, QAT | still, patience=2)
    expected = train(tmp_path / "unbroken", recipe)
    assert expected.stderr.count("phase ends early") == 2
    for model in ("float", "simulated"):
        scores = [row["top1"] for row in read_metrics(expected.output, model=model)]
        assert scores.index(max(scores)) == len(scores) - 3
    float_steps = read_metrics(expected.output, model="float")[-1]["step"]
    for step in (float_steps - 2, float_steps + 6):
        kill_at(at_step(step), command(tmp_path, recipe))
    assert differences(train(tmp_path, recipe).output, expected.output) == []


def test_a_checkpoint_starts_a_run_at_fewer_bits_for_another_target(run, images, tmp_path):
    recipe = {
        "model": {"weights": run.output / CHECKPOINT},
        "data": {"root": images, "batch_size": 12},
        "quantization": {"target": "qnnpack", "weights": {"bits": 4}},
        "runtime": {"threads": 1, "report_images": 0},
    }
    output = train(tmp_path, recipe).output
    trained = read_tensors(run.output / CHECKPOINT)
    for name, tensor in read_tensors(output / "float.safetensors").items():
        assert name.endswith("num_batches_tracked") or torch.equal(tensor, trained[name])
    assert read_tensors(output / "int8.safetensors")["features.5.conv.2.weight"].abs().max() <= 8
    recipe["model"]["weights"] = run.output / "int8.safetensors"
    path = write_recipe(tmp_path / "integers.yaml", recipe)
    assert "Give its run's checkpoint.safetensors" in refusal(path, "--dry-run")
