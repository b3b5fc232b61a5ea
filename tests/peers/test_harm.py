"""Training that does harm is seen, named and not handed over."""

import shutil

import pytest
from colour_model import colour_recipe, top1, write_colour_model
from jobs import Job, at_step, command
from outcomes import CHECKPOINT, differences, progress_of
from support import NO_PASSES, evaluate, qat_train, read_metrics, train

# The model's running mean is far from that of the images, so live batch norm spoils it.
DRIFT = [{"kind": "qat", "epochs": 4, "lr": 0}]
# The weights decay to nothing.
WIPE = {"steps": 2, "lr": 1e-6, "optimizer": {"name": "adamw", "weight_decay": 1e6}}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_colour_model(tmp_path_factory.mktemp("model") / "m.onnx", norm_mean=(3, -3, 0))


@pytest.fixture(scope="module")
def drifted(model, images, tmp_path_factory):
    recipe = colour_recipe(model, images, phases=DRIFT, runtime={"report_images": 4})
    return train(tmp_path_factory.mktemp("drifted"), recipe)


def test_the_calibrated_model_is_handed_over_when_batch_norm_drifts(
    drifted, model, images, tmp_path
):
    first, *_, last, handed = read_metrics(drifted.output, model="simulated")
    assert (first["step"], first["top1"]) == (0, 100)
    assert last["top1"] < 60
    assert handed["top1"] == top1(drifted.output) == 100
    calibrated = train(tmp_path, colour_recipe(model, images)).output
    qat_train("export", drifted.output / CHECKPOINT, "--output", tmp_path / "exported")
    for folder in (drifted.output, drifted.output / "best", tmp_path / "exported"):
        assert (folder / "int8.onnx").read_bytes() == (calibrated / "int8.onnx").read_bytes()
    assert evaluate(drifted.output / CHECKPOINT, images, tmp_path)[0]["top1"] == 100


def test_the_summary_and_the_report_blame_training_and_their_remedy_works(
    drifted, model, images, tmp_path
):
    unquantized = top1(drifted.output, "unquantized")
    assert unquantized < 60
    report = (drifted.output / "report.html").read_text()
    for text in (drifted.stderr, report):
        assert "the int8 model is the best one, of step 0, as in best/" in text
        assert f"training changed top-1 by {unquantized - 100:+.2f} points" in text
        assert "Begin QAT with a freeze_bn phase" in text
        assert "more bits" not in text

    frozen = [DRIFT[0] | {"kind": "freeze_bn"}]
    run = train(tmp_path, colour_recipe(model, images, phases=frozen))
    assert {row["top1"] for row in read_metrics(run.output, event="eval")} == {100}
    assert "harm" not in run.stderr


def test_too_few_bits_are_not_blamed_on_training(images, tmp_path):
    recipe = colour_recipe(
        write_colour_model(tmp_path / "m.onnx", norm_mean=(9, 9, 9)),
        images,
        quantization=NO_PASSES | {"activations": {"bits": 2}},
        phases=[{"kind": "freeze_bn", "steps": 1, "lr": 0}],
    )
    run = train(tmp_path, recipe)
    assert top1(run.output) < 60
    assert "training changed top-1 by +0.00 points" in run.stderr
    assert "give more bits" in run.stderr
    assert "lr" not in run.stderr.split("Unquantized")[1].split("model  ")[0]


@pytest.mark.parametrize("ranks", [1, 2])
def test_the_best_model_outlives_a_kill_and_the_loss_of_its_folder(ranks, model, images, tmp_path):
    recipe = colour_recipe(model, images, phases=DRIFT, data={"global_batch_size": 8})
    whole = train(tmp_path / "whole", recipe, "--nproc", ranks).output
    with Job(command(tmp_path, recipe, "--nproc", ranks), hold_at=at_step(9)) as job:
        job.wait_for(at_step(9))
        job.kill()
    assert progress_of(tmp_path / "run")["steps"] == 6
    (tmp_path / "run" / "best" / "int8.onnx").unlink()
    output = train(tmp_path, recipe, "--nproc", ranks).output
    assert differences(output, whole) == []
    assert top1(output) == 100


def test_qat_starts_from_the_best_float_model(model, images, tmp_path):
    phases = [{"kind": "float", **WIPE}, {"kind": "ptq"}]
    run = train(tmp_path, colour_recipe(model, images, phases=phases))
    start, last, handed = (row["top1"] for row in read_metrics(run.output, model="float"))
    assert start == handed == top1(run.output) == 100
    assert last < 50
    assert "The float phase did harm" in run.stderr
    assert evaluate(run.output / "float.safetensors", images, tmp_path)[0]["top1"] == 100


def test_a_last_model_within_the_noise_is_kept_and_the_best_is_named(model, images, tmp_path):
    root = shutil.copytree(images, tmp_path / "data")
    for path in root.glob("val/*/*"):
        if path.name != "000.png" or path.parent.name in ("eel", "fox"):
            path.unlink()
    run = train(tmp_path, colour_recipe(model, root, phases=DRIFT))
    assert top1(run.output) < 100
    assert "best/ has the int8 model of step 0, at 100.00% top-1" in run.stderr


def test_a_key_asks_for_the_last_model(model, images, tmp_path):
    recipe = colour_recipe(model, images, phases=DRIFT, training={"hand_over_best": False})
    run = train(tmp_path, recipe)
    assert top1(run.output) < 60
    assert "best/ has the int8 model of step 0" in run.stderr


@pytest.mark.parametrize(("kind", "lr"), [("float", 300), ("freeze_bn", 300)])
def test_a_loss_that_blows_up_and_stays_finite_is_a_failure(kind, lr, model, images, tmp_path):
    phases = [{"kind": kind, "steps": 3, "lr": lr, "optimizer": "adam"}]
    run = train(tmp_path, colour_recipe(model, images, phases=phases), code=1)
    assert "the loss has blown up" in run.stderr.splitlines()[-1]
    assert not (run.output / "int8.onnx").exists()


@pytest.mark.parametrize(
    ("split", "named", "suffix"),
    [("val", "validation", ".png"), ("val", "validation", ".cr2"), ("train", "training", ".png")],
)
def test_a_split_that_is_mostly_skipped_is_a_failure(split, named, suffix, model, images, tmp_path):
    root = shutil.copytree(images, tmp_path / "data")
    for path in root.glob(f"{split}/*/*"):
        if path.name > "001.png":
            path.rename(path.with_suffix(suffix)).write_bytes(b"II*\0")
    phases = [{"kind": "freeze_bn", "epochs": 1}]
    recipe = colour_recipe(model, root, data={"bad_images": "skip"}, phases=phases)
    run = train(tmp_path, recipe, code=2)
    assert f"{named} images are bad, so the rest cannot stand for them" in run.stderr
    assert not (run.output / "int8.onnx").exists()


def test_a_report_that_cannot_be_written_is_a_failure(model, images, tmp_path):
    recipe = colour_recipe(model, images, runtime={"report_images": 2})
    obstacle = tmp_path / "run" / "report.html.partial"
    obstacle.mkdir(parents=True)
    run = train(tmp_path, recipe, code=1)
    assert "report.html: cannot write" in run.stderr.splitlines()[-1]
    assert str(run.output / "int8.onnx") in run.stderr
    obstacle.rmdir()
    assert (train(tmp_path, recipe).output / "report.html").exists()
