"""Channels that break a naive fold: gamma or weights that are zero, tiny or negative."""

from collections.abc import Callable
from pathlib import Path

import onnx
import onnxruntime
import pytest
import torch
from peers import pillow_images
from small_model import BLOCKS, Block, SmallModel, probe_small, small_batches
from support import (
    FINISHED_SIZE,
    PHASE_KINDS,
    Tensors,
    evaluate,
    make_recipe,
    read_tensors,
    train,
    write_tensors,
)

GAMMAS = torch.tensor([1e-42, 1e-30, -1e-20, 1e-12, 1e-7, -1e-5, -2])
# Of MobileNetV2: a dense layer, a depthwise one, the layer that feeds each, and its batch norm.
LAYERS = {
    "features.18.0": ("features.17.conv.2", "features.18.1"),
    "features.1.conv.0.0": ("features.0.0", "features.1.conv.0.1"),
}
BETA = 1.5


def zero_channel(block: Block) -> int:
    """A zero gamma in a depthwise channel would stop the gradient of the one that feeds it."""
    return 9 if block.depthwise else 0


def with_extreme_gammas() -> Tensors:
    state = SmallModel().float_state()
    for block in BLOCKS:
        gammas, betas = state[f"{block.name}.bn.weight"], state[f"{block.name}.bn.bias"]
        gammas[1 : 1 + len(GAMMAS)] = GAMMAS
        betas[1:3] = 0
        gammas[zero_channel(block)] = 0
        # Above zero, or ReLU would rightly stop the gradient of a constant channel.
        betas[zero_channel(block)] = 0.5
    return state


@pytest.mark.parametrize("kernels", ["fused", "reference"])
@pytest.mark.parametrize("kind", PHASE_KINDS)
def test_any_gamma_stays_finite_and_zero_can_grow_back(
    kind: str, kernels: str, tmp_path: Path
) -> None:
    phases = [{"kind": kind, "steps": 3, "lr": 0.01}]
    recipe = make_recipe(phases=phases, runtime={"kernels": kernels})
    ours = probe_small(tmp_path, recipe, small_batches(3) | with_extreme_gammas())

    assert [name for name, tensor in ours.items() if not tensor.isfinite().all()] == []
    for name, tensor in ours.items():
        # A division by a tiny gamma can be finite and still wreck the next step.
        assert "/gradient/" not in name or tensor.abs().max() < 100, name
        assert not name.endswith("scale") or (tensor > 0).all(), name
    for block in BLOCKS:
        assert ours[f"0/gradient/{block.name}.bn.weight"][zero_channel(block)] != 0, block.name
        assert ours[f"0/state/{block.name}.bn.weight"][zero_channel(block)] != 0, block.name


def test_a_zero_gamma_leaves_its_statistics_true(tmp_path: Path) -> None:
    inputs = small_batches(1) | with_extreme_gammas()
    exact, ours = (
        probe_small(tmp_path, make_recipe(phases=[{"kind": kind, "steps": 1}]), inputs)
        for kind in ("float", "qat")
    )
    # The stem sees the same images in both, but for noise of 1/255 of their range.
    for name in ("0/state/stem.bn.running_mean", "0/state/stem.bn.running_var"):
        torch.testing.assert_close(ours[name][:5], exact[name][:5], rtol=0, atol=1e-3)


def layer_outputs(path: Path, images: torch.Tensor) -> Tensors:
    model = onnx.load(path)
    names = [f"{layer}.output" for layer in LAYERS]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    outputs = session.run(names, {session.get_inputs()[0].name: images.numpy()})
    return dict(zip(LAYERS, map(torch.from_numpy, outputs), strict=True))


@pytest.mark.parametrize("kind", ["qat", "freeze_bn", "freeze_ranges"])
def test_a_near_zero_channel_exports_as_its_bias(
    kind: str, images: Path, weights: Callable[[str], Path], tmp_path: Path
) -> None:
    state = read_tensors(weights("mobilenet_v2"))
    for layer, (_, norm) in LAYERS.items():
        state[f"{norm}.weight"][:3] = torch.tensor([0, 1e-9, -1e-20])
        state[f"{layer}.weight"][3] *= 1e-12
        state[f"{layer}.weight"][4] = 0
        state[f"{norm}.running_mean"][3:5] = 0
        state[f"{norm}.bias"][:5] = BETA
    recipe = make_recipe(
        images,
        model={"weights": write_tensors(tmp_path / "weights.safetensors", state)},
        data={"image_size": FINISHED_SIZE},
        phases=[{"kind": kind, "steps": 1, "lr": 0}],
    )
    output = train(tmp_path, recipe).output

    integers = read_tensors(output / "int8.safetensors")
    outputs = layer_outputs(output / "int8.onnx", pillow_images(images / "val", FINISHED_SIZE)[0])
    for layer, (source, _) in LAYERS.items():
        codes = integers[f"{layer}.bias"][:5].double()
        scales = integers[f"{source}.output.scale"] * integers[f"{layer}.weight_scale"][:5]
        # Half of an int32 is left for the sum that the bias joins.
        assert codes.abs().max() <= 2**30
        assert (codes * scales).tolist() == pytest.approx([BETA] * 5, rel=1e-5)
        assert (outputs[layer][:, :5] - BETA).abs().max() <= 0.51 * integers[
            f"{layer}.output.scale"
        ]
    simulated, exported = (
        evaluate(output / file, images, tmp_path)[1] for file in ("int8.safetensors", "int8.onnx")
    )
    assert torch.equal(simulated["logits"], exported["logits"])
