"""Label lists, as Python's csv module writes them."""

import csv
import json
import random
from collections import Counter

import pytest
from outcomes import brief, differences
from PIL import Image
from support import CLASSES, evaluate, make_recipe, qat_train, refusal, train, write_recipe


@pytest.mark.parametrize("seed", range(24))
def test_any_dialect_and_order_of_columns_gives_the_same_classes(seed, tmp_path):
    draw = random.Random(seed)

    def text(letters):
        return "x" + "".join(draw.choices(letters, k=5)) + "é"

    awkward = "ab ,;|\t\"'#猫"
    classes = [text(awkward) for _ in range(3)]
    rows = [
        {"path": text(awkward) + f"{number}.png", "label": draw.choice(classes)}
        | {"notes": text(awkward + "\n"), "width": number}
        for number in range(8)
    ]
    for row in rows:
        Image.new("L", (2, 2)).save(tmp_path / row["path"])
    encoding = draw.choice(["utf-8", "utf-8-sig", "utf-16"])
    with (tmp_path / "list.csv").open("w", newline="", encoding=encoding) as file:
        writer = csv.DictWriter(
            file,
            draw.sample(list(rows[0]), 4),
            delimiter=draw.choice(",;\t|"),
            quoting=draw.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
            lineterminator=draw.choice(["\n", "\r\n"]),
        )
        writer.writeheader()
        writer.writerows(rows)
    report = json.loads(qat_train("check-data", tmp_path / "list.csv", "--json").stdout)
    assert report["splits"]["train"]["images_per_class"] == Counter(row["label"] for row in rows)


def test_one_list_with_both_splits_trains_like_class_folders(images, tmp_path):
    paths = sorted(images.glob("*/*/*"))
    with (tmp_path / "all.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["camera", "part", "kind", "image"])
        writer.writerows([7, path.parents[1].name, path.parent.name, path] for path in paths)
    data = {"root": tmp_path, "train": "all.csv", "val": "all.csv"}
    assert "data.label_column" in train(tmp_path / "one", brief(images, data=data), code=2).stderr
    one = train(tmp_path / "one", brief(images, data=data | {"label_column": "kind"})).output
    usual = train(tmp_path / "usual", brief(images)).output
    # The checkpoint's stamps hold the images' names, which this list spells in full.
    assert differences(one, usual) == ["images.training", "images.validation"]
    model = one / "float.safetensors"
    score, _ = evaluate(model, tmp_path / "all.csv", tmp_path, "--label-column", "kind")
    assert score["images"] == 5 * len(CLASSES)


def test_one_list_without_a_split_column_is_refused(images, tmp_path):
    (tmp_path / "all.txt").write_text("".join(f"{path}\n" for path in images.glob("*/*/*")))
    data = {"train": "all.txt", "val": "all.txt"}
    recipe = write_recipe(tmp_path / "recipe.yaml", make_recipe(tmp_path, data=data))
    assert "78 of the 78 validation images are training images" in refusal(recipe, "--dry-run")
    allowed = qat_train(recipe, "--dry-run", "--set", "data.allow_overlap=true")
    assert "warning: 78 of the 78" in allowed.stderr
    check = ("check-data", tmp_path, "--train", "all.txt", "--val", "all.txt")
    assert "problem: 78 of the 78" in qat_train(*check, code=2).stdout
    qat_train(*check, "--allow-overlap")
