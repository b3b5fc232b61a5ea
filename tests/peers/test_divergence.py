"""A run that stops being finite fails, and keeps what was good."""

from pathlib import Path

import pytest
from support import differing, make_recipe, read_metrics, read_tensors, train

GOOD = {"kind": "float", "steps": 2, "lr": 0.01}
# Finite in float32, so that it is the model that overflows.
WILD_LR = 1e30


def test_the_last_good_checkpoint_is_kept(images: Path, tmp_path: Path) -> None:
    good = train(tmp_path / "good", make_recipe(images, phases=[GOOD])).output
    phases = [GOOD, {"kind": "qat", "steps": 5, "lr": WILD_LR}]
    run = train(tmp_path / "wild", make_recipe(images, phases=phases), code=1)

    message = run.stderr.splitlines()[-1]
    assert message.startswith("error: ")
    assert "not finite" in message
    assert "phase qat" in message
    assert message in (run.output / "train.log").read_text()
    assert not differing(
        *(read_tensors(at / "checkpoint.safetensors") for at in (good, run.output))
    )
    assert not list(run.output.glob("int8.*"))
    assert all(isinstance(row["loss"], float) for row in read_metrics(run.output, event="train"))


@pytest.mark.parametrize("kind", ["float", "freeze_bn"])
def test_saving_after_every_step_never_saves_a_non_finite_state(
    kind: str, images: Path, tmp_path: Path
) -> None:
    # The rate is 0 for one step, and then wild.
    schedule = {"warmup_epochs": 1, "warmup_factor": 0}
    phases = [{"kind": kind, "steps": 6, "lr": WILD_LR, "schedule": schedule}]
    recipe = make_recipe(images, phases=phases, runtime={"checkpoint_every_s": 0})
    run = train(tmp_path, recipe, code=1)

    assert "finite" in run.stderr.splitlines()[-1]
    files = list(run.output.rglob("*.safetensors"))
    assert run.output / "checkpoint.safetensors" in files
    for file in files:
        assert all(tensor.isfinite().all() for tensor in read_tensors(file).values()), file.name
