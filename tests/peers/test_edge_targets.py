"""Whole runs for LiteRT, LiteRT Micro and ExecuTorch, judged by those runtimes."""

import copy
import functools
import json
import os
import re
import shutil
import subprocess

import numpy as np
import onnx
import pytest
import torch
from edge_runtimes import (
    FILES,
    LIBRARY,
    all_tensors,
    as_pixels,
    input_codes,
    left_by_xnnpack,
    micro,
    real_logits,
    schema,
    unpacked,
)
from onnx_models import Export, distance, export
from peers import pillow_images
from qdq_files import outputs_as_written
from support import (
    BUILD,
    FINISHED_SIZE,
    NO_PASSES,
    evaluate,
    make_recipe,
    one_step_for,
    qat_train,
    read_metrics,
    refusal,
    train,
    write_recipe,
)
from uneven_model import SIZE

MODELS = ("mobilenet_v2", "mobilenet_v3_small", "resnet18")


def without_seal(content):
    return content.replace(b"qat-seal", b"unsealed")


@pytest.fixture(scope="module")
def pixels(images):
    return as_pixels(pillow_images(images / "val", FINISHED_SIZE)[0])


@pytest.fixture(scope="module")
def exported(images, weights, tmp_path_factory):
    @functools.cache
    def of(target, name="mobilenet_v3_small"):
        run = train(
            tmp_path_factory.mktemp(target), one_step_for(target, name, images, weights(name))
        )
        shutil.rmtree(run.output / "best")
        return run

    return of


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("target", FILES)
def test_the_runtime_gives_the_simulated_logits(target, name, exported, images, pixels, tmp_path):
    output = exported(target, name).output
    simulated = evaluate(output / "int8.safetensors", images, tmp_path)[1]["logits"]
    assert torch.equal(real_logits(target, output, pixels), simulated)
    assert len(simulated.unique(dim=0)) == len(pixels)
    assert read_metrics(output, model="int8")[-1]["top1"] > 100 / 3
    if target == "executorch":
        return
    types = {tensor.type for tensor in unpacked(output / "int8.tflite").subgraphs[0].tensors}
    assert types == {schema.TensorType.INT8, schema.TensorType.INT32}
    assert target != "litert" or left_by_xnnpack(output / "int8.tflite") == set()


@pytest.mark.parametrize(
    ("target", "env", "place"),
    [
        ("litert", LIBRARY, "LiteRT's own library"),
        ("litert", {}, "our simulation of LiteRT, as libLiteRt.so was not found"),
        ("litert_micro", LIBRARY, "our simulation of LiteRT Micro"),
        ("executorch", {}, "our simulation of ExecuTorch"),
    ],
    ids=["library", "litert", "micro", "executorch"],
)
def test_predict_opens_the_file_and_says_where(target, env, place, exported, images, pixels):
    output = exported(target).output
    result = qat_train("predict", output / FILES[target], images / "val", "--json", env=env)
    assert f"{FILES[target]} runs in {place}" in result.stderr
    found = [image["top"][0]["probability"] for image in json.loads(result.stdout)["predictions"]]
    wanted = real_logits(target, output, pixels).double().softmax(1).amax(1)
    assert found == pytest.approx(wanted.tolist(), rel=1e-12)


def test_eval_opens_both_files_of_a_run(exported, images, tmp_path):
    output = exported("litert").output
    own, stand_in = (
        evaluate(output / f"int8.{kind}", images, tmp_path) for kind in ("tflite", "onnx")
    )
    assert own[0]["top1"] == read_metrics(output, model="int8")[-1]["top1"]
    assert stand_in[0]["top1"] > 100 / 3


@pytest.mark.parametrize("target", ["litert", "executorch"])
def test_a_file_that_is_cut_short_or_has_a_wrong_bit_is_refused(target, exported, images, tmp_path):
    path, whole = tmp_path / FILES[target], (exported(target).output / FILES[target]).read_bytes()
    path.write_bytes(without_seal(whole)[:100_000])
    assert f"{path}: cannot run it: it is damaged" in refusal("predict", path, images / "val")
    path.write_bytes(whole[:100_000] + bytes([whole[100_000] ^ 1]) + whole[100_001:])
    assert "do not match their checksum" in refusal("predict", path, images / "val")


@pytest.mark.parametrize("target", ["litert_micro", "executorch"])
def test_no_damage_to_a_file_crashes_the_program(target, uneven, tmp_path):
    output, image = (
        train(tmp_path, uneven.recipe(target=target)).output,
        next(uneven.root.glob("val/*/*")),
    )
    whole, random = without_seal((output / FILES[target]).read_bytes()), np.random.default_rng(0)
    # Small whole numbers are the shapes, the indices and the offsets.
    places = np.flatnonzero(np.frombuffer(whole, np.uint32) < 200)
    codes = set()
    for _ in range(int(os.environ.get("QAT_DAMAGED_FILES", 12))):
        words = np.frombuffer(whole, np.uint32).copy()
        words[random.choice(places, 3)] = random.choice([0, 1, 3, 70, 2**32 - 1], 3)
        words.tofile(tmp_path / "damaged")
        codes.add(qat_train("predict", tmp_path / "damaged", image, code=None).returncode)
    assert {2} <= codes <= {0, 2}


def test_the_arm_target_has_full_range_weights_and_nearly_the_same_sums(uneven, tmp_path):
    arm = train(tmp_path / "arm", uneven.recipe(target="onnxruntime_arm")).output
    x86 = train(tmp_path / "x86", uneven.recipe(full_range_weights=True)).output
    assert onnx.load(arm / "int8.onnx").graph == onnx.load(x86 / "int8.onnx").graph
    logits = (
        evaluate(o / "int8.safetensors", uneven.root, tmp_path)[1]["logits"] for o in (arm, x86)
    )
    assert distance(*logits) < 1e-3


def test_a_library_that_is_not_litert_is_refused(exported, images):
    model, env = exported("litert").output / "int8.tflite", {"QAT_LITERT_LIBRARY": "libm.so.6"}
    result = qat_train("predict", model, images / "val", env=env, code=2)
    assert "QAT_LITERT_LIBRARY: this library has another interface" in result.stderr


@pytest.mark.parametrize(
    ("quantization", "stored"),
    [({"weights": {"bits": 4}}, "INT4"), ({"activations": {"bits": 16}}, "INT16")],
    ids=str,
)
def test_micro_takes_other_widths(quantization, stored, uneven, tmp_path):
    recipe = uneven.recipe(None, target="litert_micro", reconstruct={"steps": 8}, **quantization)
    recipe["runtime"]["report_images"] = 2
    output = train(tmp_path, recipe).output
    logits = real_logits("litert_micro", output, as_pixels(uneven.images))
    assert torch.equal(
        logits, evaluate(output / "int8.safetensors", uneven.root, tmp_path)[1]["logits"]
    )
    assert (logits - uneven.logits).norm() < 0.1 * (uneven.logits - uneven.logits.mean(0)).norm()
    tensors = unpacked(output / "int8.tflite").subgraphs[0].tensors
    assert sum(tensor.type == getattr(schema.TensorType, stored) for tensor in tensors) >= 7
    assert "our simulation of LiteRT Micro" in (output / "report.html").read_text()


@pytest.mark.parametrize("target", FILES)
def test_a_layer_that_never_fires_still_runs(target, uneven, tmp_path):
    model = copy.deepcopy(uneven.model)
    model.depthwise[0].weight.data *= 100
    model.depthwise[1].bias.data.fill_(-1e4)
    recipe = uneven.recipe(target=target, **NO_PASSES)
    recipe["model"]["onnx"] = export(model, tmp_path / "dead.onnx", SIZE, Export(False, 17, False))
    output = train(tmp_path, recipe).output
    logits = real_logits(target, output, as_pixels(uneven.images))
    assert torch.equal(
        logits, evaluate(output / "int8.safetensors", uneven.root, tmp_path)[1]["logits"]
    )
    assert distance(logits, model(uneven.images).detach()) < 0.1


@pytest.mark.parametrize("target", FILES)
def test_a_hardsigmoid_stops_at_1_on_a_grid_that_goes_further(target, images, tmp_path):
    torch.manual_seed(0)
    nn = torch.nn
    layers = [nn.Conv2d(3, 8, 3), nn.Hardsigmoid(), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    model = nn.Sequential(*layers, nn.Linear(8, 6)).eval()
    model[0].weight.data *= 20
    path = tmp_path / "gate.onnx"
    torch.onnx.export(model, torch.zeros(1, 3, 32, 32), path, dynamo=False)
    quantization = {"target": target, "activations": {"power_of_two": True}}
    recipe = make_recipe(images, quantization=NO_PASSES | quantization, phases=[{"kind": "ptq"}])
    output = train(tmp_path, recipe | {"model": {"onnx": path, "head": "keep"}}).output
    floats, own = (
        evaluate(output / name, images, tmp_path)[1]["logits"]
        for name in ("float.safetensors", FILES[target])
    )
    assert distance(own, floats) < 0.05


def test_a_budget_for_micro_is_that_of_its_own_file(uneven, tmp_path):
    output = train(tmp_path, uneven.recipe(target="litert_micro", budget={"size_mb": 0.029})).output
    assert (output / "int8.tflite").stat().st_size <= 29_000
    tensors = unpacked(output / "int8.tflite").subgraphs[0].tensors
    assert any(tensor.type == schema.TensorType.INT4 for tensor in tensors)


PRINTS_THE_HEADER = """
#include <cstdio>
#include "int8_model.h"
int main() {
  std::fwrite(qat_model::kPixelCodes, sizeof qat_model::kPixelCodes, 1, stdout);
  std::fwrite(&qat_model::kLogitScale, sizeof(float), 1, stdout);
  std::fwrite(qat_model::kModel, sizeof qat_model::kModel, 1, stdout);
}
"""


def test_the_header_compiles_and_is_the_model(uneven, tmp_path, capfd):
    run = train(tmp_path, uneven.recipe(target="litert_micro"))
    (tmp_path / "main.cpp").write_text(PRINTS_THE_HEADER)
    compiler = re.search(r"CMAKE_CXX_COMPILER:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text())[1]
    flags = ["-std=c++11", "-Wall", "-Werror", f"-I{run.output}"]
    subprocess.run([compiler, *flags, "main.cpp"], cwd=tmp_path, check=True)
    printed = subprocess.run([tmp_path / "a.out"], capture_output=True, check=True).stdout
    app = json.loads((run.output / "int8.json").read_text())
    assert np.frombuffer(printed[:768], np.int8).reshape(3, 256).tolist() == app["pixel_codes"]
    assert np.frombuffer(printed[768:772], np.float32) == np.float32(app["logit_scale"])

    pixels = as_pixels(uneven.images)
    wanted = real_logits("litert_micro", run.output, pixels)
    (run.output / "int8.tflite").write_bytes(printed[772:])
    assert torch.equal(real_logits("litert_micro", run.output, pixels), wanted)
    header = (run.output / "int8_model.h").read_text()
    added = {"Pad", "Conv2D", "DepthwiseConv2D", "Add", "Mean", "Reshape"}
    assert set(re.findall(r"resolver\.Add(\w+)\(\)", header)) == added

    needs = re.search(r"needs (\d+) bytes of flash for it, and (\d+) for activations", run.stderr)
    assert int(needs[1]) == len(printed) - 772
    capfd.readouterr()
    micro.Interpreter.from_bytes(printed[772:]).print_allocations()
    planned = re.search(r"Arena allocation head (\d+) bytes", "".join(capfd.readouterr()))
    assert int(needs[2]) == int(planned[1]) == (16 + 64 + 64) * (SIZE // 2) ** 2


@pytest.mark.parametrize("model", ["int8.tflite", "int8.safetensors"])
def test_trace_finds_one_changed_code_in_litert_s_dumps(model, exported, images, pixels, tmp_path):
    output, image = exported("litert").output, sorted(images.glob("val/*/*"))[0]
    qat_train("trace", output / model, image, "--output", tmp_path / "ours")
    tensors = json.loads((tmp_path / "ours" / "trace.json").read_text())["tensors"]
    codes = input_codes(output, pixels[:1])
    assert (tmp_path / "ours" / "images.bin").read_bytes() == codes.astype(np.int8).tobytes()
    names = [
        tensor.name.decode() for tensor in unpacked(output / "int8.tflite").subgraphs[0].tensors
    ]
    assert all(names[tensor["number"]] == tensor["name"] for tensor in tensors)

    dumps = all_tensors(output / "int8.tflite", codes)
    for number, dump in dumps.items():
        dump.tofile(tmp_path / f"{number}.bin")
    against = ("trace", output / model, image, "--against", tmp_path)
    assert f"all {len(tensors) - 1} dumps are as expected" in qat_train(*against).stdout
    victim = tensors[40]
    dumps[victim["number"]][0, 0, 0, 3] ^= 1
    dumps[victim["number"]].tofile(tmp_path / victim["file"])
    found = qat_train(*against, code=1).stdout
    assert found.startswith(f"{victim['name']} is the first that differs, after 39 that are equal")
    assert "in 1 of" in found and "by up to 1. At [0, 0, 0, 3]" in found
    (tmp_path / victim["file"]).write_bytes(b"abc")
    assert "it has 3 bytes" in refusal(*against)
    assert "has no dump" in refusal(*against[:-1], tmp_path / "none")
    assert "would replace the dumps" in refusal(*against, "--output", tmp_path)


@pytest.mark.parametrize(("bits", "observer"), [(8, "moving_average"), (4, "percentile")])
def test_trace_gives_an_onnx_file_s_codes(bits, observer, uneven, tmp_path):
    recipe = uneven.recipe(activations={"bits": bits, "observer": observer}, percentile=90)
    output, image = train(tmp_path, recipe).output, sorted(uneven.root.glob("val/*/*"))[0]
    qat_train("trace", output / "int8.safetensors", image, "--output", tmp_path)
    tensors = json.loads((tmp_path / "trace.json").read_text())["tensors"]
    model = onnx.load(output / "int8.onnx")
    model.graph.output.extend(
        map(onnx.helper.make_empty_tensor_value_info, (t["name"] for t in tensors))
    )
    theirs = outputs_as_written(model, {"images": uneven.images[:1].numpy()})
    assert len(tensors) == 9
    for tensor in tensors:
        ours = np.fromfile(tmp_path / tensor["file"], tensor["type"]).astype(int)
        assert np.abs(ours - theirs[tensor["name"]].flatten()).mean() < 0.05
    assert "Give the run's int8.safetensors" in refusal(
        "trace", output / "int8.onnx", image, "--output", tmp_path
    )


@pytest.mark.parametrize(
    ("model", "quantization", "cause"),
    [
        ("deit_tiny_patch16_224", {"target": "litert_micro"}, "transformer's operators"),
        ("resnet18", {"target": "litert", "activations": {"bits": 4}}, "of 8 bits throughout"),
        ("resnet18", {"target": "litert", "activations": {"bits": 16}}, "at most 8 bits"),
        (
            "resnet18",
            {"target": "executorch", "rules": [{"name": "fc", "exclude": True}]},
            "no float",
        ),
    ],
    ids=str,
)
def test_what_a_runtime_lacks_is_refused_before_training(
    model, quantization, cause, images, tmp_path
):
    recipe = make_recipe(images, model={"name": model}, quantization=quantization)
    assert cause in refusal(write_recipe(tmp_path / "r.yaml", recipe), cwd=tmp_path)
