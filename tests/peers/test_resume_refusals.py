"""A folder belongs to one run: another is refused by name, and changes nothing in it."""

import shutil
import signal

import pytest
import torch
from jobs import STARTED, Job, command
from outcomes import CHECKPOINT, PREVIOUS, brief, changed, contents, endless, progress_of, unbroken
from support import read_tensors, train, write_tensors


@pytest.fixture(scope="module")
def weights(images, tmp_path_factory):
    return unbroken(tmp_path_factory, images, 1) / "float.safetensors"


@pytest.fixture(scope="module")
def original(images, weights, tmp_path_factory):
    recipe = brief(images, model={"weights": weights})
    return train(tmp_path_factory.mktemp("original"), recipe).output


@pytest.fixture
def output(original, tmp_path):
    return shutil.copytree(original, tmp_path / "run")


def refusal(output, recipe, *arguments):
    before = contents(output)
    message = train(output.parent, recipe, *arguments, code=2).stderr
    assert changed(before, contents(output)) == []
    assert f"{output}: holds another run" in message
    return message


@pytest.mark.parametrize(
    ("setting", "named", "ranks"),
    [
        ("seed=1", "seed was 0 and is now 1", 1),
        ("phases.0.steps=1", "phases.0.steps was 2 and is now 1", 1),
        ("data.batch_size=4", "data.batch_size was 8 and is now 4", 2),
    ],
)
def test_a_changed_recipe_is_refused(setting, named, ranks, images, weights, output):
    recipe = brief(images, model={"weights": weights})
    assert named in refusal(output, recipe, "--set", setting, "--nproc", ranks)


def test_models_without_a_checkpoint_are_not_overwritten(images, weights, output):
    for name in (CHECKPOINT, PREVIOUS):
        (output / name).unlink(missing_ok=True)
    recipe = brief(images, model={"weights": weights}, seed=1)
    assert "seed was 0 and is now 1" in refusal(output, recipe)


@pytest.mark.parametrize(("split", "named"), [("train", "training"), ("val", "validation")])
def test_a_changed_data_set_is_refused(split, named, images, weights, output, tmp_path):
    root = shutil.copytree(images, tmp_path / "images")
    (root / split / "ant" / "000.png").rename(root / split / "bee" / "moved.png")
    assert f"the {named} file list was" in refusal(output, brief(root, model={"weights": weights}))


def test_weights_that_differ_in_one_bit_are_refused(images, weights, output, tmp_path):
    tensors = read_tensors(weights)
    tensors["classifier.1.bias"].view(torch.int32)[0] ^= 1
    recipe = brief(images, model={"weights": write_tensors(tmp_path / "w.safetensors", tensors)})
    assert "the content of model.weights was" in refusal(output, recipe)


def test_moved_files_and_other_runtime_options_are_the_same_run(images, weights, output, tmp_path):
    recipe = brief(
        shutil.copytree(images, tmp_path / "images"),
        model={"weights": shutil.copy(weights, tmp_path)},
        runtime={"checkpoint_every_s": 5, "timeout_s": 100, "log_every_steps": 7},
    )
    run = train(tmp_path, recipe, "--set", "data.workers=2", "--set", "data.eval_batch_size=3")
    assert "this run was complete after step 2" in run.stderr


def test_a_second_run_on_a_folder_is_refused_and_the_first_goes_on(images, tmp_path):
    recipe = endless(images)
    with Job(command(tmp_path, recipe), hold_at=STARTED) as first:
        first.wait_for(STARTED)
        for ranks in (1, 2):
            second = train(tmp_path, recipe, "--nproc", ranks, code=2)
            assert f"{second.output}: another run is using this folder" in second.stderr
        first.release()
        first.wait_for(" loss ")
        first.process.terminate()
        first.finish(128 + signal.SIGTERM)
    assert progress_of(second.output)["steps"] > 0
    assert "another run" not in (second.output / "train.log").read_text()
