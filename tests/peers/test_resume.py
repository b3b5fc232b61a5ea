"""The same command goes on where a run was killed, and ends as if it never had been."""

import shutil
import signal

import pytest
from jobs import Job, at_step, command, until
from outcomes import (
    CHECKPOINT,
    STEPS,
    STEPS_AN_EPOCH,
    changed,
    contents,
    differences,
    four_phases,
    progress_of,
    resumed_step,
    unbroken,
    untimed_metrics,
)
from support import PHASE_KINDS, make_recipe, read_metrics, read_tensors, train, under


def kill_at(pattern, arguments):
    with Job(arguments, hold_at=pattern) as job:
        job.wait_for(pattern)
        job.kill()
    return job.output


def kill_within_epoch(epoch, folder, recipe, ranks):
    """If every step is saved, the checkpoint is left 1 to 3 steps into the epoch."""
    pattern = at_step(epoch * STEPS_AN_EPOCH + 2)
    return kill_at(pattern, command(folder, recipe, "--nproc", ranks))


def without_results(rows):
    results = (
        "loss",
        "gradient_norm",
        "quantizers",
        "top1",
        "top5",
        "balanced_top1",
        "class_top1",
        "val_loss",
    )
    return [{key: row[key] for key in row if key not in results} for row in rows]


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_kill_in_the_middle_of_each_phase_changes_no_bit(
    ranks, images, tmp_path, tmp_path_factory
):
    recipe = four_phases(images, checkpoint_every_s=0)
    saved = None
    for phase in range(len(PHASE_KINDS)):
        printed = kill_within_epoch(phase, tmp_path, recipe, ranks)
        assert saved is None or resumed_step(printed) == saved["steps"]
        saved = progress_of(tmp_path / "run")
        assert saved["phase"] == phase
        assert 0 < saved["steps_in_phase"] < STEPS_AN_EPOCH
    run = train(tmp_path, recipe, "--nproc", ranks)
    assert resumed_step(run.stderr) == saved["steps"]
    assert differences(run.output, unbroken(tmp_path_factory, images, ranks)) == []


def test_steps_since_the_last_epoch_are_repeated_and_logged_once(
    images, tmp_path, tmp_path_factory
):
    recipe = four_phases(images)
    kill_within_epoch(0, tmp_path, recipe, 1)
    assert not (tmp_path / "run" / CHECKPOINT).exists()
    for phase in range(1, len(PHASE_KINDS)):
        kill_within_epoch(phase, tmp_path, recipe, 1)
        assert progress_of(tmp_path / "run")["steps"] == phase * STEPS_AN_EPOCH
        assert read_metrics(tmp_path / "run")[-1]["step"] > phase * STEPS_AN_EPOCH
    run = train(tmp_path, recipe)
    assert differences(run.output, unbroken(tmp_path_factory, images, 1)) == []


def test_a_kill_during_a_save_changes_no_bit(images, tmp_path, tmp_path_factory):
    recipe = four_phases(images, checkpoint_every_s=0)
    partial = tmp_path / "run" / f"{CHECKPOINT}.partial"
    with Job(command(tmp_path, recipe)) as job:

        def is_frozen_in_a_save():
            assert job.process.poll() is None, job.output
            if not partial.exists():
                return False
            job.freeze()
            if partial.exists():
                return True
            job.process.send_signal(signal.SIGCONT)
            return False

        job.wait_for(at_step(2))
        until(is_frozen_in_a_save, "a save")
        job.kill()
    assert partial.exists()
    run = train(tmp_path, recipe)
    assert resumed_step(run.stderr) >= 1
    assert differences(run.output, unbroken(tmp_path_factory, images, 1)) == []


def test_each_phase_resumes_at_another_world_size(images, tmp_path, tmp_path_factory):
    recipe = four_phases(images, checkpoint_every_s=0)
    for phase, ranks in enumerate([2, 1, 3, 2]):
        kill_within_epoch(phase, tmp_path, recipe, ranks)
        assert progress_of(tmp_path / "run")["phase"] == phase
    run = train(tmp_path, recipe)
    # Batch norm sees other batches, so the results differ. The steps and their rates must not.
    expected = untimed_metrics(unbroken(tmp_path_factory, images, 1))
    assert without_results(untimed_metrics(run.output)) == without_results(expected)


def test_another_world_size_goes_on_with_the_same_images(images, tmp_path):
    # With no updates and one batch norm for all ranks, a loss is a fingerprint of its images.
    recipe = make_recipe(
        images,
        data={"global_batch_size": 12},
        training={"sync_bn": True},
        phases=[{"kind": "float", "epochs": 2, "lr": 0}],
        runtime={"checkpoint_every_s": 0},
    )
    whole = train(tmp_path / "whole", recipe).output
    kill_within_epoch(0, tmp_path, recipe, 1)
    resumed = train(tmp_path, recipe, "--nproc", 3).output
    expected, losses = (
        [row["loss"] for row in read_metrics(output, event="train")] for output in (whole, resumed)
    )
    assert losses == pytest.approx(expected, abs=1e-4)
    assert len({round(loss, 3) for loss in expected}) > STEPS_AN_EPOCH
    statistics = [
        under("features.0.1.", read_tensors(output / CHECKPOINT))["running_mean"]
        for output in (whole, resumed)
    ]
    assert statistics[1].tolist() == pytest.approx(statistics[0].tolist(), abs=1e-5)


def test_a_complete_run_is_left_as_it_is(images, tmp_path, tmp_path_factory):
    shutil.copytree(unbroken(tmp_path_factory, images, 1), tmp_path / "run")
    before = contents(tmp_path / "run")
    run = train(tmp_path, four_phases(images), "--nproc", 2)
    assert f"this run was complete after step {STEPS}" in run.stderr
    # The recipe names the folder, which was copied.
    assert changed(before, contents(run.output)) == ["recipe.yaml", "train.log"]
