"""No command overwrites another run's files, or mixes its own in with them."""

import shutil

import pytest
from colour_model import colour_recipe, write_colour_model
from jobs import Job, at_step, command
from outcomes import CHECKPOINT, PREVIOUS, changed, contents, progress_of
from support import qat_train, refusal, train

PHASES = [{"kind": "freeze_bn", "epochs": 3}]


@pytest.fixture(scope="module")
def recipe(images, tmp_path_factory):
    model = write_colour_model(tmp_path_factory.mktemp("model") / "colours.onnx")
    return colour_recipe(model, images, phases=PHASES)


@pytest.fixture(scope="module")
def first(recipe, tmp_path_factory):
    return train(
        tmp_path_factory.mktemp("first"), recipe, "--set", "quantization.target=snpe"
    ).output


@pytest.fixture(scope="module")
def second(recipe, tmp_path_factory):
    return train(tmp_path_factory.mktemp("second"), recipe).output


def refused_untouched(folder, *arguments):
    before = contents(folder)
    message = refusal(*arguments)
    assert [name for name in changed(before, contents(folder)) if ".lock" not in name] == []
    return message


def test_export_leaves_another_runs_files(first, second, tmp_path):
    other = shutil.copytree(first, tmp_path / "other")
    stray = shutil.copy(second / CHECKPOINT, other / "stray.safetensors")
    bare = shutil.copytree(first, tmp_path / "bare", ignore=shutil.ignore_patterns("checkpoint*"))
    qat_train("export", first / CHECKPOINT, "--output", tmp_path / "exported")
    for source, folder in [
        (stray, other),
        (second / CHECKPOINT, other / "best"),
        (second / CHECKPOINT, bare),
        (second / CHECKPOINT, tmp_path / "exported"),
    ]:
        assert "another run" in refused_untouched(folder, "export", source, "--output", folder)


def test_export_replaces_its_own_runs_files(second, tmp_path):
    own = shutil.copytree(second, tmp_path / "own")
    for folder in (own, tmp_path / "exported"):
        written = []
        for name in (PREVIOUS, CHECKPOINT):
            qat_train("export", own / name, "--output", folder)
            written.append((folder / "int8.onnx").read_bytes())
        assert written[0] != written[1] == (second / "int8.onnx").read_bytes()


def test_another_targets_side_files_never_lie_beside_a_model(first, second, recipe, tmp_path):
    folder = tmp_path / "run"
    folder.mkdir()
    shutil.copy(first / "encodings.json", folder)
    exporting = ("export", second / CHECKPOINT, "--output", folder)
    assert "encodings.json" in refused_untouched(folder, *exporting)
    assert "encodings.json" in refused_untouched(folder, *command(tmp_path, recipe)[1:])


@pytest.mark.parametrize("removed", ["checkpoint*", "*.safetensors", "[cfir]*"])
def test_a_finished_folder_without_checkpoints_is_not_trained_into(
    removed, second, recipe, tmp_path
):
    folder = shutil.copytree(second, tmp_path / "run")
    for path in folder.glob(removed):
        path.unlink()
    assert "holds another run" in refused_untouched(folder, *command(tmp_path, recipe)[1:])


def test_a_run_that_never_reached_a_checkpoint_starts_again(recipe, second, tmp_path):
    with Job(command(tmp_path, recipe), hold_at=at_step(2)) as job:
        job.wait_for(at_step(2))
        job.kill()
    folder = tmp_path / "run"
    assert (folder / "float.safetensors").exists()
    assert not (folder / CHECKPOINT).exists()
    train(tmp_path, recipe)
    assert (folder / "int8.onnx").read_bytes() == (second / "int8.onnx").read_bytes()


@pytest.mark.parametrize("fate", ["moved", "removed"])
def test_a_run_never_writes_into_a_new_folder_of_its_name(fate, recipe, tmp_path):
    folder, moved = tmp_path / "run", tmp_path / "moved"
    with Job(command(tmp_path, recipe, "--set", "runtime.report_images=1"), at_step(2)) as job:
        job.wait_for(at_step(2))
        if fate == "moved":
            folder.rename(moved)
        else:
            shutil.rmtree(folder)
        train(tmp_path, recipe, "--set", "seed=1")
        before = contents(folder)
        printed = job.finish(0 if fate == "moved" else 1)
    assert changed(before, contents(folder)) == []
    if fate == "moved":
        assert progress_of(moved)["steps"] == 18
        assert f"wrote {moved / 'report.html'}" in printed
        assert str(moved / "int8.onnx") in printed
    else:
        assert "was removed while in use" in printed


def test_export_and_report_wait_their_turn(recipe, tmp_path):
    folder = tmp_path / "run"
    with Job(command(tmp_path, recipe), hold_at=at_step(8)) as job:
        job.wait_for(at_step(8))
        exporting = ("export", folder / CHECKPOINT, "--output")
        for arguments in (("report", folder), (*exporting, folder)):
            assert "another run is using this folder" in refusal(*arguments)
        assert "another run" in refusal(*exporting, folder / "best")
        qat_train(*exporting, tmp_path / "elsewhere")
        job.finish()


def test_logits_replace_only_logits(second, images, tmp_path):
    folder = shutil.copytree(second, tmp_path / "run")
    evaluating = ("eval", folder / "int8.onnx", "--data", images, "--logits")
    for name in ("float.safetensors", CHECKPOINT, "int8.onnx", "metrics.jsonl"):
        assert "would overwrite" in refused_untouched(folder, *evaluating, folder / name)
    for _ in range(2):
        qat_train(*evaluating, folder / "logits.safetensors")


def test_two_runs_of_one_recipe_are_two_runs(recipe, second, tmp_path):
    twin = train(tmp_path, recipe).output
    assert "another run" in refused_untouched(twin, "export", second / PREVIOUS, "--output", twin)


@pytest.mark.parametrize("kind", ["float", "freeze_bn"])
def test_a_run_that_failed_before_it_trained_a_model_leaves_its_folder_free(kind, recipe, tmp_path):
    phase = {"kind": kind, "steps": 3, "optimizer": "adam"}
    train(
        tmp_path,
        recipe | {"phases": [phase | {"lr": 1e4}]},
        "--set",
        "quantization.target=snpe",
        code=1,
    )
    output = train(tmp_path, recipe | {"phases": [phase | {"lr": 1e-4}]}).output
    assert not list(output.rglob("encodings.json"))
