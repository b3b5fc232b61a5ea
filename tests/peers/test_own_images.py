"""A recipe of weights, images and output: the split, the default training and the verdict."""

import collections
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from outcomes import CHECKPOINT, differences
from peers import pillow_images, torchvision_model
from PIL import Image
from support import (
    CLASSES,
    FINISHED_SIZE,
    evaluate,
    make_recipe,
    qat_train,
    read_metrics,
    read_tensors,
    refusal,
    train,
    write_recipe,
    write_split,
)
from torch.nn import functional

NEW = ("pear", "plum", "fig")
QUIET = {"threads": 1, "report_images": 0}


@pytest.fixture(scope="module")
def base(finished):
    """A file of ours, which names its architecture and preprocessing."""
    return finished("resnet18").output / "float.safetensors"


@pytest.fixture(scope="module")
def fruit(tmp_path_factory):
    return write_split(tmp_path_factory.mktemp("fruit"), NEW, 20)


def short(weights, root, **sections):
    return {"model": {"weights": weights}, "data": {"root": root}, "runtime": QUIET} | sections


def chosen(weights, root, folder):
    path = write_recipe(folder / "short.yaml", short(weights, root))
    return yaml.safe_load(qat_train(path, "--dry-run", "--device", "cpu").stdout)


def held_out(output):
    return [Path(line) for line in (output / "held_out.txt").read_text().splitlines()]


def one_step(root, **data):
    return make_recipe(root, data={"batch_size": 4} | data, phases=[{"kind": "float", "steps": 1}])


@pytest.fixture(scope="module")
def tuned(base, fruit, tmp_path_factory):
    return train(tmp_path_factory.mktemp("tuned"), short(base, fruit), "--set", "phases.0.epochs=2")


def test_three_lines_learn_new_classes_and_end_with_a_verdict(tuned, fruit):
    recipe = yaml.safe_load((tuned.output / "recipe.yaml").read_text())
    assert [phase["kind"] for phase in recipe["phases"]] == ["float", "freeze_bn"]
    assert (recipe["data"]["image_size"], recipe["data"]["crop_mode"]) == (FINISHED_SIZE, "squash")
    assert "chosen, as recipe.yaml has it: fine-tune for 2 epochs" in tuned.stderr
    assert "will take about" in tuned.stderr
    assert "too small to judge, with under 10 images held out: 3 (fig, pear, plum)" in tuned.stderr
    assert collections.Counter(path.parent for path in held_out(tuned.output)) == {
        fruit / name: 2 for name in NEW
    }
    last = read_metrics(tuned.output, model="int8")[-1]
    assert (last["images"], last["top1"]) == (6, 100)
    verdict = tuned.stderr.rpartition("\n\n")[2].splitlines()
    assert verdict[0].startswith("Verdict: this model beats always naming the commonest class")
    assert verdict[-1].startswith("Next: ")


def test_the_written_recipe_gives_the_same_run(tuned, tmp_path):
    qat_train(tuned.output / "recipe.yaml", "--device", "cpu", "--output", tmp_path / "again")
    assert differences(tmp_path / "again", tuned.output) == []


def test_eval_and_report_find_the_held_out_images(tuned, tmp_path):
    score, _ = evaluate(tuned.output / "int8.onnx", tuned.output / "held_out.txt", tmp_path)
    assert (score["images"], score["top1"]) == (6, 100)
    copy = shutil.copytree(tuned.output, tmp_path / "copy")
    qat_train("report", copy, "--images", 1)
    assert "Of 6 validation images" in (copy / "report.html").read_text()


def test_other_ranks_and_seeds_hold_out_the_same_images(tuned, base, fruit, tmp_path):
    options = ("--nproc", 2, "--set", "phases.float.steps=1", "--set", "phases.1.steps=1")
    output = train(tmp_path, short(base, fruit, seed=5), *options).output
    assert held_out(output) == held_out(tuned.output)
    assert read_metrics(output, model="float")[0]["top1"] == 100


def test_a_resume_keeps_its_split_when_images_are_removed(fruit, tmp_path):
    root = shutil.copytree(fruit, tmp_path / "images")
    output = train(tmp_path, one_step(root, val_fraction=0.25)).output
    before = held_out(output)
    for path in [path for path in (root / "fig").iterdir() if path not in before][:3]:
        path.unlink()
    train(tmp_path, one_step(root, val_fraction=0.25), "--set", "phases.0.steps=2")
    assert held_out(output) == before
    assert len(before) == 15


def test_copies_stay_on_one_side_however_they_were_saved(tmp_path):
    root = write_split(tmp_path / "images", NEW, 12)
    for path in list(root.rglob("*.png")):
        image = Image.open(path).resize((300, 260), Image.Resampling.BICUBIC)
        image.save(path)
        shutil.copy(path, path.with_name(f"copy of {path.name}"))
        image.save(path.with_name(f"saved {path.stem}.jpg"), quality=70)
        image.resize((140, 121)).save(path.with_name(f"small {path.stem}.webp"))
    held = held_out(train(tmp_path, one_step(root, val_fraction=0.25)).output)
    pictures = collections.Counter((path.parent, path.stem[-3:]) for path in held)
    assert list(pictures.values()) == [4] * 9


def test_pictures_that_all_look_alike_are_still_split(tmp_path):
    for name in ("good", "scratched"):
        (tmp_path / "images" / name).mkdir(parents=True)
        for number in range(20):
            noise = np.random.default_rng([number, len(name)]).integers(126, 130, (64, 64, 3))
            Image.fromarray(noise.astype(np.uint8)).save(tmp_path / f"images/{name}/{number}.png")
    assert len(held_out(train(tmp_path, one_step(tmp_path / "images")).output)) == 4


def test_what_may_be_a_split_is_not_taken_for_a_class_or_passed_over(fruit, tmp_path):
    root = tmp_path / "set"
    shutil.copytree(fruit, root / "Train")
    shutil.copytree(fruit, root / "valid")
    path = write_recipe(tmp_path / "r.yaml", one_step(root) | {"output": tmp_path / "run"})
    assert "data.train names another" in refusal(path)
    (root / "Train").rename(root / "train")
    assert "60 training and 60 validation images" in qat_train(path, "--dry-run").stderr
    (root / "valid").rename(root / "val2017")
    assert "set data.val: val2017" in refusal(path)
    assert "set data.val: val2017" in refusal("check-data", root)
    qat_train(path, "--dry-run", "--set", "data.val_fraction=0.2")
    qat_train("check-data", root, "--val-fraction", 0.2)
    (root / "val2017").rename(root / "test")
    assert "54 training and 6 validation images" in qat_train(path, "--dry-run").stderr
    qat_train("check-data", root)
    inside = ("--set", f"data.root={root / 'train'}", "--output", root / "train/run")
    assert "where each folder is a class" in refusal(path, *inside)
    assert "where each folder is a class" in refusal(path, *inside, "--set", "data.train=.")
    (root / "test").rename(root / "bus")
    assert "set data.train: ." in refusal(path)
    assert "2 classes" in qat_train(path, "--dry-run", "--set", "data.train=.").stderr


def test_the_held_out_list_has_classes_that_are_not_folders(tmp_path):
    names = ['a, "b"', "=c", "d e"]
    root = write_split(tmp_path / "images", names, 4)
    for path in list(root.glob("d e/*")):
        (path.parent / "deeper").mkdir(exist_ok=True)
        path.rename(path.parent / "deeper" / path.name)
    model = train(tmp_path, one_step(root)).output / "float.safetensors"
    score, _ = evaluate(model, model.with_name("held_out.txt"), tmp_path)
    assert {each["name"]: each["images"] for each in score["classes"]} == dict.fromkeys(names, 1)
    assert "trained on most of these images" in qat_train("eval", model, "--data", root).stderr


def test_a_checkpoint_of_few_images_starts_another_run(tuned, tmp_path):
    root = write_split(tmp_path / "images", NEW, 5)
    run = train(tmp_path, short(tuned.output / CHECKPOINT, root))
    assert "12 training and 3 validation images, 1 steps of 8" in run.stderr


def write_marked(root, size, marks):
    """Grey noise, with a white box at a place that tells the class."""
    random = np.random.default_rng(0)
    for name, (left, right) in marks.items():
        (root / name).mkdir(parents=True)
        for number in range(24):
            small = random.integers(40, 100, (8, 8, 3)).astype(np.uint8)
            pixels = np.array(Image.fromarray(small).resize(size))
            pixels[:, round(left * size[0]) : round(right * size[0])] = 255
            Image.fromarray(pixels).save(root / name / f"{number}.png")
    return root


def test_classes_of_colours_get_mirrors_and_crops_and_no_change_of_colour(base, fruit, tmp_path):
    data = chosen(base, fruit, tmp_path)["data"]
    assert (data["flip_probability"], data["crop_scale"]) == (0.5, [0.8, 1])
    assert data["augment"] == {"policy": "none", "erase": 0, "mixup": 0, "cutmix": 0, "repeats": 1}


def test_mirror_images_are_not_mirrored(base, tmp_path):
    root = write_marked(tmp_path / "sides", (64, 64), {"left": (0.2, 0.4), "right": (0.6, 0.8)})
    assert chosen(base, root, tmp_path)["data"]["flip_probability"] == 0


@pytest.mark.parametrize("size", [(64, 64), (640, 40)])
def test_a_class_at_an_edge_is_not_cropped_away(size, base, tmp_path):
    root = write_marked(tmp_path / "edges", size, {"plain": (0, 0), "marked": (0.95, 1)})
    run = train(tmp_path, short(base, root), "--set", "phases.0.epochs=2")
    data = yaml.safe_load((run.output / "recipe.yaml").read_text())["data"]
    assert (data["crop_scale"], data["resize_size"]) == ([1, 1], data["image_size"])
    assert evaluate(run.output / "int8.onnx", root, tmp_path)[0]["top1"] == 100


def test_unequal_classes_get_weights(base, fruit, tmp_path):
    assert chosen(base, fruit, tmp_path)["training"]["class_weights"] == "none"
    root = shutil.copytree(fruit, tmp_path / "images")
    for path in sorted((root / "fig").iterdir())[5:]:
        path.unlink()
    assert chosen(base, root, tmp_path)["training"]["class_weights"] == "balanced"


@pytest.mark.parametrize("asked", ["balanced", [1, 2, 3, 4, 5, 6]])
def test_a_weighted_step_with_frozen_batch_norm_is_pytorchs(asked, weights, images, tmp_path):
    for index, path in enumerate(sorted(images.glob("train/*/*.png"))[5:]):
        copy = tmp_path / "images" / path.relative_to(images)
        copy.parent.mkdir(parents=True, exist_ok=True)
        Image.open(path).resize((FINISHED_SIZE,) * 2).save(copy.with_stem(str(index)))
    whole = {"crop_scale": [1, 1], "crop_ratio": [1, 1], "flip_probability": 0, "batch_size": 43}
    recipe = make_recipe(
        tmp_path / "images",
        model={"name": "resnet18", "weights": weights("resnet18")},
        data={"val": images / "val", "image_size": FINISHED_SIZE} | whole,
        training={"class_weights": asked, "freeze_bn": True, "hand_over_best": False},
        phases=[{"kind": "float", "steps": 1, "lr": 1e-3, "optimizer": {"weight_decay": 0}}],
        runtime={"precision": "fp32"},
    )
    output = train(tmp_path, recipe).output

    pixels, labels = pillow_images(tmp_path / "images/train", FINISHED_SIZE, FINISHED_SIZE)
    model = torchvision_model("resnet18").eval()
    model.load_state_dict(read_tensors(weights("resnet18")))
    by_class = 1 / labels.bincount() if asked == "balanced" else torch.tensor(asked).float()
    loss = functional.cross_entropy(model(pixels), labels, weight=by_class)
    loss.backward()
    assert read_metrics(output, event="train")[0]["loss"] == pytest.approx(loss.item(), rel=1e-4)
    ours = read_tensors(output / CHECKPOINT)
    for name in ("conv1.weight", "layer2.0.bn1.weight", "layer4.1.bn2.bias", "fc.weight"):
        wanted = model.get_parameter(name).grad
        assert (ours[f"optimizer.first_moment.{name}"] - wanted).norm() < 1e-2 * wanted.norm(), name
    assert torch.equal(ours["bn1.running_mean"], model.bn1.running_mean)


def test_a_list_of_weights_must_have_one_for_each_class(images, tmp_path):
    path = write_recipe(
        tmp_path / "r.yaml", make_recipe(images, training={"class_weights": [1, 2]})
    )
    assert f"2 weights, and there are {len(CLASSES)} classes" in refusal(path, "--dry-run")


def test_shuffled_labels_and_a_run_of_two_steps_are_called_useless(base, weights, tmp_path):
    root = write_split(tmp_path / "images", NEW, 40)
    two_steps = make_recipe(
        root,
        model={"name": "resnet18", "weights": weights("resnet18")},
        phases=[{"kind": "float", "steps": 2, "lr": 1e-6}],
    )
    printed = train(tmp_path / "brief", two_steps).stderr
    assert "Verdict: this model is useless" in printed
    assert "Next: Train for longer. Adding --set phases.float.steps=4 continues" in printed

    paths = sorted(root.rglob("*.png"))
    for number, index in enumerate(np.random.default_rng(0).permutation(len(paths))):
        paths[index].rename(root / NEW[number % 3] / f"shuffled{number}.png")
    printed = train(tmp_path / "shuffled", short(base, root), "--set", "phases.0.epochs=3").stderr
    assert "useless" in printed.partition("Verdict: ")[2].splitlines()[0]


def test_weights_that_name_no_architecture_ask_for_it(weights, fruit, tmp_path):
    path = write_recipe(tmp_path / "r.yaml", short(weights("resnet18"), fruit))
    assert "as in model.name: resnet18" in refusal(path, "--dry-run")
