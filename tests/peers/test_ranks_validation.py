"""Validation counts each image once, so a model scores the same at every world size."""

import json

import numpy as np
import pytest
import torch
from outcomes import MODELS, fitted_weights
from PIL import Image
from support import evaluate, make_recipe, qat_train, read_metrics, train, write_tensors

VALIDATION_IMAGES = 30


@pytest.fixture(scope="module")
def run(images, tmp_path_factory):
    """Validated on 4 ranks, whose shards have 13, 13, 4 and no images."""
    folder = tmp_path_factory.mktemp("validated")
    pixels = [np.array(Image.open(p).resize((32, 32))) for p in sorted(images.glob("train/*/*"))]
    weights = fitted_weights(torch.from_numpy(np.stack(pixels)))
    recipe = make_recipe(
        images,
        model={"weights": write_tensors(folder / "weights.safetensors", weights), "head": "keep"},
        data={"batch_size": 4, "eval_batch_size": 13},
        phases=[{"kind": "freeze_bn", "steps": 1, "lr": 0}],
    )
    return train(folder, recipe, "--nproc", 4).output


@pytest.fixture(scope="module")
def scores(run, images, tmp_path_factory):
    """Of each model file, counted here from one process's logits."""
    found = {}
    for name in MODELS:
        _, tensors = evaluate(run / name, images, tmp_path_factory.mktemp("logits"))
        order = tensors["logits"].argsort(dim=1, descending=True, stable=True)
        # With one answer for all images, counting the wrong ones could go unseen.
        assert len(order[:, 0].unique()) > 2
        hits = order == tensors["labels"][:, None]
        top1, top5 = (100 * hits[:, :k].sum().item() / VALIDATION_IMAGES for k in (1, 5))
        found[name] = pytest.approx({"images": VALIDATION_IMAGES, "top1": top1, "top5": top5})
    return found


def test_training_reports_what_one_process_measures(run, scores):
    for name, model in zip(MODELS, ("float", "simulated", "int8"), strict=True):
        row = read_metrics(run, event="eval", model=model)[-1]
        assert {key: row[key] for key in ("images", "top1", "top5")} == scores[name]


@pytest.mark.parametrize(
    ("name", "ranks", "batch_size"),
    [
        pytest.param("int8.onnx", 1, 7, id="a short last batch"),
        pytest.param("int8.onnx", 2, 7, id="uneven shards"),
        pytest.param("int8.safetensors", 3, 4, id="uneven shards, simulated"),
        pytest.param("int8.onnx", 4, 1, id="single images"),
        pytest.param("float.safetensors", 3, 64, id="two empty shards"),
    ],
)
def test_eval_scores_the_same_at_every_world_size(name, ranks, batch_size, run, images, scores):
    options = ("--device", "cpu", "--json", "--nproc", ranks, "--batch-size", batch_size)
    printed = qat_train("eval", run / name, "--data", images, *options).stdout
    score = json.loads(printed)
    assert score.pop("balanced_top1") == pytest.approx(score["top1"])
    assert [each["images"] for each in score.pop("classes")] == [5] * 6
    assert score == scores[name]
