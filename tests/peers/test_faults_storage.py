"""A full disk or a damaged checkpoint gives a clear error, and never costs the last good one."""

import resource
import shutil

import pytest
from jobs import STARTED, Job, at_step, command
from outcomes import (
    CHECKPOINT,
    PREVIOUS,
    STEPS_AN_EPOCH,
    changed,
    contents,
    differences,
    four_phases,
    resumed_step,
    unbroken,
)
from support import train


@pytest.fixture(scope="module")
def interrupted(images, tmp_path_factory):
    """A run that was killed in its third epoch, and so has two checkpoints."""
    folder = tmp_path_factory.mktemp("interrupted")
    pattern = at_step(2 * STEPS_AN_EPOCH + 2)
    with Job(command(folder, four_phases(images)), hold_at=pattern) as job:
        job.wait_for(pattern)
        job.kill()
    return folder / "run"


@pytest.fixture
def output(interrupted, tmp_path):
    return shutil.copytree(interrupted, tmp_path / "run")


@pytest.mark.parametrize(
    ("limit", "file", "ranks"),
    [(10_000_000, CHECKPOINT, 1), (10_000_000, CHECKPOINT, 2), (100_000, "int8.safetensors", 1)],
)
def test_a_full_disk_costs_no_checkpoint(limit, file, ranks, images, output, tmp_path_factory):
    recipe = four_phases(images)
    before = contents(output)
    with Job(command(output.parent, recipe, "--nproc", ranks), hold_at=STARTED) as job:
        job.wait_for(STARTED)
        # Unlike a small file system, a limit on file size takes no privileges.
        for pid in job.processes():
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (limit, limit))
        message = job.error(1)
    assert f"{output / file}: cannot write: File too large" in message
    assert "free some space" in message
    after = contents(output)
    assert after.keys() == before.keys()
    assert not {CHECKPOINT, PREVIOUS, file}.intersection(changed(before, after))

    run = train(output.parent, recipe)
    assert resumed_step(run.stderr) == 2 * STEPS_AN_EPOCH
    # Two ranks may have left their own model as the best one, since their batch norm differs.
    found = differences(output, unbroken(tmp_path_factory, images, 1))
    assert [name for name in found if ranks == 1 or not name.startswith("best/")] == []


def flip_a_bit(data):
    return data[:-1000] + bytes([data[-1000] ^ 1]) + data[-999:]


def change_the_step(data):
    assert rb"\"steps\":8" in data
    return data.replace(rb"\"steps\":8", rb"\"steps\":9")


DAMAGES = {
    "a flipped bit": flip_a_bit,
    "a changed step": change_the_step,
    "cut short": lambda data: data[: len(data) // 2],
    "zeros": lambda data: bytes(len(data)),
    "empty": lambda data: b"",
}


@pytest.mark.parametrize(
    ("damage", "ranks"), [*((damage, 1) for damage in DAMAGES), ("a flipped bit", 2)]
)
def test_a_damaged_checkpoint_is_refused_with_the_way_back(damage, ranks, images, output):
    checkpoint = output / CHECKPOINT
    checkpoint.write_bytes(DAMAGES[damage](checkpoint.read_bytes()))
    before = contents(output)
    message = train(output.parent, four_phases(images), "--nproc", ranks, code=2).stderr
    assert f"{checkpoint}: " in message
    assert f"rename {output / PREVIOUS} to {CHECKPOINT}" in message
    assert changed(before, contents(output)) == []


def test_the_previous_checkpoint_stands_in_for_a_lost_one(images, output, tmp_path_factory):
    (output / CHECKPOINT).unlink()
    message = train(output.parent, four_phases(images), code=2).stderr
    assert f"rename {output / PREVIOUS} to {CHECKPOINT}" in message

    (output / PREVIOUS).rename(output / CHECKPOINT)
    run = train(output.parent, four_phases(images))
    assert resumed_step(run.stderr) == STEPS_AN_EPOCH
    assert differences(output, unbroken(tmp_path_factory, images, 1)) == []
