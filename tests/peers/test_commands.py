"""eval, export, bench, doctor and --dry-run."""

import json
import re
import shutil
from pathlib import Path

import pytest
import torch
import yaml
from edge_runtimes import LIBRARY
from support import (
    CLASSES,
    PHASE_KINDS,
    Run,
    evaluate,
    make_recipe,
    qat_train,
    read_metrics,
    refusal,
    train,
    write_recipe,
)

ONE_FLOAT_STEP = [{"kind": "float", "steps": 1}]


@pytest.mark.parametrize(
    ("file", "model"),
    [
        ("float.safetensors", "float"),
        ("checkpoint.safetensors", "simulated"),
        ("int8.safetensors", "simulated"),
        ("int8.onnx", "int8"),
    ],
)
def test_eval_of_a_lone_file_repeats_the_logged_score(
    file: str, model: str, run: Run, images: Path, tmp_path: Path
) -> None:
    score, tensors = evaluate(Path(shutil.copy(run.output / file, tmp_path)), images, tmp_path)
    logged = read_metrics(run.output, model=model)[-1]
    assert [each["top1"] for each in score.pop("classes")] == logged["class_top1"]
    assert score == {key: logged[key] for key in ("images", "top1", "top5", "balanced_top1")}

    assert torch.equal(tensors["labels"], torch.arange(len(CLASSES)).repeat_interleave(5))
    hits = tensors["logits"].topk(5).indices == tensors["labels"][:, None]
    for k in (1, 5):
        assert score[f"top{k}"] == pytest.approx(100 * int(hits[:, :k].sum()) / 30)


def test_eval_takes_one_split_and_prints_text(run: Run, images: Path) -> None:
    line = qat_train("eval", run.output / "int8.onnx", "--data", images / "train").stdout
    assert line.startswith("int8: top-1 ")
    assert line.splitlines()[0].endswith("on 48 images")


def test_a_val_that_lacks_classes_keeps_their_labels(
    run: Run, images: Path, tmp_path: Path
) -> None:
    root = tmp_path / "data"
    for label in (2, 5):
        shutil.copytree(images / "val" / CLASSES[label], root / "val" / CLASSES[label])
    (root / "train").symlink_to(images / "train")
    _, whole = evaluate(run.output / "int8.onnx", images, tmp_path)
    _, part = evaluate(run.output / "int8.onnx", root, tmp_path)
    kept = torch.isin(whole["labels"], torch.tensor([2, 5]))
    assert torch.equal(part["labels"], whole["labels"][kept])
    assert torch.equal(part["logits"], whole["logits"][kept])

    recipe = yaml.safe_load(run.recipe.read_text()) | {"phases": [{"kind": "qat", "steps": 1}]}
    output = train(tmp_path, recipe, "--set", f"data.root={root}").output
    score, _ = evaluate(output / "int8.onnx", root, tmp_path)
    assert score["images"] == 10
    score["class_top1"] = [each["top1"] for each in score.pop("classes")]
    assert read_metrics(output, model="int8", **score)


def test_export_repeats_the_runs_files(run: Run, tmp_path: Path) -> None:
    qat_train("export", run.output / "checkpoint.safetensors", "--output", tmp_path / "new")
    for file in ("int8.onnx", "int8.safetensors"):
        assert (tmp_path / "new" / file).read_bytes() == (run.output / file).read_bytes()


def test_export_before_qat_writes_only_the_float_model(
    run: Run, images: Path, tmp_path: Path
) -> None:
    output = train(tmp_path, make_recipe(images, phases=ONE_FLOAT_STEP)).output
    new = tmp_path / "new"
    result = qat_train("export", output / "checkpoint.safetensors", "--output", new)
    assert "no int8 model" in result.stderr
    assert not list(new.glob("int8.*"))
    assert (new / "float.safetensors").read_bytes() == (output / "float.safetensors").read_bytes()

    assert "another run" in refusal(
        "export", run.output / "checkpoint.safetensors", "--output", output
    )
    assert not list(output.glob("int8.*"))


@pytest.mark.parametrize("has_data", [True, False], ids=["with_data", "without_data"])
def test_bench_prints_one_json_object(has_data: bool, images: Path, tmp_path: Path) -> None:
    recipe = write_recipe(tmp_path / "recipe.yaml", make_recipe(images if has_data else "absent"))
    arguments = ("--json", "--steps", 1, "--set", "data.batch_size=2")
    result = json.loads(qat_train("bench", recipe, *arguments, cwd=tmp_path).stdout)
    assert tuple(result["step_ms"]) == PHASE_KINDS
    assert min(result["step_ms"].values()) > 0
    parts = result["qat_parts_ms"]
    assert list(parts)[:5] == ["data", "convolution", "quantization", "optimizer", "communication"]
    assert min(parts.values()) > 0
    assert result["peak_rss_mb"] > 0
    assert result["images_per_step"] == 2
    assert (result.get("loader_images_per_s", 0) > 0) == has_data
    assert list(tmp_path.iterdir()) == [recipe]


def test_a_dry_run_prints_the_recipe_and_writes_nothing(images: Path, tmp_path: Path) -> None:
    recipe = write_recipe(tmp_path / "recipe.yaml", make_recipe(images))
    result = qat_train(recipe, "--dry-run", "--set", "phases.qat.lr=0.003", cwd=tmp_path)
    assert yaml.safe_load(result.stdout)["phases"][1]["lr"] == 0.003
    assert "48 training and 30 validation images" in result.stderr
    assert list(tmp_path.iterdir()) == [recipe]


def test_doctor_times_the_ranks_link() -> None:
    report = qat_train("doctor", "--device", "cpu", "--nproc", 2, env=LIBRARY).stdout
    assert "\nLiteRT        found\n" in report
    rates = re.findall(r"all-reduce at ([\d.]+) GB/s, over TCP on 127.0.0.1$", report, re.M)
    assert len(rates) == 2


def test_doctor_names_the_libraries_and_passes_its_checks() -> None:
    report = qat_train("doctor", "--device", "cpu", env={"OMP_WAIT_POLICY": "passive"}).stdout
    versions, checks = report.split("\n\n")
    for library in ("libtorch", "LiteRT", "ONNX Runtime", "OpenCV"):
        assert library in versions
    assert {line.split()[0] for line in checks.splitlines()} == {"ok"}
