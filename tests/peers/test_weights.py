"""Starting from weights that PyTorch saved."""

from collections.abc import Callable
from pathlib import Path

import pytest
import torch
from peers import torchvision_model
from support import (
    CLASSES,
    Tensors,
    differing,
    make_recipe,
    read_tensors,
    refusal,
    train,
    write_image_folders,
    write_recipe,
    write_tensors,
)


def loaded(folder: Path, images: Path, path: Path, head: str = "auto") -> tuple[Tensors, str]:
    """The float model that a run starts from, and its log."""
    recipe = make_recipe(
        images, model={"weights": path, "head": head}, phases=[{"kind": "qat", "steps": 1}]
    )
    output = train(folder, recipe).output
    return read_tensors(output / "float.safetensors"), (output / "train.log").read_text()


@pytest.mark.parametrize(
    "dtype", [torch.float32, torch.float16, torch.bfloat16, torch.float64], ids=str
)
def test_every_float_type_loads_exactly(
    dtype: torch.dtype, images: Path, weights: Callable[[str], Path], tmp_path: Path
) -> None:
    floats = {
        n: t for n, t in read_tensors(weights("mobilenet_v2")).items() if t.is_floating_point()
    }
    given = {name: tensor.to(dtype) for name, tensor in floats.items()}
    ours, log = loaded(tmp_path, images, write_tensors(tmp_path / "weights", given), "keep")
    assert not differing({n: ours[n] for n in given}, {n: t.float() for n, t in given.items()})
    assert "new head" not in log


def test_another_class_count_gets_a_new_head_and_says_so(images: Path, tmp_path: Path) -> None:
    given = torchvision_model("mobilenet_v2", 1000).state_dict()
    torch.save({"model": given}, tmp_path / "weights")
    ours, log = loaded(tmp_path, images, tmp_path / "weights")
    assert f"new head for {len(CLASSES)} classes" in log
    assert differing(ours, given) == {"classifier.1.weight", "classifier.1.bias"}
    assert float(ours["classifier.1.weight"].std()) == pytest.approx(0.01, rel=0.05)


MISFITS = {
    "missing": ("features.3.conv.2.weight", None, "is missing"),
    "unknown": ("features.19.weight", torch.zeros(1), "is not part of the model"),
    "shape": (
        "features.0.0.weight",
        torch.zeros(32, 3, 5, 5),
        "[32, 3, 5, 5] where the model has [32, 3, 3, 3]",
    ),
    "head_width": ("classifier.1.weight", torch.zeros(10, 512), "[10, 512]"),
    "nan": ("features.0.1.bias", torch.full([32], torch.nan), "NaN"),
    "integers": ("features.0.1.bias", torch.zeros(32, dtype=torch.int8), "integers"),
    "variance": ("features.0.1.running_var", -torch.ones(32), "negative"),
}


def refusal_of(weights: Path, images: Path) -> str:
    output = weights.parent / "run"
    recipe = write_recipe(
        weights.parent / "recipe.yaml", make_recipe(images, model={"weights": weights})
    )
    message = refusal(recipe, "--output", output)
    assert f"{recipe}:3: model.weights: {weights}" in message
    assert not output.exists()
    return message


@pytest.mark.parametrize("case", MISFITS)
def test_weights_that_do_not_fit_are_named(
    case: str, images: Path, weights: Callable[[str], Path], tmp_path: Path
) -> None:
    name, tensor, problem = MISFITS[case]
    given = read_tensors(weights("mobilenet_v2"))
    if tensor is None:
        del given[name]
    else:
        given[name] = tensor
    message = refusal_of(write_tensors(tmp_path / "weights.safetensors", given), images)
    assert f"'{name}'" in message
    assert problem in message


def test_a_missing_or_foreign_file_is_explained(images: Path, tmp_path: Path) -> None:
    assert "No such file" in refusal_of(tmp_path / "weights.pth", images)
    (tmp_path / "weights.pth").write_text("Entry not found")
    assert "neither safetensors nor" in refusal_of(tmp_path / "weights.pth", images)


def test_phases_that_could_not_train_a_new_head_are_refused(
    weights: Callable[[str], Path], tmp_path: Path
) -> None:
    root = write_image_folders(tmp_path / "data", CLASSES[:3], train=3, val=1)
    recipe = make_recipe(root, model={"weights": weights("mobilenet_v2")})
    recipe |= {"phases": [{"kind": "freeze_bn", "epochs": 1}], "distillation": {"share": 1}}
    line = refusal(write_recipe(tmp_path / "recipe.yaml", recipe), "--output", tmp_path / "run")
    assert "3 classes" in line
    assert "begin with float" in line
    assert not (tmp_path / "run").exists()
