"""A stop signal saves at the next step and exits with 128+N, and the resume loses nothing."""

import os
import pty
import re
import shutil
import signal
import subprocess
import time

import pytest
from jobs import STARTED, WITH_HANG_UPS, Job, at_step, command, stalled
from outcomes import STEPS_AN_EPOCH, differences, endless, four_phases, progress_of, unbroken
from support import TIMEOUT_S, read_metrics, train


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


def check_logged_stop(output, number):
    log = re.sub(r"(?m)^\S+ ", "", (output / "train.log").read_text())
    assert stopped_step(log, number) == progress_of(output)["steps"]


@pytest.mark.parametrize("ranks", [1, 2])
def test_ctrl_c_saves_though_it_has_closed_the_pipe(ranks, images, tmp_path):
    arguments = list(map(str, command(tmp_path, endless(images), "--nproc", ranks)))
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, process_group=0) as job:
        try:
            assert any(re.search(at_step(1), line.decode()) for line in job.stderr)
            job.stderr.close()
            os.killpg(job.pid, signal.SIGINT)
            assert job.wait(TIMEOUT_S) == 128 + signal.SIGINT
        finally:
            job.kill()
    check_logged_stop(tmp_path / "run", signal.SIGINT)


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_terminal_that_hangs_up_saves(ranks, images, tmp_path):
    arguments = list(map(str, command(tmp_path, endless(images), "--nproc", ranks)))
    screen, terminal = pty.openpty()
    with subprocess.Popen(
        [*WITH_HANG_UPS, "setsid", "--ctty", *arguments],
        stdin=terminal,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
    ) as job:
        try:
            os.close(terminal)
            shown = b""
            while b"images/s" not in shown:
                shown += os.read(screen, 4096)
            os.close(screen)
            assert job.wait(TIMEOUT_S) == 128 + signal.SIGHUP
        finally:
            job.kill()
    check_logged_stop(tmp_path / "run", signal.SIGHUP)


@pytest.mark.parametrize("ranks", [1, 2])
def test_nohup_keeps_a_run_going(ranks, images, tmp_path):
    with Job(["nohup", *command(tmp_path, endless(images), "--nproc", ranks)]) as job:
        job.wait_for(at_step(1))
        job.signal_all(signal.SIGHUP)
        job.wait_for(at_step(job.output.count("loss") + 4))
        job.process.terminate()
        job.finish(128 + signal.SIGTERM)
