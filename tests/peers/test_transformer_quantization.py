"""Transformers and ConvNeXts from the start of QAT to their files."""

import collections
import functools
import json
import re

import onnx
import onnxruntime
import openvino
import pytest
import torch
import yaml
from edge_runtimes import LIBRARY, as_pixels, left_by_xnnpack, real_logits
from jobs import Job, at_step, command
from onnx_models import Export, distance, export, onnx_recipe
from outcomes import CHECKPOINT, differences
from peers import onnx_runtime_logits, pillow_images
from qdq_files import run_as_written
from support import (
    CLASSES,
    NO_PASSES,
    evaluate,
    probe_ranks,
    qat_train,
    random_batches,
    read_metrics,
    read_tensors,
    train,
    under,
    write_recipe,
)
from transformer_checks import SIZE, autograd, small_model, worst_gradient

SCRIPT = Export(dynamo=False, opset=17)
PTQ = [{"kind": "ptq"}]
# These few images would be clipped by ranges from others, whatever the passes do.
WHOLE_IMAGES = {"crop_scale": [1, 1], "batch_size": 12}


@torch.no_grad()
def with_outliers(model):
    """Makes a few channels of each norm, of the values and of the GELUs large."""
    for block in model.blocks:
        for norm, reader in ((block.norm1, block.attn.qkv), (block.norm2, block.mlp.fc1)):
            norm.weight[:2] *= 20
            reader.weight[:, :2] /= 20
        block.attn.qkv.weight[-2:] *= 20
        block.attn.proj.weight[:, -2:] /= 20
        block.mlp.fc1.weight[:2] *= 40
        block.mlp.fc2.weight[:, :2] /= 40
    return model


@pytest.fixture(scope="module")
def file_of(tmp_path_factory):
    @functools.cache
    def of(family):
        model = with_outliers(small_model("vit")) if family == "outliers" else small_model(family)
        return export(model, tmp_path_factory.mktemp(family) / "model.onnx", SIZE, SCRIPT)

    return of


@pytest.fixture(scope="module")
def pixels(images):
    return pillow_images(images / "val", SIZE)[0]


def quantized(path, images, folder, phases=PTQ, **options):
    options = {"calibration_images": 192} | options
    recipe = onnx_recipe(path, images, SIZE, phases=phases, data=WHOLE_IMAGES, quantization=options)
    return train(folder, recipe)


def logits_of(run, name, images):
    return evaluate(run.output / name, images, run.output.parent)[1]["logits"]


def kernels_in_onnx_runtime(path):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(path.parent.parent / "optimized.onnx")
    options.log_severity_level = 3
    onnxruntime.InferenceSession(path, options)
    graph = onnx.load(options.optimized_model_filepath).graph
    return collections.Counter(node.op_type for node in graph.node)


@pytest.mark.parametrize(
    ("family", "attention", "integer", "floats"),
    [("vit", False, 8, 4), ("distilled", True, 12, 0), ("convnext_atto", False, 10, 0)],
)
def test_onnx_runtime_multiplies_integers_and_the_log_has_its_distance(
    family, attention, integer, floats, file_of, images, pixels, tmp_path
):
    run = quantized(file_of(family), images, tmp_path, attention=attention)
    path = run.output / "int8.onnx"
    onnx.checker.check_model(path, full_check=True)
    kernels = kernels_in_onnx_runtime(path)
    assert kernels["MatMulIntegerToFloat"] + kernels["QLinearMatMul"] == integer
    assert kernels["MatMul"] + kernels["FusedMatMul"] == floats
    assert (kernels["QGemm"], kernels["Gemm"]) == (1, 0)

    simulated = logits_of(run, "int8.safetensors", images)
    noise = distance(simulated, onnx_runtime_logits(file_of(family), pixels, 8))
    assert distance(onnx_runtime_logits(path, pixels, 7), simulated) < noise / 2 < 0.1
    logged = re.search(r"int8.onnx are ([\d.e-]+)% from the simulation's", run.stderr)
    assert logged and float(logged[1]) < 100 * noise


@pytest.mark.parametrize(
    ("family", "attention"), [("outliers", False), ("distilled", True), ("convnext_atto", False)]
)
def test_litert_follows_its_simulation(family, attention, file_of, images, pixels, tmp_path):
    run = quantized(file_of(family), images, tmp_path, target="litert", attention=attention)
    simulated = logits_of(run, "int8.safetensors", images)
    noise = distance(simulated, onnx_runtime_logits(file_of(family), pixels, 8))
    assert distance(logits_of(run, "int8.tflite", images), simulated) < noise / 2 < 0.1
    real = real_logits("litert", run.output, as_pixels(pixels))
    assert distance(real, simulated) < noise
    assert left_by_xnnpack(run.output / "int8.tflite") == set()
    options = ("--data", images, "--logits", tmp_path / "library")
    qat_train("eval", run.output / "int8.tflite", *options, env=LIBRARY)
    assert torch.equal(read_tensors(tmp_path / "library")["logits"], real)


def test_the_trained_floats_take_in_the_gelus_factors(file_of, images, pixels, tmp_path):
    output = quantized(file_of("outliers"), images, tmp_path, **NO_PASSES).output
    assert any(name.endswith("output_scale") for name in read_tensors(output / "int8.safetensors"))
    assert not any(
        name.endswith("output_scale") for name in read_tensors(output / "trained.safetensors")
    )
    trained = evaluate(output / "trained.safetensors", images, tmp_path)[1]["logits"]
    assert distance(trained, onnx_runtime_logits(file_of("outliers"), pixels, 8)) < 1e-3


@pytest.mark.parametrize("target", ["tensorrt", "openvino", "snpe", "academic"])
def test_the_file_of_another_target_follows_its_simulation(target, images, pixels, tmp_path):
    # Only a built-in model has layer scales and stochastic depth.
    recipe = onnx_recipe("", images, SIZE, phases=[{"kind": "qat", "steps": 2, "lr": 1e-3}])
    name = "convnext_atto" if target in ("snpe", "academic") else "deit_tiny_patch16_224"
    recipe["model"] = {"name": name, "drop_path": 0.2}
    recipe["quantization"] |= {"target": target, "attention": target == "tensorrt"}
    run = train(tmp_path, recipe)
    model = onnx.load(run.output / "int8.onnx")
    onnx.checker.check_model(model, full_check=True)
    simulated = logits_of(run, "int8.safetensors", images)
    assert distance(run_as_written(model, pixels), simulated) < 0.05
    if target != "openvino":
        return
    compiled = openvino.compile_model(
        run.output / "int8.onnx", "CPU", {"INFERENCE_PRECISION_HINT": "f32"}
    )
    facts = [node.get_rt_info() for node in compiled.get_runtime_model().get_ordered_ops()]
    linear = [fact for fact in facts if fact["layerType"].astype(str) == "FullyConnected"]
    assert [fact["runtimePrecision"].astype(str) for fact in linear] == ["i8"] * 49
    assert distance(torch.tensor(compiled(pixels)["logits"]), simulated) < 0.05


def test_smoothing_keeps_the_float_logits_and_removes_most_of_the_noise(
    file_of, images, pixels, tmp_path
):
    path = file_of("outliers")
    wanted = onnx_runtime_logits(path, pixels, 8)
    noise = {}
    for smooths in (False, True):
        run = quantized(path, images, tmp_path / str(smooths), smooth_outliers=smooths, **NO_PASSES)
        noise[smooths] = distance(onnx_runtime_logits(run.output / "int8.onnx", pixels, 8), wanted)
    assert "smoothed the outliers of 8 layers" in run.stderr
    assert noise[True] < noise[False] / 2

    # A run that starts from that checkpoint has the smoothed weights for its float model.
    recipe = onnx_recipe(path, images, SIZE, phases=PTQ)
    recipe["model"] = {"weights": run.output / CHECKPOINT, "head": "keep"}
    later = train(tmp_path / "later", recipe)
    assert (
        read_tensors(later.output / "float.safetensors")["blocks.0.mlp.fc1.output_scale"][0] < 0.5
    )
    assert distance(logits_of(later, "float.safetensors", images), wanted) < 1e-5


def test_compensated_rounding_is_closer_and_a_still_step_keeps_it(
    file_of, images, pixels, tmp_path
):
    path = file_of("vit")
    options = {"weights": {"bits": 4}, "activations": {"bits": 32}}
    nearest = quantized(path, images, tmp_path / "nearest", **options | NO_PASSES)
    options["compensate_rounding"] = True
    compensated = quantized(path, images, tmp_path / "compensated", **options)
    wanted = onnx_runtime_logits(path, pixels, 8)
    noise = [
        distance(logits_of(run, "int8.onnx", images), wanted) for run in (nearest, compensated)
    ]
    assert noise[1] < 0.7 * noise[0]

    still = quantized(
        path, images, tmp_path, [{"kind": "freeze_bn", "steps": 2, "lr": 0}], **options
    )
    before, after = (read_tensors(run.output / "int8.safetensors") for run in (compensated, still))
    assert all(torch.equal(before[name], after[name]) for name in before)


def test_gradients_in_qat_are_by_real_values_on_two_ranks(tmp_path):
    """Codes of 16 bits are all but float, yet tensors hold them and not the real values."""
    model = small_model("vit")
    path = export(model, tmp_path / "model.onnx", SIZE, SCRIPT)
    unclipped = {"bits": 16, "symmetric": True, "power_of_two": True}
    wide = {"target": "custom", "custom": {"stream_bits": 16}, "attention": True}
    wide |= {"weights": unclipped, "activations": unclipped, "smooth_outliers": False}
    recipe = onnx_recipe(
        path, "unused", SIZE, phases=[{"kind": "qat", "steps": 1}], quantization=wide
    )
    batch = random_batches(1, 8, SIZE, len(CLASSES))
    ours = probe_ranks(tmp_path, recipe, batch | model.state_dict(), {"classes": "6"}, 2)[1]
    assert "blocks.0.attn.MatMul_1.probabilities.scale" in under("0/state/", ours)
    pairs = [(ours[f"0/gradient/{name}"], g) for name, g in autograd(model, batch)[1].items()]
    assert worst_gradient(pairs) < 2e-2


def test_small_weights_get_a_lower_rate(images, tmp_path):
    model = small_model("vit")
    for tensor in model.state_dict().values():
        tensor.copy_(0.016 * tensor.sign())
    options = {"onnx": export(model, tmp_path / "model.onnx", SIZE, SCRIPT), "head": "keep"}
    path = write_recipe(tmp_path / "r.yaml", {"model": options, "data": {"root": images}})
    (phase,) = yaml.safe_load(qat_train(path, "--dry-run").stdout)["phases"]
    assert phase["lr"] == pytest.approx(2e-6)


def test_a_backbone_learns_new_classes_on_two_ranks_and_resumes(images, tmp_path):
    path = export(small_model("dinov2", num_classes=0), tmp_path / "model.onnx", SIZE, SCRIPT)
    recipe = {
        "model": {"onnx": path},
        "data": {"root": images},
        "quantization": {"calibration_images": 16},
        "runtime": {"threads": 1, "log_every_steps": 1, "report_images": 2},
    }
    whole = train(tmp_path / "whole", recipe, "--nproc", 2)
    chosen = yaml.safe_load((whole.output / "recipe.yaml").read_text())
    assert chosen["quantization"]["compensate_rounding"]
    last = read_metrics(whole.output, model="int8")[-1]
    assert last["top1"] > 80
    assert "blocks.1.mlp.fc1" in (whole.output / "report.html").read_text()

    pattern = at_step(last["step"] - 2)
    with Job(command(tmp_path, recipe, "--nproc", 2), hold_at=pattern) as job:
        job.wait_for(pattern)
        job.kill()
    resumed = train(tmp_path, recipe, "--nproc", 2)
    assert "resuming after step" in resumed.stderr
    assert differences(resumed.output, whole.output) == []

    printed = qat_train("predict", whole.output / "int8.onnx", images / "val", "--json").stdout
    answers = json.loads(printed)["predictions"]
    right = sum(answer["top"][0]["class"] == answer["path"].split("/")[-2] for answer in answers)
    assert 100 * right / len(answers) == pytest.approx(last["top1"], abs=0.01)
