"""A stop signal saves at the next step and exits with 128+N, and the resume loses nothing."""

import os
import re
import shutil
import signal
import time

import pytest
from jobs import STARTED, Job, at_step, command, stalled
from outcomes import STEPS_AN_EPOCH, differences, endless, four_phases, progress_of, unbroken
from support import read_metrics, train


def stopped_step(printed, number):
    found = re.search(rf"^stopped by {number.name} after step (\d+);", printed, re.MULTILINE)
    assert found, printed
    return int(found[1])


@pytest.mark.parametrize("ranks", [1, 2])
def test_each_signal_saves_at_the_next_step(ranks, images, tmp_path, tmp_path_factory):
    recipe = four_phases(images)
    for step, number in [(1, signal.SIGTERM), (5, signal.SIGINT), (9, signal.SIGUSR1)]:
        with Job(command(tmp_path, recipe, "--nproc", ranks), hold_at=at_step(step)) as job:
            job.wait_for(at_step(step))
            # To the last rank alone, so that the others have to learn of it.
            os.kill(job.rank(ranks - 1) if ranks > 1 else job.process.pid, number)
            saved = stopped_step(job.finish(128 + number), number)
        # A held job may have begun two more steps.
        assert step < saved <= step + 3
        assert progress_of(tmp_path / "run")["steps"] == saved
    run = train(tmp_path, recipe, "--nproc", ranks)
    assert differences(run.output, unbroken(tmp_path_factory, images, ranks)) == []


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_signal_during_validation_saves_and_records_no_partial_score(
    ranks, images, tmp_path, tmp_path_factory
):
    root = shutil.copytree(images, tmp_path / "images")
    recipe = four_phases(root)
    # In the last rank's first batch.
    image = sorted(root.glob("val/*/*"))[(ranks - 1) * recipe["data"]["eval_batch_size"]]
    with Job(command(tmp_path, recipe, "--nproc", ranks), hold_at=STARTED) as job:
        job.wait_for(STARTED)
        with stalled(image) as wait_for_reader:
            job.release()
            wait_for_reader()
            os.kill(job.rank(ranks - 1) if ranks > 1 else job.process.pid, signal.SIGTERM)
        printed = job.finish(128 + signal.SIGTERM)
    assert stopped_step(printed, signal.SIGTERM) == STEPS_AN_EPOCH
    assert progress_of(tmp_path / "run")["steps"] == STEPS_AN_EPOCH
    assert read_metrics(tmp_path / "run", event="eval") == []
    run = train(tmp_path, recipe, "--nproc", ranks)
    assert differences(run.output, unbroken(tmp_path_factory, images, ranks)) == []


def test_the_supervisor_passes_a_signal_on(images, tmp_path):
    with Job(command(tmp_path, endless(images), "--nproc", 2)) as job:
        job.wait_for(at_step(1))
        job.process.terminate()
        saved = stopped_step(job.finish(128 + signal.SIGTERM), signal.SIGTERM)
    assert progress_of(tmp_path / "run")["steps"] == saved


@pytest.mark.parametrize("ranks", [1, 2])
def test_more_sigterms_do_not_spoil_the_save(ranks, images, tmp_path, tmp_path_factory):
    recipe = four_phases(images)
    with Job(command(tmp_path, recipe, "--nproc", ranks), hold_at=at_step(9)) as job:
        job.wait_for(at_step(9))
        while job.process.poll() is None:
            os.killpg(job.process.pid, signal.SIGTERM)
            job.release()
            time.sleep(0.002)
        saved = stopped_step(job.finish(128 + signal.SIGTERM), signal.SIGTERM)
    assert progress_of(tmp_path / "run")["steps"] == saved
    run = train(tmp_path, recipe, "--nproc", ranks)
    assert differences(run.output, unbroken(tmp_path_factory, images, ranks)) == []
