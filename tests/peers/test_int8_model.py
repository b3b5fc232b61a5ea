"""The exported model is the simulated one, and ONNX Runtime runs it in integers."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

import onnx
import onnxruntime
import pytest
import torch
from onnx import numpy_helper
from peers import assert_as_accurate, onnx_runtime_logits, pillow_images, torchvision_model
from qdq_files import constants_of
from support import (
    CLASSES,
    FINISHED_SIZE,
    Run,
    Tensors,
    evaluate,
    make_recipe,
    read_metrics,
    read_tensors,
    train,
)
from torch import nn
from unrounding import folded_constants, one_batch, unrounded, wrong_constants

FUSED_OPERATORS = {
    "mobilenet_v2": {"QLinearConv": 52, "QLinearAdd": 10},
    # Each of its 19 hardswishes is an add and a product, as is each of its 9 gates.
    "mobilenet_v3_small": {
        "QLinearConv": 52,
        "QLinearAdd": 6 + 28,
        "QLinearMul": 28,
        "QLinearGlobalAveragePool": 10,
        "QGemm": 2,
    },
    "resnet18": {"QLinearConv": 20, "QLinearAdd": 8, "MaxPool": 1},
}


@pytest.fixture(params=FUSED_OPERATORS, scope="module")
def name(request: pytest.FixtureRequest) -> str:
    return str(request.param)


@pytest.fixture(scope="module")
def output(name: str, finished: Callable[[str], Run]) -> Path:
    return finished(name).output


@pytest.fixture(scope="module")
def simulated(output: Path, images: Path, tmp_path_factory: pytest.TempPathFactory) -> torch.Tensor:
    _, tensors = evaluate(output / "int8.safetensors", images, tmp_path_factory.mktemp("eval"))
    logits = tensors["logits"]
    # Equal logits would prove nothing if they did not depend on the image.
    assert len(set(logits.flatten().tolist())) > 0.9 * logits.numel()
    assert (logits.argmax(1) == tensors["labels"]).float().mean() > 0.5
    return logits


@pytest.mark.parametrize(
    ("file", "batch_size"), [("int8.onnx", 1), ("int8.onnx", 64), ("checkpoint.safetensors", 7)]
)
def test_eval_gives_the_simulated_logits_bit_for_bit(
    file: str, batch_size: int, output: Path, simulated: torch.Tensor, images: Path, tmp_path: Path
) -> None:
    _, tensors = evaluate(output / file, images, tmp_path, "--batch-size", batch_size)
    assert torch.equal(tensors["logits"], simulated)


@pytest.mark.parametrize("batch_size", [1, 7, 30])
def test_pillow_and_default_onnx_runtime_give_the_simulated_logits_bit_for_bit(
    batch_size: int, output: Path, simulated: torch.Tensor, images: Path
) -> None:
    pixels, _ = pillow_images(images / "val", FINISHED_SIZE)
    assert torch.equal(onnx_runtime_logits(output / "int8.onnx", pixels, batch_size), simulated)


def test_the_codes_are_the_nearest_to_the_trained_weights(output: Path) -> None:
    model = onnx.load(output / "int8.onnx")
    folded = folded_constants(model, read_tensors(output / "checkpoint.safetensors"))
    constants = constants_of(model)
    for key, values in folded.items():
        # The weights went on moving after their scales froze, so the largest may be clipped.
        limit = 127 if abs(constants[f"{key}.codes"]).max() > 64 else 64
        assert wrong_constants(constants, {key: values}, (-limit, limit)) == {}


def test_without_its_rounding_the_int8_model_is_torchvisions(
    name: str, weights: Callable[[str], Path], images: Path, tmp_path: Path
) -> None:
    sections, pixels = one_batch(images, FINISHED_SIZE, tmp_path / "batch")
    given = {"name": name, "weights": weights(name)}
    recipe = make_recipe(model=given, phases=[{"kind": "ptq"}], **sections)
    bare = unrounded(train(tmp_path, recipe).output, pixels)
    assert bare.misfits == {}

    model = torchvision_model(name).eval()
    model.load_state_dict(read_tensors(weights(name)))
    with torch.no_grad():
        single, double = model(pixels), model.double()(pixels.double())
    assert_as_accurate(*({"logits": logits} for logits in (bare.logits, single, double)))


def test_the_log_has_the_same_score_for_both(output: Path) -> None:
    simulated, exported = (read_metrics(output, model=model) for model in ("simulated", "int8"))
    assert len(exported) == 3
    assert all(row.pop("quantizers") for row in simulated)
    assert [row | {"model": "int8"} for row in simulated[1:]] == exported


def test_the_file_is_standard_onnx_for_any_batch_size(output: Path) -> None:
    model = onnx.load(output / "int8.onnx")
    onnx.checker.check_model(model, full_check=True)
    assert {node.domain for node in model.graph.node} == {""}
    session = onnxruntime.InferenceSession(output / "int8.onnx")
    assert [(end.type, end.shape) for end in session.get_inputs() + session.get_outputs()] == [
        ("tensor(float)", ["batch", 3, FINISHED_SIZE, FINISHED_SIZE]),
        ("tensor(float)", ["batch", len(CLASSES)]),
    ]


def test_no_operator_stays_in_float(name: str, output: Path, tmp_path: Path) -> None:
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    onnxruntime.InferenceSession(output / "int8.onnx", options)
    nodes = onnx.load(tmp_path / "optimized.onnx").graph.node
    counts = Counter(node.op_type.removeprefix("Nhwc") for node in nodes)
    for moves_data in ("Transpose", "Flatten", "Reshape"):
        del counts[moves_data]
    # With one QuantizeLinear and no DequantizeLinear, MaxPool too can only be reading codes.
    ends = {"QuantizeLinear": 1, "QLinearGlobalAveragePool": 1, "QGemm": 1}
    assert counts == ends | FUSED_OPERATORS[name]


def largest_codes(name: str, path: Path) -> dict[bool, set[int]]:
    """The largest weight codes of the channels, for depthwise layers (True) and the others."""
    codes = {tensor.name: tensor for tensor in onnx.load(path).graph.initializer}
    largest: dict[bool, set[int]] = {True: set(), False: set()}
    for key, module in torchvision_model(name).named_modules():
        if isinstance(module, nn.Conv2d | nn.Linear):
            rows = torch.tensor(numpy_helper.to_array(codes[f"{key}.weight.codes"])).flatten(1)
            assert rows.dtype == torch.int8
            largest[getattr(module, "groups", 1) > 1] |= set(rows.int().abs().amax(1).tolist())
    return largest


def test_no_pair_of_dense_weights_can_saturate_16_bits(name: str, output: Path) -> None:
    largest = largest_codes(name, output / "int8.onnx")
    assert 2 * 255 * max(largest[False]) < 2**15
    assert max(largest[False]) == 64
    assert max(largest[True], default=127) == 127


def test_full_range_weights_use_all_eight_bits(images: Path, tmp_path: Path) -> None:
    phases = [{"kind": "qat", "steps": 1}]
    recipe = make_recipe(images, phases=phases, quantization={"full_range_weights": True})
    path = train(tmp_path, recipe).output / "int8.onnx"
    assert largest_codes("mobilenet_v2", path) == {True: {127}, False: {127}}


def test_export_keeps_the_scales_of_training(output: Path) -> None:
    state = read_tensors(output / "checkpoint.safetensors")
    integers = read_tensors(output / "int8.safetensors")
    constants: Tensors = {
        tensor.name.replace(".weight.scale", ".weight_scale"): torch.tensor(
            numpy_helper.to_array(tensor)
        )
        for tensor in onnx.load(output / "int8.onnx").graph.initializer
    }
    names = [key for key in state if key.endswith(("scale", "zero_point"))]
    assert len(names) > 60
    for key in names:
        assert torch.equal(integers[key].float(), state[key]), key
        assert torch.equal(constants[key].float(), state[key]), key
