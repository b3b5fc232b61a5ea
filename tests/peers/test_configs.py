"""Each recipe in configs/ runs, cut short and with stand-ins for its data and weights."""

from collections.abc import Callable
from pathlib import Path

import pytest
import yaml
from support import REPOSITORY, qat_train, read_metrics


@pytest.mark.parametrize(
    "path", sorted((REPOSITORY / "configs").glob("*.yaml")), ids=lambda p: p.stem
)
def test_a_recipe_goes_through_its_phases(
    path: Path, images: Path, weights: Callable[[str], Path], tmp_path: Path
) -> None:
    recipe = yaml.safe_load(path.read_text())
    phases = recipe.get("phases", [{"kind": "freeze_bn"}])
    kinds = [phase["kind"] for phase in phases if phase["kind"] != "ptq"]
    settings = [f"data.root={images}", "data.batch_size=8", "runtime.threads=1"]
    settings.append("runtime.report_images=1")
    settings += ["quantization.calibration_images=8", *(f"phases.{kind}.steps=2" for kind in kinds)]
    if "image_size" not in recipe["data"]:
        settings.append("data.image_size=32")
    if "weights" in recipe["model"]:
        name = recipe["model"].get("name", "resnet18")
        settings += [f"model.name={name}", f"model.weights={weights(name)}"]
        settings.append("model.head=keep")  # The stand-ins are for larger images.
    overrides = [word for setting in settings for word in ("--set", setting)]
    qat_train(path, "--device", "cpu", "--output", tmp_path, *overrides)

    assert [row["phase"] for row in read_metrics(tmp_path, event="train")] == kinds
    assert read_metrics(tmp_path, model="int8")[-1]["step"] == 2 * len(kinds)
    assert (tmp_path / "report.html").exists()
