"""report.html: its figures beside PyTorch's and ONNX Runtime's, and the rule that it suggests."""

import re
import shutil
from html.parser import HTMLParser

import onnx
import pytest
import torch
import yaml
from onnx_models import Export, export, onnx_recipe, settle
from peers import onnx_runtime_logits, pillow_images, pretrained_stand_in, torchvision_model
from support import (
    CLASSES,
    FINISHED_SIZE,
    NO_PASSES,
    PHASE_KINDS,
    make_recipe,
    qat_train,
    read_metrics,
    read_tensors,
    refusal,
    train,
    write_image_folders,
    write_tensors,
)
from torch import nn

CALIBRATE = [{"kind": "ptq"}]
MARKUP = "<script>alert(1)<!-- &amp; \"q\" 'a' {0} [*] 猫"


class Page(HTMLParser):
    """Its tags, and by id the text of each element, as rows of cells."""

    def __init__(self, output):
        super().__init__()
        self.tags, self.parts, self.rows = [], {}, [[""]]
        self.text = (output / "report.html").read_text()
        self.feed(self.text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        if name := dict(attributes).get("id"):
            self.rows = self.parts[name] = [[""]] if tag in ("pre", "section", "div") else []
        elif tag == "tr":
            self.rows.append([])
        elif tag == "li":
            self.rows.append([""])
        elif tag in ("td", "th"):
            self.rows[-1].append("")

    def handle_endtag(self, tag):
        if tag in ("table", "pre", "ol"):
            self.rows = [[""]]

    def handle_data(self, data):
        self.rows[-1][-1] += data

    def table(self, name):
        headings, *rows = self.parts[name]
        return [dict(zip(headings, row, strict=True)) for row in rows]

    def rules(self):
        return yaml.safe_load(self.parts["rules"][0][0])["quantization"]["rules"]


def number(cell):
    return float(cell.split()[0].rstrip("%"))


def top1(output, model):
    return read_metrics(output, model=model)[-1]["top1"]


def resnet_recipe(images, weights_file, report_images=8, **quantization):
    return make_recipe(
        images,
        model={"name": "resnet18", "weights": weights_file},
        data={"image_size": FINISHED_SIZE, "crop_scale": [0.7, 1]},
        quantization=NO_PASSES | quantization,
        phases=CALIBRATE,
        runtime={"report_images": report_images},
    )


def with_a_loud_channel(tensors):
    """Nothing reads it, but the other channels must share its range."""
    tensors["layer3.0.bn1.bias"][0] = 3000
    tensors["layer3.0.conv2.weight"][:, 0] = 0
    tensors["layer3.0.downsample.1.weight"] *= 0.01
    return "layer3.0.conv1", "activations"


def with_loud_weights(tensors):
    """They multiply a silent channel, but the other weights must share their scales."""
    tensors["layer2.0.bn1.bias"][0] = -1000
    tensors["layer2.0.conv2.weight"][:, 0] = 30
    tensors["layer2.0.downsample.1.weight"] *= 0.01
    return "layer2.0.conv2", "weights"


@pytest.mark.parametrize(
    ("harden", "target", "bits"),
    [
        (with_a_loud_channel, "onnxruntime", 16),
        (with_loud_weights, "onnxruntime", 16),
        (with_a_loud_channel, "qnnpack", 32),
    ],
)
def test_a_hard_layer_ranks_first_and_its_rule_wins_the_accuracy_back(
    harden, target, bits, images, tmp_path
):
    found = []
    tensors = pretrained_stand_in(
        "resnet18", images / "train", FINISHED_SIZE, lambda state: found.extend(harden(state))
    )
    layer, part = found
    recipe = resnet_recipe(images, write_tensors(tmp_path / "hard.safetensors", tensors))
    recipe["quantization"]["target"] = target
    hurt = train(tmp_path / "hurt", recipe).output
    assert top1(hurt, "int8") < top1(hurt, "float") - 30

    page = Page(hurt)
    first = page.table("layers")[0]
    assert first["Layer"] == layer
    assert number(first["Cost"]) > 80
    assert page.rules() == [{"name": [layer], part: {"bits": bits}}]

    recipe["quantization"]["rules"] = page.rules()
    mended = train(tmp_path / "mended", recipe, "--set", "runtime.report_images=0").output
    assert top1(mended, "int8") >= top1(hurt, "float")
    assert not (mended / "report.html").exists()


def test_a_suggested_rule_keeps_what_the_layers_own_rule_said(images, weights, tmp_path):
    own = {"name": ["layer2.1.conv1"], "weights": {"bits": 2}, "activations": {"observer": "mse"}}
    output = train(tmp_path, resnet_recipe(images, weights("resnet18"), 4, rules=[own])).output
    assert Page(output).rules() == [own, own | {"weights": {"bits": 8}}]


@pytest.mark.parametrize("excluded", [False, True])
def test_a_range_that_a_reader_asked_for_is_widened_there(excluded, images, weights, tmp_path):
    reader = {"name": ["fc"], "inputs": {"bits": 2}}
    rules = [reader, *([{"name": ["avgpool"], "exclude": True}] * excluded)]
    recipe = resnet_recipe(images, weights("resnet18"), 2, rules=rules)
    page = Page(train(tmp_path, recipe).output)
    assert page.table("layers")[0]["Layer"] == "avgpool"
    own = [] if excluded else [{"name": ["avgpool"], "activations": {"bits": 8}}]
    assert page.rules() == [*rules, *own, reader | {"inputs": {"bits": 8}}]


def decibels(signal, noisy):
    return float(10 * torch.log10(signal.square().sum() / (noisy - signal).square().sum()))


@torch.no_grad()
def test_a_layers_figures_are_those_of_pytorch(images, weights, tmp_path):
    rule = {"name": "conv1", "activations": {"observer": "percentile"}}
    recipe = resnet_recipe(images, weights("resnet18"), 30, rules=[rule], percentile=99)
    output = train(tmp_path, recipe).output
    row = next(row for row in Page(output).table("layers") if row["Layer"] == "conv1")

    model = torchvision_model("resnet18").eval()
    model.load_state_dict(read_tensors(output / "float.safetensors"))
    integers = read_tensors(output / "int8.safetensors")
    pixels, _ = pillow_images(images / "val", FINISHED_SIZE)
    folded = nn.utils.fuse_conv_bn_eval(model.conv1, model.bn1)
    rounded = integers["conv1.weight"] * integers["conv1.weight_scale"].view(-1, 1, 1, 1)
    scale = float(integers["conv1.output.scale"])
    exact = folded(pixels).relu()
    alone = nn.functional.conv2d(pixels, rounded, folded.bias, 2, 3).relu()
    alone = torch.fake_quantize_per_tensor_affine(alone, scale, 0, 0, 255)
    expected = model(pixels).log_softmax(1)
    model.maxpool.register_forward_pre_hook(lambda *_: alone)
    divergence = (expected.exp() * (expected - model(pixels).log_softmax(1))).sum(1).mean()

    assert row["Range"] == f"0 to {255 * scale:.3g}"
    assert row["Values seen"] == f"0 to {exact.max():.3g}"
    clipped = 100 * float((exact > 255.5 * scale).double().mean())
    assert number(row["Clipped"]) == pytest.approx(clipped, abs=0.002)
    assert clipped > 0.1
    assert number(row["SNR of weights"]) == pytest.approx(decibels(folded.weight, rounded), abs=0.1)
    assert number(row["SNR alone"]) == pytest.approx(decibels(exact, alone), abs=0.1)
    assert number(row["SNR in model"]) <= number(row["SNR alone"])
    # It is printed with two digits, so to half of the second, and 1% is for flipped codes.
    half_digit = 0.05 * 10 ** float(divergence.log10().floor())
    assert abs(number(row["KL"]) - divergence) <= half_digit + 0.01 * divergence


@torch.no_grad()
def test_the_costs_of_many_layers_are_estimated_and_the_highest_measured(images, weights, tmp_path):
    recipe = resnet_recipe(images, weights("resnet34"), 30, activations={"bits": 32})
    recipe["model"]["name"] = "resnet34"
    output = train(tmp_path, recipe).output
    rows = Page(output).table("layers")

    model = torchvision_model("resnet34").eval()
    model.load_state_dict(read_tensors(output / "float.safetensors"))
    integers = read_tensors(output / "int8.safetensors")
    pixels, _ = pillow_images(images / "val", FINISHED_SIZE)
    expected = model(pixels)
    costs = []
    for row in rows:
        name = row["Layer"]
        weight = model.get_submodule(name).weight
        rounded = integers[f"{name}.weight"].flatten(1) * integers[f"{name}.weight_scale"][:, None]
        if name != "fc":
            norm = model.get_submodule(name.replace("conv", "bn").replace("sample.0", "sample.1"))
            rounded /= (norm.weight / (norm.running_var + norm.eps).sqrt())[:, None]
        logits = torch.func.functional_call(
            model, {f"{name}.weight": rounded.view_as(weight)}, pixels
        )
        costs.append(float((logits - expected).var(1, correction=0).mean()))

    estimated = torch.tensor([row["Cost"].endswith("est.") for row in rows])
    shares = torch.tensor([number(row["Cost"]) for row in rows])
    ratios = (shares / torch.tensor(costs))[shares >= 1]
    ratios /= ratios[~estimated[shares >= 1]].median()
    assert (len(rows), estimated.sum()) == (37, 29)
    assert costs[0] == max(costs)
    assert (ratios[~estimated[shares >= 1]] - 1).abs().max() < 0.06
    assert ratios[estimated[shares >= 1]].log2().abs().max() < 1.3


def test_the_report_of_a_run_is_the_one_that_the_command_writes(run, tmp_path):
    copy = shutil.copytree(run.output, tmp_path / "run")
    qat_train("report", copy)
    assert Page(copy).table("layers") == Page(run.output).table("layers")
    assert Page(copy).parts.get("changes") == Page(run.output).parts.get("changes")


def test_a_run_says_where_its_time_went(run):
    (line,) = re.findall(r"^time: \d+ s, of which (.*)$", run.stderr + run.stdout, re.MULTILINE)
    shares = {part.split("% ")[1]: int(part.split("%")[0]) for part in line.split(", ")}
    assert abs(sum(shares.values()) - 100) <= len(shares) / 2 + 1
    assert len(shares) > 1


def test_a_run_ends_with_one_file_that_has_its_scores_sizes_and_curves(run):
    page = Page(run.output)
    models = {row["Model"]: row for row in page.table("models")}
    for name in ("float", "simulated", "int8"):
        assert models[name]["Top-1"] == f"{top1(run.output, name):.2f}%"
    sizes = {name: number(models[name]["File size"]) * 1e6 for name in ("float", "int8")}
    assert sizes["int8"] == pytest.approx((run.output / "int8.onnx").stat().st_size, abs=5000)
    float_bytes = (run.output / "float.safetensors").stat().st_size
    assert sizes["float"] == pytest.approx(float_bytes, rel=0.05)
    assert min(number(models[name]["Latency"]) for name in sizes) > 0

    bands = [attributes["class"] for tag, attributes in page.tags if tag == "rect"]
    assert bands == [f"phase {kind}" for kind in PHASE_KINDS] * 2
    dots = sum(tag == "circle" for tag, _ in page.tags)
    assert dots == len(read_metrics(run.output))
    costs = [number(row["Cost"]) for row in page.table("layers")]
    assert costs == sorted(costs, reverse=True)
    assert len(costs) == 55
    links = [each[key] for _, each in page.tags for key in ("src", "href") if key in each]
    assert all(link.startswith("data:image/jpeg;") for link in links)


def test_names_with_markup_show_as_text(tmp_path):
    classes = [f"{index} {MARKUP}" for index in range(3)]
    root = write_image_folders(tmp_path / "data", classes, train=4, val=4)
    pixels, labels = pillow_images(root / "val", 32)
    torch.manual_seed(0)
    layers = [nn.Conv2d(3, 8, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 3)]
    model = settle(nn.Sequential(*layers), pixels)
    with torch.no_grad():
        model[0].bias[0], model[4].weight[:, 0] = 1e4, 0
        model[4].bias -= model(pixels).mean(0)
    path = export(model, tmp_path / "<b>&.onnx", 32, Export(dynamo=False, opset=17))
    file, name = onnx.load(path), f"</td></pre>{MARKUP}"
    convolution = file.graph.node[0]
    for index, kind in ((1, "weight"), (2, "bias")):
        (tensor,) = (each for each in file.graph.initializer if each.name == f"0.{kind}")
        tensor.name = convolution.input[index] = f"{name}.{kind}"
    onnx.save(file, path)
    recipe = onnx_recipe(path, root, 32, phases=CALIBRATE, runtime={"report_images": 4})
    recipe["quantization"] |= NO_PASSES
    output = train(tmp_path, recipe).output

    page = Page(output)
    assert not {"script", "b"} & {tag for tag, _ in page.tags}
    assert page.parts["classes"] == [[each] for each in classes]
    assert "<h1>&#60;b&#62;&#38;</h1>" in page.text
    # The import has made a plain name of it. tests/report gives the page one that is not.
    name = page.table("layers")[0]["Layer"]
    assert "script_alert" in name
    by_float, by_int8 = (
        onnx_runtime_logits(each, pixels, 12).argmax(1) for each in (path, output / "int8.onnx")
    )
    changes = [[row["Label"], row["Float says"], row["int8 says"]] for row in page.table("changes")]
    assert changes == [
        [classes[each] for each in three]
        for three in zip(labels, by_float, by_int8, strict=True)
        if three[1] != three[2]
    ]
    recipe["quantization"]["rules"] = page.rules()
    mended = Page(train(tmp_path / "mended", recipe).output)
    bits = {row["Layer"]: row["Bits of weights / output"] for row in mended.table("layers")}
    assert bits[name].endswith("/ 16")


def test_the_command_writes_it_again_wherever_the_images_are(images, weights, tmp_path):
    root = shutil.copytree(images, tmp_path / "data")
    recipe = resnet_recipe(root, weights("resnet18"), 2)
    output = train(tmp_path, recipe, "--nproc", 2).output
    expected = Page(output).table("layers")
    root.rename(tmp_path / "moved")
    assert "--data" in refusal("report", output)
    assert Page(output).table("layers") == expected

    (output / "report.html").unlink()
    qat_train("report", output, "--data", tmp_path / "moved")
    assert Page(output).table("layers") == expected
    qat_train("report", output, "--data", tmp_path / "moved", "--images", 3)
    assert "On 3 validation images" in Page(output).text
    assert "has no checkpoint" in refusal("report", tmp_path)


def test_a_float_run_has_a_report_unless_a_file_of_the_users_is_in_its_way(images, tmp_path):
    recipe = make_recipe(images, phases=[{"kind": "float", "steps": 2}])
    recipe["runtime"]["report_images"] = 1
    report = tmp_path / "run" / "report.html"
    report.parent.mkdir()
    report.write_text("mine")
    assert "report.html would be overwritten" in train(tmp_path, recipe, code=2).stderr
    assert report.read_text() == "mine"

    report.unlink()
    page = Page(train(tmp_path, recipe).output)
    assert [row["Model"] for row in page.table("models")] == ["float"]
    assert page.parts["classes"] == [[name] for name in CLASSES]
    assert "wrote" not in train(tmp_path, recipe).stderr
    report.write_text("mine")
    assert "Move it" in refusal("report", report.parent)
    assert report.read_text() == "mine"
