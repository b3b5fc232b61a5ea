"""A pretrained head's outputs stay with their classes, or the run stops before it trains."""

import shutil

import pytest
import torch
from colour_model import CALIBRATE, colour_recipe, top1, write_colour_model
from support import CLASSES, read_metrics, read_tensors, train, write_image_folders

SHUFFLED = (0, 2, 3, 4, 5, 1)
TUNE = [{"kind": "float", "steps": 1, "lr": 0}]
TAUGHT = [{"kind": "freeze_bn", "steps": 1}]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_colour_model(tmp_path_factory.mktemp("model") / "colours.onnx")


@pytest.fixture(scope="module")
def named(model, images, tmp_path_factory):
    """A file of ours, which has the names of its classes."""
    run = train(tmp_path_factory.mktemp("named"), colour_recipe(model, images))
    assert top1(run.output, "float") == 100
    return run.output / "float.safetensors"


def renamed(images, root, old, new):
    shutil.copytree(images, root)
    for split in ("train", "val"):
        if new:
            (root / split / old).rename(root / split / new)
        else:
            shutil.rmtree(root / split / old)
    return root


def error_of(folder, recipe, *arguments):
    run = train(folder, recipe, *arguments, code=2)
    assert not list(run.output.rglob("*.safetensors"))
    return run.stderr.splitlines()[-1]


@pytest.mark.parametrize("phases", [CALIBRATE, TAUGHT])
def test_a_renamed_class_stops_the_run_until_the_classes_are_listed(
    phases, model, named, images, tmp_path
):
    root = renamed(images, tmp_path / "data", "bee", "zbee")
    recipe = colour_recipe(model, root, model={"weights": named}, phases=phases)
    message = error_of(tmp_path, recipe)
    assert "no output for zbee, and the data have no class bee" in message
    assert "data.classes" in message

    (root / "classes.txt").write_text("\n".join(CLASSES).replace("bee", "zbee"))
    assert top1(train(tmp_path, recipe, "--set", "data.classes=classes.txt").output) == 100


def test_a_float_phase_keeps_the_outputs_of_the_classes_that_it_knows(
    model, named, images, tmp_path
):
    root = renamed(images, tmp_path / "data", "bee", "zbee")
    run = train(tmp_path, colour_recipe(model, root, model={"weights": named}, phases=TUNE))
    assert "new outputs for zbee" in run.stderr
    before, after = (read_tensors(at)["fc.weight"] for at in (named, run.output / named.name))
    assert torch.equal(after[:5], before[[0, 2, 3, 4, 5]])
    assert not torch.equal(after[5], before[1])


def test_fewer_classes_keep_their_outputs(model, named, images, tmp_path):
    root = renamed(images, tmp_path / "data", "bee", None)
    assert top1(train(tmp_path, colour_recipe(model, root, model={"weights": named})).output) == 100


def test_numbered_classes_agree_between_a_list_and_folders(tmp_path):
    root = write_image_folders(tmp_path / "data", list(map(str, range(12))), train=2, val=3)
    for split in ("train", "val"):
        files = sorted((root / split).glob("*/*.png"))
        (root / f"{split}.list").write_text("".join(f"{f} {f.parent.name}\n" for f in files))
    model = write_colour_model(tmp_path / "twelve.onnx", range(12))
    lists = {"train": "train.list", "val": "val.list"}
    listed = train(tmp_path / "listed", colour_recipe(model, root, data=lists)).output
    assert top1(listed, "float") > 80

    weights = {"weights": listed / "float.safetensors"}
    folders = train(tmp_path / "folders", colour_recipe(model, root, model=weights))
    assert top1(folders.output, "float") == top1(listed, "float")
    assert "rearranged" in folders.stderr
    assert "near chance" in error_of(tmp_path / "nameless", colour_recipe(model, root))


def test_a_teachers_outputs_are_matched_by_name_too(model, named, images, tmp_path):
    (tmp_path / "classes.txt").write_text("\n".join(reversed(CLASSES)))
    source = {"onnx": model, "weights": named}
    recipe = colour_recipe(
        model,
        images,
        model=source,
        data={"classes": tmp_path / "classes.txt"},
        distillation={"share": 1, "teacher": source},
        phases=TAUGHT,
    )
    output = train(tmp_path, recipe).output
    assert top1(output) == 100
    assert read_metrics(output, event="train")[0]["loss"] < 0.01


@pytest.mark.parametrize(("phases", "ranks"), [(CALIBRATE, 1), (TUNE, 2)])
def test_a_nameless_head_near_chance_stops_the_run(phases, ranks, images, tmp_path):
    model = write_colour_model(tmp_path / "shuffled.onnx", SHUFFLED)
    recipe = colour_recipe(model, images, data={"eval_batch_size": 8}, phases=phases)
    message = error_of(tmp_path, recipe, "--nproc", ranks)
    assert f"{model}: its head scores 16.7% on 30 validation images" in message
    for key in ("data.classes", "data.mean", "model.head: new", "model.head: keep"):
        assert key in message
    assert read_metrics(tmp_path / "run") == []

    (tmp_path / "classes.txt").write_text("\n".join(CLASSES[index] for index in SHUFFLED))
    run = train(tmp_path, recipe, "--set", f"data.classes={tmp_path / 'classes.txt'}")
    assert read_metrics(run.output, model="float")[0]["top1"] == 100


def test_a_nameless_teacher_near_chance_stops_the_run(model, images, tmp_path):
    teacher = write_colour_model(tmp_path / "shuffled.onnx", SHUFFLED)
    distillation = {"share": 1, "teacher": {"onnx": teacher}}
    message = error_of(tmp_path, colour_recipe(model, images, distillation=distillation))
    assert f"{teacher}: its head scores 16.7%" in message
    assert "distillation.teacher.head: keep" in message


def test_the_head_key_settles_it(images, tmp_path):
    model = write_colour_model(tmp_path / "shuffled.onnx", SHUFFLED)
    kept = train(tmp_path / "kept", colour_recipe(model, images, model={"head": "keep"}))
    assert top1(kept.output) == pytest.approx(100 / 6)
    new = train(tmp_path / "new", colour_recipe(model, images, model={"head": "new"}, phases=TUNE))
    assert "with a new head for 6 classes" in new.stderr
    heads = [read_tensors(run.output / "float.safetensors")["fc.weight"] for run in (kept, new)]
    assert not torch.isin(heads[1], heads[0]).any()


@pytest.mark.parametrize(
    "sections", [{}, {"phases": TAUGHT, "distillation": {"share": 1}}], ids=["ptq", "self_taught"]
)
def test_a_new_head_that_nothing_would_train_is_refused(sections, images, tmp_path):
    model = write_colour_model(tmp_path / "nine.onnx", range(9))
    assert "begin with float" in error_of(tmp_path, colour_recipe(model, images, **sections))


def test_names_match_in_another_letter_case(model, named, images, tmp_path):
    root = renamed(images, tmp_path / "data", "eel", "Eel")
    assert top1(train(tmp_path, colour_recipe(model, root, model={"weights": named})).output) == 100


def test_an_onnx_file_of_ours_names_its_classes_and_preprocessing(images, tmp_path):
    model = write_colour_model(tmp_path / "m.onnx", mean=[0.1, 0.9, 0.2])
    recipe = colour_recipe(
        model, images, data={"mean": [0.1, 0.9, 0.2]}, quantization={"target": "tensorrt"}
    )
    plain = train(tmp_path / "first", recipe).output / "plain.onnx"
    assert top1(train(tmp_path / "same", colour_recipe(plain, images)).output) == 100
    root = renamed(images, tmp_path / "data", "eel", "zeel")
    assert "no output for zeel" in error_of(tmp_path, colour_recipe(plain, root))
