"""A model from an ONNX file computes what ONNX Runtime does, and trains like a built-in one."""

import copy
import re
import shutil

import onnx
import pytest
import torch
import torchvision
from jobs import Job, at_step, command
from onnx_models import (
    Export,
    build,
    distance,
    export,
    float_logits,
    onnx_recipe,
    settle,
    through_qat,
)
from onnx_samples import SAMPLES, model_of
from onnx_samples import SIZE as SAMPLE_SIZE
from outcomes import differences, four_phases, resumed_step
from peers import onnx_runtime_logits, pillow_images
from support import (
    CLASSES,
    evaluate,
    normalized,
    probe,
    qat_train,
    random_batches,
    read_tensors,
    refusal,
    train,
    under,
    write_recipe,
)
from torch import nn
from torch.nn import functional

SIZE = 32
UNFOLDED = Export(dynamo=False, opset=17, folds=False)
# The shortest run that writes float.safetensors, which then holds the weights as imported.
ONE_STEP = [{"kind": "qat", "steps": 1}]
FLOAT_ERROR = 1e-4
POOL = [nn.AdaptiveAvgPool2d(1), nn.Flatten()]


def unit(inputs, outputs, size, activation, **options):
    convolution = nn.Conv2d(inputs, outputs, size, **{"bias": False} | options)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), activation)


class Medley(nn.Module):
    """A little of every family."""

    def __init__(self):
        super().__init__()
        self.stem = unit(3, 16, 3, nn.Hardswish(), stride=2, bias=True)
        self.wide = unit(8, 8, (1, 5), nn.SiLU(), padding=(0, 2))
        self.dilated = unit(16, 16, 3, nn.Identity(), padding=2, dilation=2, groups=4)
        self.squeeze = nn.Sequential(nn.Linear(16, 8), nn.Tanh(), nn.Linear(8, 16, bias=False))
        self.attention = nn.Conv2d(16, 1, 3, padding=1)
        self.before = nn.BatchNorm2d(32)
        self.reduce = unit(32, 24, 1, nn.ReLU6())
        self.depthwise = unit(24, 24, 3, nn.LeakyReLU(0.1), padding=1, groups=24)
        self.features = nn.Sequential(nn.Linear(24, 20), nn.BatchNorm1d(20), nn.GELU())
        self.head = nn.Linear(20, len(CLASSES))

    def forward(self, x):
        x = self.stem(functional.pad(x, (0, 1, 0, 1)))
        kept, changed = x.chunk(2, 1)
        x = torch.cat([kept, self.wide(changed)], 1)
        batch, channels, height, width = x.shape
        x = x.view(batch, 2, channels // 2, height, width).transpose(1, 2)
        x = x.reshape(batch, -1, height, width)
        x = functional.silu(self.dilated(x) + x)
        gate = functional.hardsigmoid(self.squeeze(x.mean((2, 3)))).view(batch, -1, 1, 1)
        x = x * gate.expand_as(x)
        x = self.attention(x).sigmoid() * x
        pools = [
            functional.max_pool2d(x, 3, 2, ceil_mode=True),
            functional.avg_pool2d(x, 3, 2, 1, count_include_pad=False),
        ]
        x = self.reduce(self.before(torch.cat(pools, 1)).relu())
        x = functional.avg_pool2d(self.depthwise(x) + x, 3, 1, 1)
        return self.head(self.features(functional.adaptive_avg_pool2d(x, 1).flatten(1)))


@pytest.fixture(scope="module")
def pixels(images):
    return pillow_images(images / "train", SIZE)[0]


@pytest.fixture(scope="module")
def medley(pixels):
    torch.manual_seed(0)
    return settle(Medley(), pixels)


@pytest.fixture(scope="module")
def medley_file(medley, tmp_path_factory):
    return export(medley, tmp_path_factory.mktemp("onnx") / "medley.onnx", SIZE, UNFOLDED)


@pytest.fixture(scope="module")
def medley_run(medley_file, images):
    return train(medley_file.parent, onnx_recipe(medley_file, images, SIZE, phases=ONE_STEP))


def check_file(path, size, batch, images):
    found = through_qat(path, images, size, batch, path.parent)
    assert found.imported < FLOAT_ERROR
    assert found.unrounded < FLOAT_ERROR
    assert found.misfits == {}
    assert found.simulated == 0


def check(model, how, size, images, folder):
    check_file(export(model, folder / "model.onnx", size, how), size, how.batch, images)


@pytest.mark.parametrize(
    "how",
    [
        Export(dynamo=False, opset=11, folds=False, batch=1),
        Export(dynamo=False, opset=14),
        Export(dynamo=True, opset=18, batch=3),
        Export(dynamo=True, opset=21, folds=False),
    ],
    ids=str,
)
def test_every_kind_of_layer_from_both_exporters(how, medley, images, tmp_path):
    check(medley, how, SIZE, images, tmp_path)


# tests/soak/onnx_families.py has many more, at their full depth.
SMALL_FAMILIES = {
    "densenet": lambda: torchvision.models.DenseNet(8, (2, 2, 2), 16, num_classes=len(CLASSES)),
    "shufflenet": lambda: torchvision.models.ShuffleNetV2([2, 2, 2], [8, 16, 32, 64, 64], 6),
    "squeezenet": lambda: build("squeezenet1_1"),
    "timm_efficientnet": lambda: build("timm/test_efficientnet"),
    "timm_nfnet": lambda: build("timm/test_nfnet"),
}


@pytest.mark.parametrize("family", SMALL_FAMILIES)
def test_a_family_that_is_not_built_in(family, pixels, images, tmp_path):
    torch.manual_seed(0)
    check(settle(SMALL_FAMILIES[family](), pixels), UNFOLDED, SIZE, images, tmp_path)


@pytest.mark.parametrize("sample", SAMPLES)
def test_other_spellings(sample, images, tmp_path):
    path = tmp_path / "sample.onnx"
    onnx.save(model_of(*SAMPLES[sample]), path)
    check_file(path, SAMPLE_SIZE, None, images)


def test_gradients_are_those_of_pytorch_under_its_names(medley, medley_file, medley_run, tmp_path):
    batch = random_batches(1, 8, SIZE, len(CLASSES))
    recipe = onnx_recipe(medley_file, "unused", SIZE, phases=[{"kind": "float", "steps": 1}])
    state = read_tensors(medley_run.output / "float.safetensors")
    results = probe(tmp_path, recipe, batch | state, {"classes": str(len(CLASSES))})
    ours = under("0/gradient/", results)

    model = copy.deepcopy(medley).double().train()
    logits = model(normalized(batch["images"][0], torch.float64))
    functional.cross_entropy(logits, batch["labels"][0]).backward()
    wanted = {name: parameter.grad for name, parameter in model.named_parameters()}
    # Batch norm cancels the bias before it, so that goes into its running mean.
    assert wanted.keys() - ours.keys() == {"stem.0.bias", "features.0.bias"}
    for name in wanted.keys() & ours.keys():
        assert (ours[name] - wanted[name]).norm() <= 1e-3 * wanted[name].norm(), name


def test_it_trains_at_another_image_size_than_it_was_exported_at(
    medley, medley_file, images, tmp_path
):
    run = train(tmp_path, onnx_recipe(medley_file, images, 48, phases=ONE_STEP))
    assert "exported for images of 32 px" in run.stderr
    with torch.no_grad():
        wanted = medley(pillow_images(images / "val", 48)[0])
    assert distance(float_logits(run.output, images), wanted) < FLOAT_ERROR


def test_an_overhanging_window_is_pytorchs_in_an_old_opset_too(pixels, images, tmp_path):
    """There ONNX Runtime divides by the whole window, and so cannot judge the import."""
    pool = nn.AvgPool2d(3, 2, ceil_mode=True)
    model = settle(nn.Sequential(unit(3, 4, 3, nn.ReLU()), pool, *POOL, nn.Linear(4, 6)), pixels)
    path = export(model, tmp_path / "model.onnx", SIZE, UNFOLDED)
    output = train(tmp_path, onnx_recipe(path, images, SIZE, phases=ONE_STEP)).output
    given = pillow_images(images / "val", SIZE)[0]
    with torch.no_grad():
        assert distance(float_logits(output, images), model(given)) < FLOAT_ERROR
    simulated = evaluate(output / "int8.safetensors", images, tmp_path)[1]["logits"]
    assert torch.equal(onnx_runtime_logits(output / "int8.onnx", given, 8), simulated)


@pytest.mark.parametrize(
    ("ending", "head"),
    [
        (lambda: [*POOL, nn.Linear(8, 11)], "3"),
        (lambda: [*POOL, nn.Linear(8, 11), nn.Sigmoid()], "3"),
        (lambda: [unit(8, 11, 1, nn.ReLU()), *POOL], "new_head"),
    ],
    ids=["classifier", "sigmoid", "backbone"],
)
def test_other_classes_get_a_new_head(ending, head, pixels, images, tmp_path):
    model = settle(nn.Sequential(unit(3, 8, 3, nn.ReLU()), *ending()), pixels)
    path = export(model, tmp_path / "model.onnx", SIZE, UNFOLDED)
    run = train(tmp_path, onnx_recipe(path, images, SIZE, "auto", phases=ONE_STEP))
    assert f"with a new head for {len(CLASSES)} classes" in run.stderr
    state = read_tensors(run.output / "float.safetensors")
    assert len(state[f"{head}.weight"]) == len(CLASSES)
    for name, parameter in model.named_parameters():
        assert name.startswith(head) or torch.equal(state[name], parameter), name
    assert onnx.load(run.output / "int8.onnx").graph.node[-1].op_type == "Gemm"
    assert onnx_runtime_logits(run.output / "int8.onnx", pixels, 8).shape[1:] == (len(CLASSES),)


def test_a_subset_keeps_its_rows_of_a_head_before_the_pool(pixels, images, tmp_path):
    model = settle(nn.Sequential(nn.Conv2d(3, 1 + len(CLASSES), 1), nn.ReLU(), *POOL), pixels)
    path = export(model, tmp_path / "model.onnx", SIZE, UNFOLDED)
    (tmp_path / "classes.txt").write_text("\n".join(["absent", *CLASSES]))
    data = {"classes": tmp_path / "classes.txt", "head": "subset"}
    output = train(tmp_path, onnx_recipe(path, images, SIZE, data=data, phases=ONE_STEP)).output
    with torch.no_grad():
        wanted = model(pillow_images(images / "val", SIZE)[0])[:, 1:]
    assert distance(float_logits(output, images), wanted) < FLOAT_ERROR


def test_two_ranks_resume_to_the_same_bits_and_the_results_need_no_onnx_file(
    medley_file, images, tmp_path
):
    first, moved = (tmp_path / name / "medley.onnx" for name in ("first", "moved"))
    first.parent.mkdir()
    shutil.copy(medley_file, first)
    recipe = four_phases(images, checkpoint_every_s=0) | {"model": {"onnx": first, "head": "keep"}}
    unbroken = train(tmp_path / "unbroken", recipe, "--nproc", 2)
    with Job(command(tmp_path, recipe, "--nproc", 2), hold_at=at_step(6)) as job:
        job.wait_for(at_step(6))
        job.kill()
    first.parent.rename(moved.parent)
    run = train(tmp_path, recipe | {"model": {"onnx": moved, "head": "keep"}}, "--nproc", 2)
    assert resumed_step(run.stderr) > 0
    assert differences(run.output, unbroken.output) == []

    moved.unlink()
    files = ("checkpoint.safetensors", "int8.onnx")
    assert torch.equal(*(evaluate(run.output / f, images, tmp_path)[1]["logits"] for f in files))


def test_a_changed_file_does_not_resume_the_run(medley_file, medley_run, tmp_path):
    model = onnx.load(medley_file)
    (leaky,) = (node for node in model.graph.node if node.op_type == "LeakyRelu")
    leaky.attribute[0].f = 0.3
    onnx.save(model, tmp_path / "medley.onnx")
    change = f"model.onnx={tmp_path / 'medley.onnx'}"
    line = refusal(medley_run.recipe, "--output", medley_run.output, "--set", change)
    assert "holds another run: the content of model.onnx was" in line


def test_only_its_own_float_file_replaces_the_weights(medley, medley_run, tmp_path):
    def arguments(path):
        return medley_run.recipe, "--dry-run", "--set", f"model.weights={path}"

    qat_train(*arguments(medley_run.output / "float.safetensors"))
    torch.save(medley.state_dict(), tmp_path / "medley.pth")
    assert "and export again" in refusal(*arguments(tmp_path / "medley.pth"))


class Unusual(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Conv2d(3, 4, 3, padding=1, padding_mode="reflect")
        self.second = nn.Conv2d(3, 4, 1)
        self.norm = nn.LayerNorm([SIZE, 4])
        self.across = nn.Conv1d(1, 1, 3, padding=1)
        self.up = nn.Upsample(scale_factor=2)

    def forward(self, x):
        y = self.norm(self.second(x).permute(0, 2, 3, 1)).permute(0, 3, 1, 2).erf()
        y = y * self.across(y.mean((2, 3)).unsqueeze(1)).view(-1, 4, 1, 1)
        return self.up(functional.elu(self.first(x)) + y[:, :, ::2].mean(2, True)).mean((2, 3))


def test_all_unsupported_nodes_are_listed_at_once(images, tmp_path):
    path = export(Unusual().eval(), tmp_path / "unusual.onnx", SIZE, UNFOLDED)
    recipe = write_recipe(tmp_path / "r.yaml", onnx_recipe(path, images, SIZE))
    line = refusal(recipe, "--dry-run")
    assert f"r.yaml:2: model.onnx: {path}: has 7 unsupported nodes" in line
    listed = dict(re.findall(r"[.;] (\w+)[^:;]*: '([^']+)'", line))
    assert listed.keys() == {"Conv", "Elu", "Erf", "LayerNormalization", "Pad", "Resize", "Slice"}
    types = {node.name: node.op_type for node in onnx.load(path).graph.node}
    assert all(types[name] == kind for kind, name in listed.items())
