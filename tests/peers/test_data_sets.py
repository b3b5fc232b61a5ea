"""Data sets as they are shipped, and with the damage that they come with."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from jobs import Job, at_step, command
from mat_files import write_mat
from outcomes import brief, differences
from PIL import Image
from support import (
    CLASSES,
    evaluate,
    make_recipe,
    qat_train,
    read_metadata,
    read_metrics,
    read_tensors,
    refusal,
    train,
    write_recipe,
)

SYNSETS = [f"n0000000{label}" for label in range(len(CLASSES))]


def flatten(split: Path, flat: Path) -> list[int]:
    """Copies a split's images into one folder, in the same order, and returns their labels."""
    flat.mkdir(parents=True)
    paths = sorted(split.glob("*/*"))
    for number, path in enumerate(paths):
        shutil.copy(path, flat / f"val_{number:04}.JPEG")
    return [CLASSES.index(path.parent.name) for path in paths]


def check_data(*arguments: object, code: int = 0):
    return json.loads(qat_train("check-data", *arguments, "--json", code=code).stdout)


def test_the_development_kit_labels_a_flat_val(images, tmp_path):
    for name, synset in zip(CLASSES, SYNSETS, strict=True):
        shutil.copytree(images / "train" / name, tmp_path / "train" / synset)
    for number in range(6):
        (tmp_path / "val").mkdir(exist_ok=True)
        Image.new("RGB", (8, 8)).save(tmp_path / "val" / f"{number}.JPEG")
    kit = tmp_path / "ILSVRC2012_devkit_t12" / "data"
    kit.mkdir(parents=True)
    write_mat(
        kit / "meta.mat",
        synsets=[{"ILSVRC2012_ID": n, "WNID": name} for n, name in enumerate(SYNSETS[::-1], 1)],
    )
    (kit / "ILSVRC2012_validation_ground_truth.txt").write_text("1\n1\n1\n2\n2\n6\n")
    counts = check_data(tmp_path)["splits"]["val"]["images_per_class"]
    assert counts == {SYNSETS[5]: 3, SYNSETS[4]: 2, SYNSETS[0]: 1}


def test_a_list_and_a_flat_folder_train_like_class_folders(images, tmp_path):
    labels = flatten(images / "val", tmp_path / "flat")
    rows = [f"val_{number:04}.JPEG {label}\n" for number, label in enumerate(labels)]
    (tmp_path / "labels.txt").write_text("".join(reversed(rows)))
    rows = [f"{path},{path.parent.name}\n" for path in images.glob("train/*/*")]
    (tmp_path / "list.csv").write_text("image,class\n" + "".join(rows))
    data = {"root": None, "train": tmp_path / "list.csv", "val": tmp_path / "flat"}
    data["val_labels"] = tmp_path / "labels.txt"
    apart = train(tmp_path / "apart", brief(images, data=data)).output
    assert differences(apart, train(tmp_path / "usual", brief(images)).output) == [
        "images.training",
        "images.validation",
    ]

    model = apart / "float.safetensors"
    _, flat = evaluate(model, tmp_path / "flat", tmp_path, "--labels", tmp_path / "labels.txt")
    assert flat["labels"].tolist() == labels


@pytest.mark.parametrize(("head", "kept"), [("whole", [0, 1, 2, 3, 4, 5]), ("subset", [1, 4, 5])])
def test_a_class_list_maps_a_subset_onto_a_pretrained_head(head, kept, images, weights, tmp_path):
    # The order of the list, and not of the names, is that of the outputs.
    names = CLASSES[::-1]
    (tmp_path / "classes.txt").write_text("\n".join(names))
    for label in (1, 4, 5):
        shutil.copytree(images / "train" / names[label], tmp_path / "train" / names[label])
    recipe = make_recipe(
        tmp_path,
        model={"weights": weights("mobilenet_v2"), "head": "keep"},
        data={"val": images / "val", "classes": "classes.txt", "head": head},
        phases=[{"kind": "float", "steps": 1, "lr": 0}],
    )
    model = train(tmp_path, recipe).output / "float.safetensors"
    card = json.loads(read_metadata(model)["qat_train.model"])
    assert card["class_names"] == [names[label] for label in kept]
    given, saved = read_tensors(weights("mobilenet_v2")), read_tensors(model)
    for name in ("classifier.1.weight", "classifier.1.bias"):
        assert torch.equal(saved[name], given[name][kept])
    assert read_metrics(model.parent, event="eval")[0]["images"] == 5 * len(kept)
    assert evaluate(model, images, tmp_path)[0]["images"] == 5 * len(kept)

    (tmp_path / "classes.txt").write_text("\n".join(["owl", *names]))
    assert "the class list" in train(tmp_path, recipe, code=2).stderr


@pytest.fixture(scope="module")
def damaged(images, tmp_path_factory):
    """A data set with all of train/bee and the first five validation images bad."""
    root = Path(shutil.copytree(images, tmp_path_factory.mktemp("damaged") / "images"))
    bad = sorted([*root.glob("train/bee/*"), *root.glob("val/ant/*")])
    for number, path in enumerate(bad):
        Image.open(path).save(path, ("JPEG", "PNG", "WEBP", "BMP")[number % 4])
        path.write_bytes(path.read_bytes()[:-40])
    bad[0].unlink()
    bad[0].symlink_to("nowhere")
    return root, bad


def test_skipping_keeps_ranks_in_step_and_a_resume_exact(damaged, tmp_path):
    root, bad = damaged
    data = {"global_batch_size": 12, "eval_batch_size": 4, "epoch_fraction": 0.75}
    recipe = make_recipe(root, data=data, phases=[{"kind": "float", "epochs": 2}])
    assert "data.bad_images: skip" in train(tmp_path / "stop", recipe, code=2).stderr

    recipe["data"]["bad_images"] = "skip"
    run = train(tmp_path / "whole", recipe, "--nproc", 2)
    assert "3 steps of 12 an epoch" in run.stderr
    scores = read_metrics(run.output, event="eval")
    assert [(row["step"], row["images"]) for row in scores] == [(3, 25), (6, 25)]
    assert run.stderr.count("bad validation images skipped: 5\n") == 2
    assert run.stderr.count("bad training images skipped: ") == 2
    assert f"skipped {root / 'train' / 'bee'}" in run.stderr
    assert all(run.stderr.count(str(path)) == 1 for path in bad[-5:])

    recipe["runtime"]["checkpoint_every_s"] = 0
    with Job(command(tmp_path, recipe, "--nproc", 2), hold_at=at_step(2)) as job:
        job.wait_for(at_step(2))
        job.kill()
    resumed = train(tmp_path, recipe, "--nproc", 2, "--set", "data.cache_mb=10")
    assert "resuming after step" in resumed.stderr
    assert differences(resumed.output, run.output) == []

    model = run.output / "float.safetensors"
    assert str(bad[-5]) in refusal("eval", model, "--data", root)
    assert evaluate(model, root, tmp_path, "--skip-bad-images")[0]["images"] == 25


def test_check_data_passes_a_sound_data_set_or_split(images):
    report = check_data(images)
    assert (report["ok"], report["bad_files"], report["problems"]) == (True, [], [])
    assert report["splits"]["train"]["images_per_class"] == dict.fromkeys(CLASSES, 8)
    assert check_data(images / "val")["splits"] == {"val": report["splits"]["val"]}
    assert "no such folder" in refusal("check-data", images / "absent", "--json")


def test_check_data_lists_every_fault_at_once(damaged, tmp_path):
    root = Path(shutil.copytree(damaged[0], tmp_path / "images", symlinks=True))
    bad = [str(root / path.relative_to(damaged[0])) for path in damaged[1]]
    (root / "val" / "cat").rename(root / "val" / 'kit"ten')
    (root / "train" / "gnu").mkdir()
    for path in sorted(root.glob("train/fox/*"))[2:]:
        path.unlink()
    report = check_data(root, code=2)
    assert [file["path"] for file in report["bad_files"]] == bad
    assert "truncated" in report["bad_files"][1]["reason"]
    training, validation = report["splits"].values()
    assert (training["images"], training["classes"], training["imbalance"]) == (42, 6, 4)
    assert validation["unknown_classes"] == ['kit"ten']
    assert validation["missing_classes"] == ["cat", "gnu"]
    assert len(report["problems"]) == 2
    text = qat_train("check-data", root, code=2)
    assert all(line in text.stdout for line in bad + report["problems"])
    assert text.stderr == ""


def test_pictures_that_cannot_be_used_stop_a_run_or_are_counted(run, images, tmp_path):
    root = Path(shutil.copytree(images, tmp_path / "images"))
    strays = [root / "train" / "cat" / "IMG_1.CR2", root / "val" / "loose.png"]
    strays[0].write_bytes(b"II*\0" + bytes(12))
    Image.new("RGB", (8, 8)).save(strays[1])
    assert [Path(file["path"]) for file in check_data(root, code=2)["bad_files"]] == strays
    recipe = make_recipe(root, phases=[{"kind": "float", "steps": 1}])
    assert "IMG_1.CR2: this kind of file is not read" in train(tmp_path, recipe, code=2).stderr
    log = train(tmp_path, recipe, "--set", "data.bad_images=skip").stderr
    assert all(f"pictures left out: 1. The first is {path}" in log for path in strays)

    arguments = ("eval", run.output / "float.safetensors", "--data", root)
    assert "loose.png: it lies beside the class folders" in refusal(*arguments)
    assert "pictures left out: 1" in qat_train(*arguments, "--skip-bad-images").stderr


def test_check_data_finds_copies_in_both_splits(images, tmp_path):
    root = Path(shutil.copytree(images, tmp_path / "images"))
    assert check_data(root)["copies"] == []
    originals = sorted(root.glob("train/cat/*"))[:2]
    copies = [root / "val" / "cat" / "renamed.png", root / "val" / "dog" / "converted.bmp"]
    shutil.copy(originals[0], copies[0])
    Image.open(originals[1]).save(copies[1])
    pairs = [(Path(copy["train"]), Path(copy["val"])) for copy in check_data(root)["copies"]]
    assert pairs == list(zip(originals, copies, strict=True))
    assert f"{copies[1]} is a copy of {originals[1]}" in qat_train("check-data", root).stdout


def test_check_data_prints_no_terminal_escapes(tmp_path):
    folder = tmp_path / "\x1b[2J\x9b31m"
    folder.mkdir()
    (folder / "\x1b]0;title\x07.png").write_text("no image")
    for options in ((), ("--json",)):
        printed = qat_train("check-data", tmp_path, *options, code=2).stdout
        assert "title" in printed
        assert printed.replace("\n", "").isprintable()


def test_one_folder_for_both_splits_is_announced(images, tmp_path):
    recipe = write_recipe(tmp_path / "same.yaml", make_recipe(images, data={"train": "val"}))
    assert "30 of the 30 validation images are training" in qat_train(recipe, "--dry-run").stderr
