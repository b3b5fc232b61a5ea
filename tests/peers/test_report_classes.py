"""The report's verdict, confusion matrix and mistakes, and several runs side by side."""

import base64
import csv
import io
import shutil
import statistics

import numpy as np
import pytest
import torch
from PIL import Image
from support import (
    FINISHED_SIZE,
    NO_PASSES,
    evaluate,
    make_recipe,
    qat_train,
    read_metrics,
    refusal,
    train,
    write_image_folders,
)
from test_predict import ODD_NAMES
from test_report import Page


def test_the_verdict_the_matrix_and_the_mistakes_are_those_of_the_files(weights, tmp_path):
    root = write_image_folders(tmp_path / "images", ODD_NAMES)
    wrong = shutil.copy(
        root / "val" / ODD_NAMES[3] / "000.png", root / "val" / ODD_NAMES[0] / "x.png"
    )
    recipe = make_recipe(
        root,
        model={"name": "resnet18", "weights": weights("resnet18")},
        data={"image_size": FINISHED_SIZE},
        quantization=NO_PASSES | {"weights": {"bits": 3}},
        phases=[{"kind": "ptq"}],
        runtime={"report_images": 2},
    )
    run = train(tmp_path, recipe)
    page = Page(run.output)
    headline = run.stderr.partition("Verdict: ")[2].splitlines()[0]
    assert page.parts["verdict"][0][0] == f"Verdict: {headline}"
    assert page.text.index('id="verdict"') < page.text.index("<h2>")
    assert "b>&amp;" not in page.text

    found = evaluate(run.output / "int8.onnx", root, tmp_path)[1]
    labels, by_int8 = found["labels"], found["logits"].argmax(1)
    headings, *rows = page.parts["confusions"]
    assert headings[1:] == [row[0] for row in rows] == ODD_NAMES
    counts = torch.bincount(6 * labels + by_int8, minlength=36).view(6, 6)
    assert [[int(cell or 0) for cell in row[1:]] for row in rows] == counts.tolist()

    by_float = evaluate(run.output / "float.safetensors", root, tmp_path)[1]["logits"].argmax(1)
    names = [f"{path.parent.name}/{path.name}" for path in sorted(root.glob("val/*/*"))]
    both, only_int8 = page.text.split("Mistakes that only the int8 model makes")
    shown = [attributes for tag, attributes in page.tags if tag == "img"]
    for part, kind in [
        (slice(both.count("<img")), by_float != labels),
        (slice(both.count("<img"), None), by_float == labels),
    ]:
        expected = {names[at] for at in ((by_int8 != labels) & kind).nonzero()}
        assert {each["alt"] for each in shown[part]} <= expected
        assert len(shown[part]) == min(len(expected), 16)
    assert "<img" in only_int8
    (source,) = (each["src"] for each in shown if each["alt"].endswith("x.png"))
    thumbnail = Image.open(io.BytesIO(base64.b64decode(source.partition(",")[2])))
    colours = [np.asarray(image).mean((0, 1)) for image in (thumbnail, Image.open(wrong))]
    assert colours[0] == pytest.approx(colours[1], abs=8)


def test_of_many_classes_the_matrix_shows_the_most_confused(tmp_path):
    root = write_image_folders(tmp_path / "images", [f"class {n}" for n in range(150)], 1, 2)
    recipe = make_recipe(root, phases=[{"kind": "float", "steps": 1}], runtime={"report_images": 1})
    page = Page(train(tmp_path, recipe).output)
    headings, *rows = page.parts["confusions"]
    assert headings[1:] == [*(row[0] for row in rows), "(any other)"]
    assert [sum(int(cell or 0) for cell in row[1:]) for row in rows] == [2] * 20
    assert len(page.table("by-class")) == 150


def test_runs_side_by_side(images, weights, tmp_path):
    runs = {'=a, "b" <i>': (8, 0), "four": (4, 0), "again": (8, 1)}
    for name, (bits, seed) in runs.items():
        recipe = make_recipe(
            images,
            model={"name": "mobilenet_v2", "weights": weights("mobilenet_v2")},
            data={"image_size": FINISHED_SIZE},
            quantization={"weights": {"bits": bits}, "calibration_images": 8},
            phases=[{"kind": "ptq"}],
            seed=seed,
        )
        train(tmp_path / "made", recipe).output.rename(tmp_path / name)
    printed = qat_train("report", *runs, cwd=tmp_path).stdout
    with (tmp_path / "comparison.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))

    first = next(iter(runs))
    summaries = ["mean of 2", "lowest of 2", "highest of 2"]
    assert [row["run"] for row in rows] == [f"'{first}", "again", *summaries, "four"]
    assert list(rows[0])[:3] == ["run", "quantization.weights", "seed"]
    scores = [read_metrics(tmp_path / name, model="int8")[-1]["top1"] for name in (first, "again")]
    expected = [*scores, statistics.mean(scores), min(scores), max(scores)]
    assert [float(row["int8_top1"]) for row in rows[:5]] == pytest.approx(expected, abs=0.006)
    megabytes = (tmp_path / "four/int8.onnx").stat().st_size / 1e6
    assert float(rows[-1]["size_mb"]) == pytest.approx(megabytes, abs=0.006)
    assert all(float(row["latency_ms"]) > 0 for row in rows)
    assert printed.splitlines()[1].startswith(first)
    shutil.copy(tmp_path / "comparison.html", tmp_path / "report.html")
    assert Page(tmp_path).table("runs") == [rows[0] | {"run": first}, *rows[1:]]

    qat_train("report", "four", "again", "comparison.csv", cwd=tmp_path)
    (tmp_path / "comparison.csv").write_text("my own sums")
    assert "did not write this file" in refusal("report", "four", "again", cwd=tmp_path)
