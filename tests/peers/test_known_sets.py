"""Data sets whose labels lie in a file, laid out as their makers ship them."""

import json

import numpy as np
import pytest
from mat_files import write_mat
from PIL import Image
from support import evaluate, make_recipe, qat_train, refusal, train, write_recipe

# Each image's number, its class from 0, and whether it is for training.
IMAGES = [(1, 0, True), (2, 1, True), (3, 1, True), (4, 0, False), (5, 1, False), (6, 0, False)]
NAMES = ["Ant_x", "bee"]
TRAIN = [(number, label) for number, label, trains in IMAGES if trains]
VAL = [(number, label) for number, label, trains in IMAGES if not trains]


class Maker:
    """Patterns may have {n}, {name}, and the class as {c} from 0 or as {k} from 1."""

    def __init__(self, root):
        self.root = root

    def fill(self, pattern, rows):
        return [
            pattern.format(n=n, c=c, k=c + 1, name=NAMES[c], hot=("1, 0", "0, 1")[c])
            for n, c in rows
        ]

    def images(self, pattern, rows=TRAIN + VAL):
        for (number, _), name in zip(rows, self.fill(pattern, rows), strict=True):
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            noise = np.random.default_rng(number).integers(0, 256, (8, 8, 3), np.uint8)
            Image.fromarray(noise).save(self.root / name)

    def text(self, name, pattern, rows=TRAIN + VAL, header=()):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text("\n".join([*header, *self.fill(pattern, rows)]) + "\n")

    def lists(self, train_name, val_name, pattern, header=()):
        self.text(train_name, pattern, TRAIN, header)
        self.text(val_name, pattern, VAL, header)


def tiny_imagenet(make):
    make.images("train/{name}/images/{n}.JPEG", TRAIN)
    make.images("val/images/val_{n}.JPEG", VAL)
    make.text("val/val_annotations.txt", "val_{n}.JPEG\t{name}\t0\t3\t4\t6", VAL)


def roboflow(make):
    for split, rows in (("train", TRAIN), ("valid", VAL), ("test", VAL[:1])):
        make.images(split + "/{n}_jpg.rf.0a1b.jpg", rows)
        make.text(
            f"{split}/_classes.csv", "{n}_jpg.rf.0a1b.jpg, {hot}", rows, ["filename, Ant_x, bee"]
        )


def hugging_face(make):
    for split, rows in (("train", TRAIN), ("validation", VAL)):
        make.images(split + "/{n}.png", rows)
        make.text(f"{split}/metadata.csv", "{n}.png,{name}", rows, ["file_name,label"])


def birds(make):
    make.images("images/{name}/{n}.jpg")
    make.text("images.txt", "{n} {name}/{n}.jpg")
    (make.root / "train_test_split.txt").write_text("".join(f"{n} {t:d}\n" for n, _, t in IMAGES))


def flowers(make):
    make.images("jpg/image_{n:05}.jpg")
    write_mat(make.root / "imagelabels.mat", labels=[label + 1 for _, label, _ in IMAGES] + [1])
    write_mat(make.root / "setid.mat", trnid=[1, 2, 3], valid=[4, 5, 6], tstid=[7])
    return ["0", "1"]


def pets(make):
    make.images("images/{name}_{n}.jpg", [*TRAIN, *VAL, (7, 0)])
    make.lists("annotations/trainval.txt", "annotations/test.txt", "{name}_{n} {k} 1 1")
    make.text("annotations/list.txt", "{name}_{n} {k} 1 1", header=["#Image CLASS-ID"])


def food(make):
    make.images("images/{name}/{n}.jpg")
    make.lists("meta/train.txt", "meta/test.txt", "{name}/{n}")


def textures(make):
    make.images("images/{name}/{n}.jpg")
    make.lists("labels/train1.txt", "labels/val1.txt", "{name}/{n}.jpg")


def indoor(make):
    make.images("Images/{name}/{n}.jpg")
    make.lists("TrainImages.txt", "TestImages.txt", "{name}/{n}.jpg")


def aircraft(make):
    make.images("data/images/{n:07}.jpg")
    make.lists("data/images_variant_train.txt", "data/images_variant_val.txt", "{n:07} Cessna {k}")
    make.text("data/variants.txt", "Cessna {k}", TRAIN[:2])
    return ["Cessna 1", "Cessna 2"]


def dogs(make):
    make.images("Images/{name}/{n}.jpg")
    write_mat(make.root / "train_list.mat", file_list=make.fill("{name}/{n}.jpg", TRAIN))
    write_mat(make.root / "test_list.mat", file_list=make.fill("{name}/{n}.jpg", VAL))


def cars(make):
    write_mat(make.root / "devkit/cars_meta.mat", class_names=NAMES)
    files = "devkit/cars_train_annos.mat", "cars_test_annos_withlabels.mat"
    for folder, file, rows in zip(("cars_train", "cars_test"), files, (TRAIN, VAL), strict=True):
        make.images(folder + "/{n}.jpg", rows)
        write_mat(
            make.root / file, annotations=[{"class": c + 1, "fname": f"{n}.jpg"} for n, c in rows]
        )


def traffic_signs(make):
    make.images("Final_Training/Images/{c:05}/{n}.ppm", TRAIN)
    make.images("Final_Test/Images/{n}.ppm", VAL)
    header = ["Filename;Width;Height;Roi.X1;Roi.Y1;Roi.X2;Roi.Y2;ClassId"]
    make.text("GT-final_test.csv", "{n}.ppm;8;8;1;1;7;7;{c}", VAL, header)
    return ["00000", "00001"]


def counts_in(root, *options):
    report = json.loads(qat_train("check-data", root, "--json", *options).stdout)
    return {name: split["images_per_class"] for name, split in report["splits"].items()}


def expected(names=NAMES):
    return {
        "train": dict(zip(names, (1, 2), strict=True)),
        "val": dict(zip(names, (2, 1), strict=True)),
    }


SETS = [
    tiny_imagenet,
    roboflow,
    hugging_face,
    birds,
    flowers,
    pets,
    food,
    textures,
    indoor,
    aircraft,
    dogs,
    cars,
    traffic_signs,
]


@pytest.mark.parametrize("lay_out", SETS)
def test_its_root_is_enough(lay_out, tmp_path):
    names = lay_out(Maker(tmp_path)) or NAMES
    assert counts_in(tmp_path) == expected(names)


@pytest.mark.parametrize("lay_out", [tiny_imagenet, birds, traffic_signs])
def test_a_run_and_eval_take_the_same_root(lay_out, tmp_path):
    lay_out(Maker(root := tmp_path / "set"))
    run = train(
        tmp_path, make_recipe(root, data={"batch_size": 3}, phases=[{"kind": "float", "steps": 1}])
    )
    assert "3 training and 3 validation" in run.stderr
    assert sorted(evaluate(run.output / "float.safetensors", root, tmp_path)[1]["labels"]) == [
        0,
        0,
        1,
    ]


@pytest.mark.parametrize(
    ("folder", "file", "options"),
    [
        ("train", "labels.csv", ()),
        ("train", "trainLabels.csv", ()),
        ("train_images", "train.csv", ("--train", "train_images")),
        ("train_images", "train.csv", ("--train", "train.csv")),
        ("images", "birds.csv", ()),
        (".", "birds.csv", ()),
        ("photos", "birds.csv", ("--train", "birds.csv")),
    ],
)
def test_kaggles_ids_find_their_images(folder, file, options, tmp_path):
    make = Maker(tmp_path)
    make.images(folder + "/a{n}.jpg")
    make.text(file, "a{n},{name}", header=["id,breed"])
    assert counts_in(tmp_path, *options) == {"train": dict.fromkeys(NAMES, 3)}


def test_two_label_files_may_share_one_folder(tmp_path):
    make = Maker(tmp_path)
    make.images("all/{n}.jpg")
    make.lists("a.csv", "b.csv", "{n}.jpg,{name}")
    options = ("--train=all", "--val=all", "--train-labels=a.csv", "--val-labels=b.csv")
    assert counts_in(tmp_path, *options) == expected()
    (tmp_path / "all/5.jpg").unlink()
    assert (
        "b.csv:2: there is no image '5.jpg'"
        in qat_train("check-data", tmp_path, *options, code=2).stdout
    )


def test_paths_may_only_look_absolute_but_not_fit_two_folders(tmp_path):
    make = Maker(tmp_path)
    make.images("data_256/{name}/{n}.jpg")
    make.lists("a.txt", "b.txt", "/{name}/{n}.jpg {c}")
    assert counts_in(tmp_path, "--train=a.txt", "--val=b.txt") == expected(["0", "1"])
    make.images("masks/{name}/{n}.jpg")
    assert "is in several folders" in refusal("check-data", tmp_path, "--train=a.txt")


CLASS_LISTS = [
    '["bee", "Ant_x"]',
    '{"1": "Ant_x", "0": "bee"}',
    '{"0": ["bee", "honey bee"], "1": ["Ant_x", "emmet"]}',
    '{"0": ["n02206856", "bee"], "1": ["n02219486", "Ant_x"]}',
    '{"Ant_x": 1, "bee": 0}',
    '{"model_type": "resnet", "id2label": {"0": "bee", "1": "Ant_x"}}',
    '{"categories": [{"id": 2, "name": "Ant_x"}, {"id": 1, "name": "bee"}]}',
    '[{"class_id": 1, "name": "Ant_x"}, {"class_id": "0", "name": "bee"}]',
    '{"label2id": {"Ant_x": "1", "bee": "0"}}',
    "My classes\nbee\nAnt_x\n",
    "name,index\nbee,0\nAnt_x,1\n",
    '[[1, "Ant_x"], [0, "bee"]]',
    "bee,0\nAnt_x,1\n",
    "0 bee\n1 Ant_x\n",
    "1,bee\r\n2,Ant_x\r\n",
    "{0: 'bee',\n 1: 'Ant_x'}",
    "bee, Ant_x",
]


@pytest.mark.parametrize("text", CLASS_LISTS)
def test_a_class_list_gives_the_order_in_any_usual_form(text, tmp_path):
    tiny_imagenet(Maker(tmp_path))
    (tmp_path / "classes").write_text(text, encoding="utf-16")
    Maker(tmp_path).text("val/val_annotations.txt", "val_{n}.JPEG {c}", VAL)
    assert counts_in(tmp_path, "--classes=classes")["val"] == {"bee": 2, "Ant_x": 1}


def test_classes_that_count_from_1_are_not_taken_for_those_after_them(tmp_path):
    make = Maker(tmp_path)
    make.images("{n}.jpg")
    make.lists("a.txt", "b.txt", "{n}.jpg {k}")
    (tmp_path / "c.json").write_text('{"1": "ant", "2": "bee", "3": "cat"}')
    options = ("--train=a.txt", "--val=b.txt", "--classes=c.json")
    assert counts_in(tmp_path, *options) == expected(["1", "2"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"0": "bee", "2": "Ant_x"}', "no class has the number 1"),
        ('{"bee": 0, "Ant_x": 0}', "two classes have the number 0"),
        ('{"bee": "b", "Ant_x": "a"}', "is no class with a number"),
        ('["bee", "Ant_x"', "not valid JSON"),
        ("[" * 100_000, "nested more than 8 deep"),
        ("a" * 5_000_000, "a line is past the limit"),
    ],
    ids=range(6),
)
def test_an_unfit_class_list_is_refused_by_its_cause(text, cause, tmp_path):
    tiny_imagenet(Maker(tmp_path))
    (tmp_path / "c.json").write_text(text)
    assert cause in refusal("check-data", tmp_path, "--classes=c.json")


@pytest.mark.parametrize(("option", "size"), [("--classes", 2**25), ("--train", 2**31)])
def test_a_list_past_its_limit_is_not_read(option, size, tmp_path):
    with (tmp_path / "list").open("wb") as file:
        file.truncate(size + 1)
    assert f"past the limit of {size} bytes" in refusal("check-data", tmp_path, option, "list")


def test_a_list_without_any_class_is_reported(tmp_path):
    make = Maker(tmp_path)
    make.images("{n}.jpg")
    make.text("a.csv", "{n}.jpg,", header=["file,label"])
    assert "has no class" in qat_train("check-data", tmp_path, "--train=a.csv", code=2).stdout


def one_class(make):
    make.images("photos/{n}.jpg")
    return "all its images are of one class"


def nothing_to_hold_out(make):
    make.images("{name}/{n}.jpg", TRAIN[:2])
    return "none can be held out"


def splits_by_other_names(make):
    make.images("Train/{name}/{n}.jpg", TRAIN)
    make.images("Test/{name}/{n}.jpg", VAL)
    return "data.train names another"


def ansi_text(make):
    make.images("train/{n}.jpg", TRAIN)
    (make.root / "train.csv").write_text("1.jpg;thé\n2.jpg;café\n3.jpg;café", encoding="cp1252")
    return "Save this file as UTF-8"


def class_without_training_images(make):
    make.images("train/{name}/{n}.jpg", TRAIN)
    make.images("val/gnu/{n}.jpg", VAL)
    return "List all classes in data.classes"


@pytest.mark.parametrize(
    "lay_out",
    [
        one_class,
        nothing_to_hold_out,
        splits_by_other_names,
        ansi_text,
        class_without_training_images,
    ],
)
def test_check_data_refuses_what_a_run_does_and_neither_advises_deleting(lay_out, tmp_path):
    cause = lay_out(Maker(tmp_path / "set"))
    stopped = refusal(write_recipe(tmp_path / "r.yaml", make_recipe(tmp_path / "set")), "--dry-run")
    checked = qat_train("check-data", tmp_path / "set", code=2)
    for message in (stopped, checked.stdout + checked.stderr):
        assert cause in message
        assert not any(word in message.lower() for word in ("rename", "remove", "delete"))
