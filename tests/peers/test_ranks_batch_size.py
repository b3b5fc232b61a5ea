"""batch_size, global_batch_size and accumulation, through the real loader."""

import pytest
from outcomes import CHECKPOINT
from support import differing, make_recipe, read_metrics, read_tensors, train


def trained(folder, images, ranks, accumulation=1, **sizes):
    recipe = make_recipe(
        images,
        data=sizes,
        training={"accumulation": accumulation},
        phases=[{"kind": "float", "epochs": 1, "lr": 0}],
    )
    return train(folder, recipe, "--nproc", ranks)


def losses(run):
    return [row["loss"] for row in read_metrics(run.output, event="train")]


@pytest.fixture(scope="module")
def four_parts(images, tmp_path_factory):
    return trained(tmp_path_factory.mktemp("parts"), images, 2, accumulation=2, batch_size=4)


def test_batch_size_is_per_process_and_per_pass(four_parts):
    assert "3 steps of 16 an epoch" in four_parts.stderr
    assert len(losses(four_parts)) == 3


def test_a_global_batch_size_is_shared_out(four_parts, images, tmp_path):
    run = trained(tmp_path, images, 2, accumulation=2, global_batch_size=16)
    tensors = [read_tensors(one.output / CHECKPOINT) for one in (run, four_parts)]
    assert differing(*tensors) == set()


@pytest.mark.parametrize(("ranks", "accumulation"), [(1, 4), (4, 1)])
def test_passes_and_ranks_see_the_same_images(ranks, accumulation, four_parts, images, tmp_path):
    # Order, crops, flips and dropout all show in the loss.
    run = trained(tmp_path, images, ranks, accumulation, global_batch_size=16)
    assert losses(run) == pytest.approx(losses(four_parts), rel=1e-6)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"global_batch_size": 14}, "14 does not divide among 2 ranks x 2 accumulated passes"),
        ({"batch_size": 13}, "a step takes 52 images"),
    ],
)
def test_a_batch_that_does_not_fit_the_ranks_is_refused(data, message, images, tmp_path):
    recipe = make_recipe(images, data=data, training={"accumulation": 2})
    run = train(tmp_path, recipe, "--nproc", 2, code=2)
    assert run.stderr.count(message) == 1
    assert not run.output.exists()
