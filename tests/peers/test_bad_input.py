"""Mistakes in a command, a recipe or a data set end with exit code 2 and one useful line."""

import shutil
from pathlib import Path

import pytest
from support import Run, make_recipe, qat_train, refusal, write_recipe

RECIPE = """\
model:
  name: mobilenet_v2
data:
  root: ROOT
  image_size: 32
  batch_size: 8
phases:
  - {kind: qat, steps: 1}
  - {kind: freeze_bn, steps: 1}
"""


def refusal_of(folder: Path, text: str, root: Path, *arguments: str) -> str:
    (folder / "recipe.yaml").write_text(text.replace("ROOT", str(root)))
    message = refusal("recipe.yaml", "--output", "run", *arguments, cwd=folder)
    assert not (folder / "run").exists()
    return message


@pytest.mark.parametrize(
    ("right", "wrong", "line", "words"),
    [
        ("batch_size", "batch_sise", 6, ["batch_sise", "batch_size"]),
        ("32", "large", 5, ["data.image_size", "'large'", "8192"]),
        ("mobilenet_v2", "vgg16", 2, ["'vgg16'", "resnet18"]),
        ("freeze_bn", "float", 9, ["'float'", "float, ptq, qat, freeze_bn, freeze_ranges"]),
        ("batch_size: 8", "batch_size: 49", 6, ["49", "48"]),
        ("ROOT", "nowhere", 4, ["nowhere/train", "no such folder"]),
    ],
)
def test_a_wrong_recipe_names_file_line_value_and_remedy(
    right: str, wrong: str, line: int, words: list[str], images: Path, tmp_path: Path
) -> None:
    message = refusal_of(tmp_path, RECIPE.replace(right, wrong), images)
    for word in (f"recipe.yaml:{line}:", *words):
        assert word in message


def test_a_wrong_override_is_blamed_and_not_the_file(images: Path, tmp_path: Path) -> None:
    message = refusal_of(tmp_path, RECIPE, images, "--set", "data.batch_size=0")
    assert message.startswith("error: --set data.batch_size=0:")


@pytest.mark.parametrize("folder", ["train", "val", "train/cat"])
def test_an_empty_folder_is_named(folder: str, images: Path, tmp_path: Path) -> None:
    root = Path(shutil.copytree(images, tmp_path / "data"))
    shutil.rmtree(root / folder)
    (root / folder).mkdir()
    message = refusal_of(tmp_path, RECIPE, root)
    assert f"recipe.yaml:4: data.root: {root / folder}:" in message
    assert "no images" in message


def test_an_unknown_validation_class_is_named(run: Run, images: Path, tmp_path: Path) -> None:
    root = Path(shutil.copytree(images, tmp_path / "data"))
    (root / "val" / "cat").rename(root / "val" / "kitten")
    assert "'kitten'" in refusal_of(tmp_path, RECIPE, root)
    assert "'kitten'" in refusal("eval", run.output / "int8.onnx", "--data", root, "--json")


def test_a_file_that_is_no_image_is_named(images: Path, tmp_path: Path) -> None:
    root = Path(shutil.copytree(images, tmp_path / "data"))
    (root / "val" / "dog" / "notes.jpg").write_text("not an image")
    recipe = write_recipe(tmp_path / "recipe.yaml", make_recipe(root))
    lines = qat_train(recipe, "--output", tmp_path / "run", code=2).stderr.splitlines()
    assert [line for line in lines if line.startswith("error:")] == lines[-1:]
    assert str(root / "val" / "dog" / "notes.jpg") in lines[-1]


@pytest.mark.parametrize(
    ("arguments", "word"),
    [
        ([], "--help"),
        (["absent.yaml"], "absent.yaml"),
        (["absent.yaml", "--epochs", "3"], "--epochs"),
        (["absent.yaml", "--device", "tpu"], "tpu"),
        (["eval", "int8.onnx"], "--data"),
        (["eval", "absent.onnx", "--data", "."], "absent.onnx"),
        (["--dry-run", "doctor"], "--dry-run"),
    ],
)
def test_wrong_usage_names_the_argument(arguments: list[str], word: str, tmp_path: Path) -> None:
    assert word in refusal(*arguments, cwd=tmp_path)


def test_logits_never_overwrite_the_model(run: Run, images: Path, tmp_path: Path) -> None:
    model = Path(shutil.copy(run.output / "int8.safetensors", tmp_path))
    assert "overwrite" in refusal("eval", model, "--data", images, "--logits", model)
    assert model.read_bytes() == (run.output / "int8.safetensors").read_bytes()
