"""When one rank dies, hangs or fails, all end, one message names it, and no process stays."""

import os
import re
import shutil
import signal
import socket

import pytest
from jobs import STARTED, Job, as_host, at_step, command, free_port, stalled
from outcomes import CHECKPOINT, brief, differences, endless, four_phases, unbroken
from support import read_tensors, train

# Long enough that a busy host is not taken for a dead one.
TIMEOUT_S = 10
# Longer than a test waits, so a run that ends has not merely timed out.
NEVER_S = 100_000


def blamed(rank, cause):
    return f"rank {rank} ({socket.gethostname()}): {cause}"


def image_of_rank_1(root, recipe):
    """Ranks take validation batches in turn, so only rank 1 of 2 reads this."""
    return sorted(root.glob("val/*/*"))[recipe["data"]["eval_batch_size"]]


@pytest.mark.parametrize("victim", [0, 1])
def test_a_killed_rank_is_named_and_the_run_resumes(victim, images, tmp_path, tmp_path_factory):
    recipe = four_phases(images, timeout_s=NEVER_S)
    with Job(command(tmp_path, recipe, "--nproc", 2), hold_at=at_step(10)) as job:
        job.wait_for(at_step(10))
        os.kill(job.rank(victim), signal.SIGKILL)
        assert job.error(1).startswith(blamed(victim, "killed by SIGKILL"))
    run = train(tmp_path, recipe, "--nproc", 2)
    assert differences(run.output, unbroken(tmp_path_factory, images, 2)) == []


def test_both_hosts_name_a_killed_rank(images, tmp_path):
    recipe, port = endless(images, timeout_s=NEVER_S), free_port()
    with (
        Job(command(tmp_path / "a", recipe, *as_host(0, port))) as first,
        Job(command(tmp_path / "b", recipe, *as_host(1, port))) as second,
    ):
        first.wait_for(at_step(1))
        os.kill(second.rank(1), signal.SIGKILL)
        assert second.error(1).startswith(blamed(1, "killed by SIGKILL"))
        assert first.error(1).startswith(blamed(1, "its process ended without warning"))
    assert "error: rank 1 " in (tmp_path / "a" / "run" / "train.log").read_text()


def test_no_rank_outlives_a_killed_supervisor(images, tmp_path):
    with Job(command(tmp_path, endless(images, timeout_s=NEVER_S), "--nproc", 2)) as job:
        job.wait_for(at_step(1))
        assert len(job.processes()) == 3
        job.process.kill()
        job.finish(-signal.SIGKILL)


def test_a_stopped_rank_is_named(images, tmp_path):
    with Job(command(tmp_path, endless(images, timeout_s=TIMEOUT_S), "--nproc", 2)) as job:
        job.wait_for(at_step(1))
        os.kill(job.rank(1), signal.SIGSTOP)
        assert job.error(1).startswith(blamed(1, f"no sign of life for {TIMEOUT_S} s"))


def test_a_rank_that_hangs_on_an_image_is_named(images, tmp_path):
    root = shutil.copytree(images, tmp_path / "images")
    recipe = four_phases(root, timeout_s=TIMEOUT_S)
    with Job(command(tmp_path, recipe, "--nproc", 2), hold_at=STARTED) as job:
        job.wait_for(STARTED)
        with stalled(image_of_rank_1(root, recipe)):
            message = job.error(1)
    assert message == blamed(1, f"no progress for {TIMEOUT_S} s while reading validation images")


def test_an_error_on_one_rank_is_named_with_its_file(images, tmp_path):
    root = shutil.copytree(images, tmp_path / "images")
    recipe = brief(root, data={"eval_batch_size": 8}, runtime={"timeout_s": NEVER_S})
    image = image_of_rank_1(root, recipe)
    image.write_bytes(b"not an image")
    with Job(command(tmp_path, recipe, "--nproc", 2)) as job:
        message = job.error(2)
    assert message.startswith(blamed(1, f"{image}: "))
    assert message in (tmp_path / "run" / "train.log").read_text()


def test_a_run_that_diverges_ends_all_ranks_and_keeps_a_finite_checkpoint(images, tmp_path):
    phases = [{"kind": "float", "steps": 1, "lr": 0.01}, {"kind": "qat", "steps": 20, "lr": 1e30}]
    recipe = brief(images, phases=phases, runtime={"timeout_s": NEVER_S, "checkpoint_every_s": 0})
    with Job(command(tmp_path, recipe, "--nproc", 2)) as job:
        assert re.search("is (not|no longer) finite", job.error(1))
    saved = read_tensors(tmp_path / "run" / CHECKPOINT)
    assert [name for name, tensor in saved.items() if not tensor.isfinite().all()] == []
