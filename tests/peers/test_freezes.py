"""What changes the model's state, and what must not."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import pytest
from small_model import SmallModel, probe_small, small_batches
from support import (
    CLASSES,
    NO_PASSES,
    Tensors,
    differing,
    make_recipe,
    read_metrics,
    read_tensors,
    train,
    under,
    write_split,
)

PARAMETERS = (".weight", ".bias")
STATISTICS = (".running_mean", ".running_var")
RANGES = (".range", ".scale", ".weight_scale")
SEQUENCES = {
    ("float",): PARAMETERS + STATISTICS,
    ("float", "qat"): PARAMETERS + STATISTICS + RANGES,
    ("qat", "freeze_bn"): PARAMETERS + RANGES,
    ("qat", "freeze_ranges"): PARAMETERS + STATISTICS,
    ("qat", "freeze_bn", "freeze_ranges"): PARAMETERS,
}


def assert_only_these_move(suffixes: tuple[str, ...], before: Tensors, after: Tensors) -> None:
    moved = {name for name in differing(before, after) if not name.startswith("optimizer.")}
    wanted = {
        name for name in before if name.endswith(suffixes) and not name.startswith("optimizer.")
    }
    if ".range" in suffixes:
        # A zero point moves by whole codes, and a range that is at its limit has nowhere to go.
        moved = {name for name in moved if not name.endswith(".zero_point")}
        resting = {name for name in wanted - moved if name.endswith((".range", ".scale"))}
        assert len(resting) < sum(name.endswith(".range") for name in wanted)
        wanted -= resting
    assert moved == wanted


def phases_of(kinds: Iterable[str]) -> list[dict[str, Any]]:
    phases: list[dict[str, Any]] = [{"kind": kind, "steps": 2} for kind in kinds]
    phases[0] |= {"lr": 0.01, "optimizer": {"weight_decay": 0.1}}
    return phases


@pytest.mark.parametrize("kernels", ["fused", "reference"])
@pytest.mark.parametrize("kinds", SEQUENCES, ids="+".join)
def test_each_step_of_a_phase_moves_all_but_what_is_frozen(
    kinds: tuple[str, ...], kernels: str, tmp_path: Path
) -> None:
    steps = 2 * len(kinds)
    recipe = make_recipe(phases=phases_of(kinds), runtime={"kernels": kernels})
    results = probe_small(tmp_path, recipe, small_batches(steps) | SmallModel().float_state())
    for step in range(max(steps - 2, 1), steps):
        before, after = (under(f"{at}/state/", results) for at in (step - 1, step))
        assert_only_these_move(SEQUENCES[kinds], before, after)


def test_freezes_hold_in_a_whole_run(
    images: Path, weights: Callable[[str], Path], tmp_path: Path
) -> None:
    def final_state(*kinds: str) -> Tensors:
        recipe = make_recipe(
            images,
            model={"weights": weights("mobilenet_v2"), "head": "keep"},
            quantization=NO_PASSES,
            phases=phases_of(kinds),
        )
        return read_tensors(train(tmp_path / kinds[-1], recipe).output / "checkpoint.safetensors")

    before = final_state("qat")
    for kind in ("freeze_bn", "freeze_ranges"):
        assert_only_these_move(SEQUENCES["qat", kind], before, final_state("qat", kind))


def test_validation_changes_no_state(images: Path, tmp_path: Path) -> None:
    other = tmp_path / "other"
    write_split(other / "val", CLASSES[:2], 2, seed=9)
    (other / "train").symlink_to(images / "train")
    first = train(tmp_path / "first", make_recipe(images)).output
    second = train(tmp_path / "second", make_recipe(other, data={"eval_batch_size": 3})).output

    assert {row["images"] for row in read_metrics(second, event="eval")} == {4}
    for file in ("checkpoint.safetensors", "float.safetensors", "int8.safetensors"):
        assert differing(read_tensors(first / file), read_tensors(second / file)) <= {
            "images.validation"
        }
