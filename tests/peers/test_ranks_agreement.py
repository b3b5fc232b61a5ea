"""Hosts check that they were given the same run, and need no shared file system."""

import shutil

import pytest
from jobs import Job, as_host, at_step, command, free_port
from outcomes import brief, differences, four_phases, resumed_step, unbroken


def refusal(folder, recipe, other_recipe, *other_arguments):
    port = free_port()
    with (
        Job(command(folder / "a", recipe, *as_host(0, port))) as first,
        Job(command(folder / "b", other_recipe, *as_host(1, port), *other_arguments)) as second,
    ):
        message = first.error(2)
        assert second.error(2) == message
    assert list(folder.glob("*/run")) == []
    return message


@pytest.mark.parametrize(
    ("key", "own", "other"),
    [
        ("phases.0.lr", "0.01", "0.02"),
        ("model.name", "mobilenet_v2", "resnet18"),
        ("data.eval_batch_size", "64", "7"),
        # The two round differently, so the ranks' states would drift apart.
        ("runtime.kernels", "fused", "reference"),
    ],
)
def test_hosts_with_different_recipes_are_refused(key, own, other, images, tmp_path):
    message = refusal(tmp_path, brief(images), brief(images), "--set", f"{key}={other}")
    assert f"{key} is {own} on rank 0, but {other} on rank 1" in message


def test_hosts_with_different_images_are_refused(images, tmp_path):
    root = shutil.copytree(images, tmp_path / "images")
    (root / "train" / "cat" / "003.png").unlink()
    message = refusal(tmp_path, brief(images), brief(root))
    assert "the training file list is 48 files" in message
    assert "but 47 files" in message


def test_hosts_with_different_weights_are_refused(images, tmp_path, tmp_path_factory):
    own, other = (
        brief(
            images, model={"weights": unbroken(tmp_path_factory, images, n) / "float.safetensors"}
        )
        for n in (1, 2)
    )
    assert "the content of model.weights is" in refusal(tmp_path, own, other)


def test_hosts_that_share_no_folder_train_and_resume(images, tmp_path, tmp_path_factory):
    port = free_port()
    copy = shutil.copytree(images, tmp_path / "images")
    commands = [
        command(tmp_path / "a", four_phases(images), *as_host(0, port)),
        command(tmp_path / "b", four_phases(copy), *as_host(1, port)),
    ]
    with Job(commands[0], hold_at=at_step(10)) as first, Job(commands[1]) as second:
        first.wait_for(at_step(10))
        first.kill()
        assert second.error(1).startswith("rank 0 ")
    with Job(commands[0]) as first, Job(commands[1]) as second:
        assert resumed_step(first.finish()) == 8
        assert second.finish() == ""
    assert not (tmp_path / "b" / "run").exists()
    assert differences(tmp_path / "a" / "run", unbroken(tmp_path_factory, images, 2)) == []
