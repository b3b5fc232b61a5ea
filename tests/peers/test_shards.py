"""WebDataset shards, as Python's tarfile and GNU tar write them, against class folders."""

import gzip
import io
import json
import shutil
import subprocess
import tarfile

import pytest
import torch
from jobs import Job, at_step, command
from outcomes import differences, four_phases, resumed_step, unbroken
from support import CLASSES, evaluate, make_recipe, qat_train, refusal, write_recipe


def write_shard(path, members, tar_format=tarfile.PAX_FORMAT):
    with tarfile.open(path, "w", format=tar_format) as shard:
        for name, content in members:
            member = tarfile.TarInfo(name)
            member.size, member.mtime = len(content), 1.5
            shard.addfile(member, io.BytesIO(content))
    return path


def members_of(paths, prefix=""):
    for path in paths:
        key = f"{prefix}{path.parent.name}_{path.stem}"
        yield f"{key}.cls", str(CLASSES.index(path.parent.name)).encode()
        yield f"{key}.png", path.read_bytes()
        yield f"{key}.json", b"{}"


def write_shards(folder, images, split, count=3):
    paths = sorted((images / split).glob("*/*"))
    for index in range(count):
        own = paths[len(paths) * index // count : len(paths) * (index + 1) // count]
        write_shard(folder / f"{split}-{index + 8:03}.tar", members_of(own))
    return f"{split}-{{008..{count + 7:03}}}.tar"


def dry_run(folder, pattern, images):
    recipe = make_recipe(folder, data={"train": pattern, "val": images / "val"})
    recipe["data"]["classes"] = images / "train"
    return write_recipe(folder / "recipe.yaml", recipe), "--dry-run"


def check_data(*arguments, code=0):
    return json.loads(qat_train("check-data", *arguments, "--json", code=code).stdout)


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_broken_run_on_shards_is_the_unbroken_one_on_folders(
    ranks, images, tmp_path, tmp_path_factory
):
    recipe = four_phases(tmp_path)
    recipe["data"] |= {split: write_shards(tmp_path, images, split) for split in ("train", "val")}
    recipe["data"]["classes"] = images / "train"
    arguments = command(tmp_path, recipe, "--nproc", ranks)
    with Job(arguments, hold_at=at_step(10)) as job:
        job.wait_for(at_step(10))
        job.kill()
    with Job(arguments) as job:
        assert resumed_step(job.finish()) == 8
    different = differences(tmp_path / "run", unbroken(tmp_path_factory, images, ranks))
    assert different == ["images.training", "images.validation"]
    qat_train("report", tmp_path / "run", "--images", 1)


@pytest.mark.parametrize(
    ("tar_format", "prefix"),
    [
        (tarfile.USTAR_FORMAT, "./a.b/"),
        (tarfile.GNU_FORMAT, "long/" * 40),
        (tarfile.PAX_FORMAT, "猫/" * 60),
    ],
)
def test_every_tar_format_gives_the_folders_logits(tar_format, prefix, images, run, tmp_path):
    members = [("__meta__", b""), ("._ant_000.png", b"of a Mac")]
    members += members_of(sorted(images.glob("val/*/*")), prefix)
    shard = write_shard(tmp_path / "{odd},name.tar", members, tar_format)
    ours = evaluate(run.output / "int8.onnx", shard, tmp_path)[1]
    expected = evaluate(run.output / "int8.onnx", images / "val", tmp_path)[1]
    assert all(torch.equal(ours[name], expected[name]) for name in ("logits", "labels"))


def test_gnu_tar_may_part_an_image_from_its_class(images, tmp_path):
    (tmp_path / "files").mkdir()
    members = dict(members_of(images.glob("val/*/*")))
    for name, content in members.items():
        (tmp_path / "files" / name).write_bytes(
            content.replace(b"5", b"5\r\n") if len(content) == 1 else content
        )
    by_kind = sorted(members, key=lambda name: name[::-1])
    subprocess.run(["tar", "-cf", "../all.tar", *by_kind], cwd=tmp_path / "files", check=True)
    split = check_data(tmp_path / "all.tar")["splits"]["train"]
    assert split["images_per_class"] == {str(label): 5 for label in range(6)}


def test_a_key_may_repeat_and_have_other_pictures(images, tmp_path):
    picture = (images / "val/ant/000.png").read_bytes()
    members = [("0.png", picture), ("0.cls", b"cat"), ("0.mask.png", b"")]
    members += [("1.input.PNG", picture), ("1.cls", b"cat"), ("0.png", picture), ("0.cls", b"dog")]
    members += [
        ("2.a.png", picture),
        ("2.a.cls", b"eel"),
        ("2.b.png", picture),
        ("2.b.cls", b"eel"),
    ]
    split = check_data(write_shard(tmp_path / "a.tar", members))["splits"]["train"]
    assert split["images_per_class"] == {"cat": 2, "dog": 1, "eel": 2}


def test_a_sample_that_cannot_be_used_is_named(images, tmp_path):
    picture = (images / "val/ant/000.png").read_bytes()
    members = [
        ("good.png", picture),
        ("good.cls", b"0"),
        ("alone.png", picture),
        ("none.cls", b"0"),
    ]
    members += [("two.png", picture), ("two.jpg", picture), ("two.cls", b"0")]
    members += [("test.png", picture), ("test.cls", b"-1"), ("cut.png", picture[:99])]
    shard = write_shard(tmp_path / "a.tar", [*members, ("cut.cls", b"0"), ("link.cls", b"0")])
    with tarfile.open(shard, "a") as archive:
        link = tarfile.TarInfo("link.png")
        link.type, link.linkname = tarfile.LNKTYPE, "good.png"
        archive.addfile(link)
    bad = {file["path"] for file in check_data(shard, code=2)["bad_files"]}
    names = ("alone.png", "none.cls", "two.cls", "test.png", "cut.png", "link.png")
    assert bad == {f"{shard}/{name}" for name in names}
    assert f"{shard}/alone.png: it has no .cls" in refusal(*dry_run(tmp_path, shard, images))


def test_a_shard_that_is_cut_anywhere_is_named(images, tmp_path):
    arguments = dry_run(tmp_path, write_shards(tmp_path, images, "train"), images)
    shard = tmp_path / "train-009.tar"
    whole = shard.read_bytes()
    with tarfile.open(shard) as archive:
        label, image, *_, last = archive.getmembers()[3:]
    places = [0, 100, label.offset, label.offset + 512, label.offset_data, image.offset_data + 99]
    for place in [*places, last.offset_data + 512]:
        shard.write_bytes(whole[:place])
        assert f"{shard}: this shard is cut" in refusal(*arguments), place
    # A download of several parts at once leaves zeros where one never came.
    shard.write_bytes(whole[: label.offset] + bytes(4096) + whole[label.offset + 4096 :])
    assert f"{shard}: this shard is cut or damaged" in refusal(*arguments)
    shard.write_bytes(gzip.compress(whole))
    assert f"{shard}: this shard is cut, compressed" in refusal(*arguments)
    shard.unlink()
    assert f"{shard}: cannot read this shard" in refusal(*arguments)


@pytest.mark.parametrize(
    ("pattern", "words"),
    [
        ("train-*.tar", "cannot tell which shards"),
        ("train-{010..008}.tar", "cannot tell which shards"),
        ("train-{008..010.tar", "cannot tell which shards"),
        ("{0..999}-{0..999}.tar", "over 100000 shards"),
        ("train-{8..10}.tar", "train-8.tar: cannot read this shard"),
        ("a.tar.gz", "Decompress it"),
        ("folders.tar", "must be unpacked"),
        (".", "For shards, set data.train"),
    ],
)
def test_what_names_no_shards_is_refused(pattern, words, images, tmp_path):
    write_shards(tmp_path, images, "train")
    shutil.copy(tmp_path / "train-008.tar", tmp_path / "a.tar.gz")
    shutil.make_archive(str(tmp_path / "folders"), "tar", images / "train")
    assert words in refusal(*dry_run(tmp_path, pattern, images))


def test_a_shard_in_both_splits_stops_the_run(images, tmp_path):
    write_shards(tmp_path, images, "train")
    recipe = make_recipe(
        tmp_path, data={"train": "train-0{08,09}.tar", "val": "train-{009..010}.tar"}
    )
    recipe["data"]["classes"] = images / "train"
    message = refusal(write_recipe(tmp_path / "recipe.yaml", recipe), "--dry-run")
    assert "16 of the 32 validation images are training images too" in message
