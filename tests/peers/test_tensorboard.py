"""TensorBoard's own readers see what metrics.jsonl has, however the run was broken off."""

import shutil

import pytest
from jobs import Job, at_step, command
from outcomes import four_phases, unbroken
from support import read_metrics, train
from tensorboard.backend.event_processing import event_accumulator, plugin_event_accumulator

TRAINING_TAGS = {
    "loss": "train/loss",
    "lr": "train/lr",
    "step_ms": "speed/step_ms",
    "data_ms": "speed/data_ms",
    "images_per_s": "speed/images_per_s",
}
SCORES = ("top1", "top5", "balanced_top1", "val_loss")


def logged(output):
    curves = {}
    for row in read_metrics(output):
        scores = {field: f"{field}/{row.get('model')}" for field in SCORES}
        for field, tag in (TRAINING_TAGS if row["event"] == "train" else scores).items():
            curves.setdefault(tag, []).append((row["step"], pytest.approx(row[field], rel=1e-6)))
    return curves


def server_reader(output):
    return plugin_event_accumulator.EventAccumulator(str(output / "tensorboard"))


def served(reader):
    reader.Reload()
    return {
        tag: [(event.step, event.tensor_proto.float_val[0]) for event in reader.Tensors(tag)]
        for tag in reader.Tags()["tensors"]
    }


def scripted(output):
    reader = event_accumulator.EventAccumulator(str(output / "tensorboard")).Reload()
    return {
        tag: [(event.step, event.value) for event in reader.Scalars(tag)]
        for tag in reader.Tags()["scalars"]
    }


def test_repeated_steps_show_once_also_to_a_reader_that_was_watching(images, tmp_path):
    recipe, output = four_phases(images), tmp_path / "run"
    watching = None
    # Before the first checkpoint, and then twice after one.
    for step in (2, 7, 11):
        with Job(command(tmp_path, recipe), hold_at=at_step(step)) as job:
            job.wait_for(at_step(step))
            job.kill()
        watching = watching or server_reader(output)
        assert served(watching)["train/loss"][-1][0] >= step
    # Another rate of logging leaves no new row at most of the dropped steps.
    train(tmp_path, recipe, "--set", "runtime.log_every_steps=100")
    assert served(watching) == served(server_reader(output)) == scripted(output) == logged(output)


@pytest.mark.parametrize("kept_bytes", [None, 5, 700])
def test_lost_events_are_written_again(kept_bytes, images, tmp_path, tmp_path_factory):
    output = shutil.copytree(unbroken(tmp_path_factory, images, 1), tmp_path / "run")
    (file,) = (output / "tensorboard").iterdir()
    if kept_bytes is None:
        shutil.rmtree(file.parent)
    else:
        file.write_bytes(file.read_bytes()[:kept_bytes] + bytes(30))
    train(tmp_path, four_phases(images))
    assert scripted(output) == logged(output)
