"""What may change around a run that has begun, and what makes it another run."""

import os
import shutil
from pathlib import Path

import pytest
import yaml
from colour_model import colour_recipe, top1, write_colour_model
from jobs import Job, at_step, command
from outcomes import CHECKPOINT, changed, contents, differences, progress_of, resumed_step
from PIL import Image
from support import read_metrics, train, write_image_folders

PHASES = [{"kind": "freeze_bn", "epochs": 3}]
EVERY_STEP = {"checkpoint_every_s": 0}


@pytest.fixture
def root(images, tmp_path):
    return shutil.copytree(images, tmp_path / "data")


@pytest.fixture
def model(tmp_path):
    return write_colour_model(tmp_path / "colours.onnx", shape=(24, 24))


def interrupt(folder, recipe, *arguments, step=3):
    with Job(command(folder, recipe, *arguments), hold_at=at_step(step)) as job:
        job.wait_for(at_step(step))
        job.kill()
    return progress_of(folder / "run")["steps"]


def refusal(folder, recipe, *arguments):
    before = contents(folder / "run")
    message = train(folder, recipe, *arguments, code=2).stderr
    assert changed(before, contents(folder / "run")) == []
    return message


@pytest.mark.parametrize(("first", "then"), [(1, 2), (4, 1), (3, 2)])
def test_another_number_of_ranks_keeps_the_images_of_a_step(first, then, model, root, tmp_path):
    phases = [{"kind": "freeze_bn", "epochs": 3, "lr": 0}, {"kind": "freeze_ranges", "steps": 1}]
    recipe = colour_recipe(model, root, data={"batch_size": 4}, phases=phases, runtime=EVERY_STEP)
    whole = train(tmp_path / "whole", recipe, "--nproc", first).output
    interrupt(tmp_path, recipe, "--nproc", first)
    run = train(tmp_path, recipe, "--nproc", then)
    assert f"steps of {4 * first} an epoch" in run.stderr
    expected, losses = (
        [row["loss"] for row in read_metrics(at, event="train")] for at in (whole, run.output)
    )
    assert losses == pytest.approx(expected, rel=1e-3)


def test_ranks_that_cannot_share_the_step_are_refused(model, root, tmp_path):
    recipe = colour_recipe(model, root, phases=PHASES, runtime=EVERY_STEP)
    interrupt(tmp_path, recipe)
    assert "a number of ranks that divides 8" in refusal(tmp_path, recipe, "--nproc", 3)


@pytest.mark.parametrize(("split", "named"), [("train", "training"), ("val", "validation")])
@pytest.mark.parametrize("repair", ["remove", "replace"])
def test_a_run_goes_on_once_a_damaged_image_is_dealt_with(
    repair, split, named, model, root, tmp_path
):
    recipe = colour_recipe(model, root, phases=PHASES, runtime=EVERY_STEP)
    saved = interrupt(tmp_path, recipe)
    damaged = root / split / "cat" / "001.png"
    damaged.write_bytes(damaged.read_bytes()[:100])
    assert str(damaged) in train(tmp_path, recipe, code=2).stderr
    if repair == "remove":
        damaged.unlink()
    else:
        shutil.copy(damaged.with_name("002.png"), damaged)
        Image.open(damaged).rotate(180).save(damaged)

    run = train(tmp_path, recipe)
    assert resumed_step(run.stderr) >= saved
    counts = "1 have been removed and 0" if repair == "remove" else "0 have been removed and 1"
    assert f"of the {named} images, {counts} replaced" in (run.output / "train.log").read_text()
    assert top1(run.output) == 100
    assert "removed" not in train(tmp_path, recipe).stderr


@pytest.mark.parametrize("split", ["train", "val"])
def test_a_complete_run_does_not_answer_for_other_pixels(split, model, root, tmp_path):
    # Uncompressed, so that only the content tells; and with the old date.
    path = root / split / "ant" / "plain.bmp"
    Image.new("RGB", (300, 300), (200, 90, 90)).save(path)
    recipe = colour_recipe(model, root)
    train(tmp_path, recipe)
    before = path.stat()
    Image.new("RGB", (300, 300), (90, 90, 200)).save(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    message = refusal(tmp_path, recipe)
    assert "holds another run" in message
    assert "1 replaced" in message


def test_an_unfinished_run_does_not_go_on_with_another_data_set(model, root, tmp_path):
    recipe = colour_recipe(model, root, phases=PHASES, runtime=EVERY_STEP)
    interrupt(tmp_path, recipe)
    shutil.rmtree(root)
    write_image_folders(root, seed=1)
    assert "48 replaced" in refusal(tmp_path, recipe)


def test_a_complete_run_does_not_answer_for_fewer_validation_images(model, root, tmp_path):
    recipe = colour_recipe(model, root)
    train(tmp_path, recipe)
    (root / "val" / "ant" / "000.png").unlink()
    assert "1 have been removed" in refusal(tmp_path, recipe)


@pytest.mark.parametrize(("lost", "ranks"), [("weights", 1), ("onnx", 2)])
def test_a_run_needs_its_starting_weights_no_more(lost, ranks, model, root, tmp_path):
    first = train(tmp_path / "first", colour_recipe(model, root, data={"image_size": 20})).output
    source = {"onnx": model} | (
        {"weights": first / "float.safetensors"} if lost == "weights" else {}
    )
    # The size comes from the file that will be gone.
    recipe = colour_recipe(
        model, root, model=source, data={"image_size": None}, phases=PHASES, runtime=EVERY_STEP
    )
    whole = train(tmp_path / "whole", recipe, "--nproc", ranks).output
    interrupt(tmp_path, recipe, "--nproc", ranks)
    source[lost].unlink()
    run = train(tmp_path, recipe, "--nproc", ranks)
    assert f"{source[lost]}, can no longer be read" in (run.output / "train.log").read_text()
    assert differences(run.output, whole) == []
    assert "No such file" in refusal(tmp_path, recipe, "--set", f"model.{lost}=mistyped")


def test_a_key_that_is_taken_out_of_the_recipe_makes_another_run(model, root, tmp_path):
    train(tmp_path, colour_recipe(model, root, data={"interpolation": "bicubic"}))
    assert "data.interpolation was bicubic" in refusal(tmp_path, colour_recipe(model, root))


def test_a_half_finished_run_of_format_1_goes_on_with_its_own_defaults(tmp_path):
    saved = Path(__file__).parents[1] / "io" / "version1" / "half_finished"
    root = write_image_folders(tmp_path / "data")
    (root / "train" / "ant" / "000.png").unlink()
    model = write_colour_model(tmp_path / "colours.onnx", shape=(24, 24))
    shutil.copytree(saved, tmp_path / "run")
    recipe = colour_recipe(model, root, data={"image_size": None}, phases=PHASES)
    run = train(tmp_path, recipe)
    assert resumed_step(run.stderr) == progress_of(saved, CHECKPOINT)["steps"] > 0
    assert "1 have been removed" in run.stderr
    data = yaml.safe_load((run.output / "recipe.yaml").read_text())["data"]
    assert (data["image_size"], data["exif_rotation"]) == (224, False)
    assert top1(run.output) == 100


def test_a_half_finished_default_training_of_format_1_goes_on_as_it_began(tmp_path):
    saved = Path(__file__).parents[1] / "io" / "version1" / "half_finished_by_default"
    model = write_colour_model(tmp_path / "colours.onnx", shape=(24, 24))
    shutil.copytree(saved, tmp_path / "run")
    recipe = colour_recipe(model, write_image_folders(tmp_path / "data"))
    del recipe["phases"]
    run = train(tmp_path, recipe)
    assert resumed_step(run.stderr) == progress_of(saved, CHECKPOINT)["steps"] > 0
    began, ended = (yaml.safe_load((at / "recipe.yaml").read_text()) for at in (saved, run.output))
    assert (ended["phases"], ended["distillation"]["share"]) == (began["phases"], 1)


def test_a_half_copied_data_set_does_not_take_over_the_run(model, root, tmp_path):
    recipe = colour_recipe(model, root, phases=PHASES, runtime=EVERY_STEP)
    interrupt(tmp_path, recipe)
    for path in root.glob("train/*/00[4-7].png"):
        path.unlink()
    assert "24 have been removed" in refusal(tmp_path, recipe)


def test_a_key_that_only_repeated_the_models_own_value_may_go(model, root, tmp_path):
    train(tmp_path, colour_recipe(model, root, data={"image_size": 24}))
    run = train(tmp_path, colour_recipe(model, root, data={"image_size": None}))
    assert "this run was complete" in run.stderr
