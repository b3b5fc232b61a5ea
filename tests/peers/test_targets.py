"""Every target trains, exports, and writes what its toolchain documents."""

import functools
import json
import math
import shutil

import numpy as np
import onnx
import onnxruntime
import openvino
import pytest
import torch
from onnx import numpy_helper
from onnx_models import Export, distance, export, onnx_recipe
from peers import pillow_images
from qdq_files import (
    assert_within_rounding_noise,
    constants_of,
    quantizers_of,
    rounded_tensors,
    run_as_written,
    with_outputs,
    wrongly_rounded,
)
from replay import half_up, replay
from support import (
    CLASSES,
    FINISHED_SIZE,
    evaluate,
    one_step_for,
    read_metrics,
    read_tensors,
    train,
)
from torch import nn
from unrounding import folded_constants, wrong_constants

MODELS = ("mobilenet_v2", "mobilenet_v3_small", "resnet18")
# From each toolchain's documents: the type and range of weight codes, whether they have a scale
# for each channel, the types of activation codes, and the type of biases.
SCHEMES = {
    "x86": ("int8", (-128, 127), True, {"uint8"}, "int32"),
    "qnnpack": ("int8", (-128, 127), False, {"uint8"}, "int32"),
    "tensorrt": ("int8", (-127, 127), True, {"int8"}, "float32"),
    "openvino": ("int8", (-64, 63), True, {"int8", "uint8"}, "float32"),
    "snpe": ("uint8", (0, 255), False, {"uint8"}, "int32"),
    "vitis": ("int8", (-128, 127), False, {"int8"}, "int32"),
    "tidl": ("int8", (-128, 127), False, {"int8", "uint8"}, "int32"),
    "tengine": ("uint8", (0, 255), False, {"uint8"}, "int32"),
    "ppl_w8a16": ("uint8", (0, 255), False, {"uint16"}, "float32"),
    "ppl_cuda": ("int8", (-128, 127), True, {"int8"}, "float32"),
    "academic": ("int8", (-128, 127), True, {"uint8"}, "float32"),
    "custom": ("int8", (-128, 127), True, {"uint8"}, "int32"),
}
# These also round ties of activations up, and keep biases in 8 bits.
POWERS_OF_TWO = ("vitis", "tidl")


@pytest.fixture(scope="module")
def exported(images, weights, tmp_path_factory):
    """Gives the output folder of a target's short run."""

    @functools.cache
    def of(target, name="mobilenet_v3_small"):
        recipe = one_step_for(target, name, images, weights(name))
        output = train(tmp_path_factory.mktemp(target), recipe).output
        shutil.rmtree(output / "best")
        for large in ("float", "checkpoint"):
            (output / f"{large}.safetensors").unlink()
        return output

    return of


@pytest.fixture(scope="module")
def pixels(images):
    return pillow_images(images / "val", FINISHED_SIZE)[0].numpy()


def activation_grids(model):
    constants = constants_of(model)
    return {
        node.name.removesuffix(".codes"): (constants[node.input[1]], constants[node.input[2]])
        for node in quantizers_of(model)
    }


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("target", SCHEMES)
def test_the_export_runs_and_follows_the_simulation(
    target, name, exported, images, pixels, tmp_path
):
    output = exported(target, name)
    model = onnx.load(output / "int8.onnx")
    onnx.checker.check_model(model, full_check=True)
    simulated = evaluate(output / "int8.safetensors", images, tmp_path)[1]["logits"]
    replayed = replay(model, pixels, half_up if target in POWERS_OF_TWO else torch.round)
    if target == "ppl_w8a16":
        # The simulation's sums of such codes are rounded to float32.
        assert_within_rounding_noise(simulated, model, pixels)
    else:
        assert torch.equal(simulated, replayed["logits"])
    assert wrongly_rounded(model, pixels, replayed) == {}
    # Twice chance. The float MobileNets score only 67% to 80%, and an image is 3%.
    assert read_metrics(output, model="int8")[-1]["top1"] > 100 / 3
    with_defaults = onnxruntime.InferenceSession(output / "int8.onnx")
    assert np.isfinite(with_defaults.run(None, {"images": pixels[:2]})[0]).all()


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("target", SCHEMES)
def test_every_constant_is_the_nearest_to_its_float_value(target, name, exported, weights):
    model = onnx.load(exported(target, name) / "int8.onnx")
    folded = folded_constants(model, read_tensors(weights(name)))
    assert (
        wrong_constants(constants_of(model), folded, SCHEMES[target][1], target in POWERS_OF_TWO)
        == {}
    )


@pytest.mark.parametrize("target", SCHEMES)
def test_the_export_has_the_targets_scheme(target, exported):
    weight_type, (low, high), per_channel, activation_types, bias_type = SCHEMES[target]
    model = onnx.load(exported(target) / "int8.onnx")
    constants = constants_of(model)
    layers = [node.name for node in model.graph.node if node.op_type in ("Conv", "Gemm")]
    assert len(layers) == 54
    codes = np.concatenate([constants[f"{name}.weight.codes"].flatten() for name in layers])
    assert codes.dtype == weight_type
    if target == "tidl":
        # Its scales are rounded up to powers of two, so no weight need reach an end.
        assert low <= codes.min() < low / 2 and high / 2 < codes.max() <= high
    else:
        assert (codes.min(), codes.max()) == (low, high)
    for name in layers:
        assert constants[f"{name}.weight.scale"].ndim == per_channel
        assert weight_type == "uint8" or not constants[f"{name}.weight.zero_point"].any()
        assert constants.get(f"{name}.bias.codes", constants.get(f"{name}.bias")).dtype == bias_type

    grids = activation_grids(model)
    assert {zero_point.dtype.name for _, zero_point in grids.values()} == activation_types
    if "int8" in activation_types:
        assert not any(zero_point for _, zero_point in grids.values())
    if target in POWERS_OF_TWO:
        scales = [value for name, value in constants.items() if name.endswith(".scale")]
        assert all(math.frexp(scale)[0] == 0.5 for scale in scales)
        for biases in (constants[f"{name}.bias.codes"] for name in layers):
            assert np.abs(biases).max() <= 128 * np.gcd.reduce(biases)
            assert target == "vitis" or np.abs(biases).max() < 2**15


def test_each_target_quantizes_where_its_runtime_does(exported):
    def names(target):
        return activation_grids(onnx.load(exported(target) / "int8.onnx")).keys()

    block = "features.5.block"
    places = {
        f"{block}.0.0.before_activation": {"x86"},
        f"{block}.3.0.before_add": {"x86", "openvino"},
        f"{block}.2.fc2.output": {"x86", "openvino", "tensorrt"},
        f"{block}.0.0.output": {"x86", "openvino", "tensorrt", "academic"},
        "classifier.3.output": {"x86"},
    }
    for place, targets in places.items():
        assert {
            t for t in ("x86", "openvino", "tensorrt", "academic") if place in names(t)
        } == targets


def test_x86_fits_ranges_to_7_bits_and_is_fbgemm(exported):
    model = onnx.load(exported("x86") / "int8.onnx")
    grids, wide = (
        activation_grids(m) for m in (model, onnx.load(exported("qnnpack") / "int8.onnx"))
    )
    assert grids["input.output"][0] == pytest.approx(wide["input.output"][0] * 255 / 127)
    assert grids["features.5.block.2.fc2.output"] == (1 / 256, 0)
    assert "Clip" not in {node.op_type for node in model.graph.node}
    assert onnx.load(exported("fbgemm") / "int8.onnx").graph == model.graph


def run_in_openvino(model, pixels):
    """Requires every layer to run in integers."""
    core = openvino.Core()
    read = core.read_model(model.SerializeToString())
    compiled = core.compile_model(read, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    facts = [node.get_rt_info() for node in compiled.get_runtime_model().get_ordered_ops()]
    precisions = [
        fact["runtimePrecision"].astype(str)
        for fact in facts
        if fact["layerType"].astype(str) in ("Convolution", "FullyConnected")
    ]
    assert len(precisions) == sum(node.op_type in ("Conv", "Gemm") for node in model.graph.node)
    assert set(precisions) <= {"u8", "i8"}
    return compiled(pixels)


@pytest.mark.parametrize("name", MODELS)
def test_openvino_runs_its_export_in_integers(name, exported, pixels):
    model = onnx.load(exported("openvino", name) / "int8.onnx")
    every_layer = run_in_openvino(with_outputs(model, rounded_tensors(model)), pixels)
    assert wrongly_rounded(model, pixels, every_layer) == {}
    # Asked only for the logits, it fuses more, and its codes differ.
    logits = torch.tensor(run_in_openvino(model, pixels)["logits"])
    assert_within_rounding_noise(logits, model, pixels)


def with_quantizers(plain, grids):
    """What a toolchain makes of a float file and a scale and zero point for each named tensor."""
    nodes = []
    for node in [onnx.helper.make_node("Identity", ["given"], ["images"]), *plain.graph.node]:
        name = node.output[0]
        nodes.append(node)
        if name not in grids:
            continue
        node.output[0] = f"{name}/float"
        grid = [f"{name}/scale", f"{name}/zero_point"]
        plain.graph.initializer.extend(map(numpy_helper.from_array, grids.pop(name), grid))
        nodes.append(
            onnx.helper.make_node("QuantizeLinear", [node.output[0], *grid], [f"{name}/q"])
        )
        nodes.append(onnx.helper.make_node("DequantizeLinear", [f"{name}/q", *grid], [name]))
    assert not grids, "these name no tensor"
    graph = onnx.helper.make_graph(
        nodes, "quantized", plain.graph.input, plain.graph.output, plain.graph.initializer
    )
    graph.input[0].name = "given"
    return onnx.helper.make_model(graph, opset_imports=plain.opset_import, ir_version=7)


def assert_same_model(output, plain, grids, pixels):
    model = onnx.load(output / "int8.onnx")
    # A scale that went through a range may be off by one float32 rounding, which would flip codes.
    scales = np.array([scale for scale, _ in activation_grids(model).values()])
    for name, (scale, zero_point) in grids.items():
        nearest = scales[np.abs(scales - scale).argmin()]
        assert abs(nearest - scale) <= np.spacing(scale), name
        grids[name] = (nearest, zero_point)
    assert torch.equal(
        run_as_written(with_quantizers(plain, grids), pixels), run_as_written(model, pixels)
    )


@pytest.mark.parametrize("name", ["mobilenet_v3_small", "resnet18"])
def test_tensorrts_ranges_make_the_plain_file_the_same_model(name, exported, pixels):
    output = exported("tensorrt", name)
    ranges = json.loads((output / "ranges.json").read_text())["tensorrt"]["blob_range"]
    nodes = onnx.load(output / "plain.onnx").graph.node
    assert {node.input[0] for node in nodes if node.op_type in ("Conv", "Gemm")} <= ranges.keys()
    grids = {name: (np.float32(top / 127), np.int8(0)) for name, top in ranges.items()}
    assert_same_model(output, onnx.load(output / "plain.onnx"), grids, pixels)


def test_snpes_encodings_make_the_plain_file_the_same_model(exported, pixels):
    output = exported("snpe")
    encodings = json.loads((output / "encodings.json").read_text())
    plain = onnx.load(output / "plain.onnx")
    constants = constants_of(plain)
    assert len(encodings["param_encodings"]) == 2 * 54
    for name, (entry,) in encodings["param_encodings"].items():
        assert entry["bitwidth"] == (32 if name.endswith("bias") else 8)
        steps = constants[name] / entry["scale"]
        ends = entry["offset"], entry["offset"] + 2 ** entry["bitwidth"] - 1
        assert np.allclose(steps, steps.round().clip(*ends), atol=1e-3)
    grids = {}
    for name, (entry,) in encodings["activation_encodings"].items():
        ends = np.array([0, 2 ** entry["bitwidth"] - 1]) + entry["offset"]
        assert [entry["min"], entry["max"]] == pytest.approx(ends * entry["scale"])
        grids[name] = (np.float32(entry["scale"]), np.uint8(-entry["offset"]))
    assert_same_model(output, plain, grids, pixels)


def test_tis_clips_make_the_same_model(exported, pixels):
    output = exported("tidl")
    clipped = onnx.load(output / "clip.onnx")
    assert not {node.op_type for node in clipped.graph.node} & {
        "QuantizeLinear",
        "DequantizeLinear",
    }
    constants = constants_of(clipped)
    grids = {}
    for node in clipped.graph.node:
        if node.op_type == "Clip":
            low, high = (constants[name] for name in node.input[1:])
            assert low in (0, -high)
            grids[node.output[0]] = (
                np.float32((high - low) / 256),
                np.int8(0) if low else np.uint8(0),
            )
    assert_same_model(output, clipped, grids, pixels)


def read_as_tengine(table):
    """A name ends at a line's first space, and the zero point follows its last."""
    rows = [line.split(" ") for line in table.splitlines()]
    return {row[0]: (np.float32(row[1]), np.uint8(float(row[-1]))) for row in rows}


def without_gates(plain, grids):
    """Toolchains fuse a gate with its product, so they do not round it."""
    gates = {node.output[0] for node in plain.graph.node if node.op_type == "HardSigmoid"}
    return {name: grid for name, grid in grids.items() if name not in gates or ".fc2" in name}


@pytest.mark.parametrize("name", MODELS)
def test_tengines_table_makes_the_plain_file_the_same_model(name, exported, pixels):
    output = exported("tengine", name)
    plain, grids = (
        onnx.load(output / "plain.onnx"),
        read_as_tengine((output / "table.scale").read_text()),
    )
    assert grids.keys() == {"images", *(node.output[0] for node in plain.graph.node)}
    trained = constants_of(onnx.load(output / "int8.onnx"))
    # It fits each layer's weights again, from their extremes.
    for node in plain.graph.node:
        if node.op_type in ("Conv", "Gemm"):
            scale = np.ptp(constants_of(plain)[node.input[1]]) / 255
            assert scale == pytest.approx(trained[f"{node.input[1]}.scale"], rel=1e-6)
    assert_same_model(output, plain, without_gates(plain, grids), pixels)


def read_as_ppl(text):
    """Its parser copies doubles as they are, so a whole number in their place would be garbage."""
    document = json.loads(text)
    assert document.keys() <= {"quant_info", "op_info"}
    scales = {}
    for name, info in document["quant_info"].items():
        assert info["per_channel"] == isinstance(info["tensor_max"], list)
        top, bottom, _ = (np.array(info[key]) for key in ("tensor_max", "tensor_min", "scale"))
        assert top.dtype == bottom.dtype == np.float64
        assert not (top + bottom).any()
        scales[name] = np.float32((top - bottom) / (2 ** info["bit_width"] - 1))
    return scales, {name: info["data_type"] for name, info in document["op_info"].items()}


@pytest.mark.parametrize("name", ["mobilenet_v3_small", "resnet18"])
def test_ppls_file_makes_the_plain_one_the_same_model(name, exported, pixels):
    output = exported("ppl_cuda", name)
    plain, (scales, types) = (
        onnx.load(output / "plain.onnx"),
        read_as_ppl((output / "quant.json").read_text()),
    )
    layers = [node for node in plain.graph.node if node.op_type in ("Conv", "Gemm")]
    assert types == {layer.name: "INT8" for layer in layers}
    trained = constants_of(onnx.load(output / "int8.onnx"))
    for layer in layers:
        assert {layer.input[0], layer.output[0]} <= scales.keys()
        assert np.array_equal(scales.pop(layer.input[1]), trained[f"{layer.input[1]}.scale"])
    grids = {name: (scale, np.int8(0)) for name, scale in scales.items()}
    assert_same_model(output, plain, without_gates(plain, grids), pixels)


def test_vitis_has_the_dpus_divisors_and_slope(images, tmp_path):
    torch.manual_seed(0)
    layers = [nn.Conv2d(3, 8, 3), nn.LeakyReLU(0.1), nn.AvgPool2d(3), nn.AdaptiveAvgPool2d(1)]
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(8, len(CLASSES)))
    path = export(model, tmp_path / "model.onnx", 23, Export(dynamo=False, opset=17))
    recipe = onnx_recipe(
        path, images, 23, quantization={"target": "vitis"}, phases=[{"kind": "ptq"}]
    )
    output = train(tmp_path, recipe).output
    file = onnx.load(output / "int8.onnx")
    gains = [gain for name, gain in constants_of(file).items() if name.endswith(".gain")]
    assert gains == [9 * 7 / 64, 49 * 21 / 1024]
    (leaky,) = (node for node in file.graph.node if node.op_type == "LeakyRelu")
    assert leaky.attribute[0].f == 26 / 256
    logits = (
        evaluate(output / f"int8.{kind}", images, tmp_path)[1]["logits"]
        for kind in ("onnx", "safetensors")
    )
    assert distance(*logits) < 0.05


def test_the_calibration_table_has_nnis_keys(exported):
    output = exported("tengine")
    row = json.loads((output / "calibration.json").read_text())["features.0.0"]
    model = onnx.load(output / "int8.onnx")
    constants, grids = constants_of(model), activation_grids(model)
    expected = {"weight_bits": 8, "input_bits": 8, "output_bits": 8}
    expected["weight_scale"] = [pytest.approx(constants["features.0.0.weight.scale"])]
    expected["weight_zero_point"] = [constants["features.0.0.weight.zero_point"]]
    for side, name in (("input", "input.output"), ("output", "features.0.0.output")):
        scale, zero_point = map(float, grids[name])
        expected[f"tracked_min_{side}"] = pytest.approx(-zero_point * scale)
        expected[f"tracked_max_{side}"] = pytest.approx((255 - zero_point) * scale)
    assert row == expected
