"""Fused blocks and their quantizers, against PyTorch's QAT modules and observers."""

from pathlib import Path
from typing import Any

import pytest
import torch
from peers import assert_as_accurate
from small_model import (
    AO,
    BLOCKS,
    FUSED,
    GRIDS,
    SmallModel,
    fitted_weight_scales,
    given_grids,
    probe_small,
    small_batches,
)
from support import Tensors, make_recipe, normalized, under
from torch import nn

# Codes go up to 255, so float32 sums are good to about 1e-4 of a step.
TIE_WIDTH = 1e-3


class Observed(SmallModel):
    """Notes the range that each quantizer sees, as its extents below and above zero."""

    def __init__(self) -> None:
        super().__init__()
        self.extents: Tensors = {}

    def quantized(self, name: str, values: torch.Tensor) -> torch.Tensor:
        self.extents[name] = torch.stack([-values.min(), values.max()]).clamp_min(0).detach()
        return values


class Quantized(Observed):
    """Requires each of our outputs to have PyTorch's codes, but for ties, and goes on with ours."""

    def __init__(self, ours: Tensors) -> None:
        super().__init__()
        self.ours = ours
        self.ties: Tensors = {}
        self.clipping: set[str] = set()

    def quantized(self, name: str, values: torch.Tensor) -> torch.Tensor:
        super().quantized(name, values)
        scale, zero_point = float(torch.tensor(GRIDS[name][0])), GRIDS[name][1]
        result = torch.fake_quantize_per_tensor_affine(values, scale, zero_point, 0, 255)
        if (result - values).abs().max() > scale:
            self.clipping.add(name)
        node, _, place = name.partition(".")
        ties = ((values / scale) % 1 - 0.5).abs() < TIE_WIDTH
        ties = self.ties[node] = ties | self.ties.get(node, False)
        if place == "before_add":
            return result

        ours = self.ours[f"output/{node}"].permute(0, 3, 1, 2)
        steps = ((ours - result) / scale).abs()
        assert ties.float().mean() < 0.05, name
        assert steps[~ties].max() < TIE_WIDTH, name
        assert steps.max() < 2 + TIE_WIDTH, name
        codes = (ours / scale).round().to(values.dtype)
        return codes * scale + (result - result.detach())


def peer_step(model: Quantized, inputs: Tensors, frozen: bool, dtype: torch.dtype) -> Tensors:
    model.to(dtype).quantize_weights(inputs)
    if frozen:
        model.apply(FUSED.freeze_bn_stats)
    logits = model(normalized(inputs["images"][0], dtype))
    loss: Any = nn.functional.cross_entropy(logits, inputs["labels"][0])
    loss.backward()
    gradients: dict[str, Any] = {name: value.grad for name, value in model.named_parameters()}
    return {
        "output/head": logits.detach()[:, None, None],
        **{f"0/gradient/{name}": gradient for name, gradient in gradients.items()},
        **{f"0/state/{name}": t for name, t in model.float_state().items() if "running" in name},
    }


@pytest.mark.parametrize("kind", ["qat", "freeze_bn"])
def test_gradients_in_integers_are_pytorchs_to_eleven_bits(kind: str, tmp_path: Path) -> None:
    state = SmallModel().float_state()
    inputs = small_batches(1) | state | fitted_weight_scales(state) | given_grids()
    ours = probe_small(tmp_path, make_recipe(phases=[{"kind": kind, "steps": 1}]), inputs)
    for name, exact in peer_step(
        Quantized(ours), inputs, kind == "freeze_bn", torch.float64
    ).items():
        assert (ours[name] - exact).norm() <= 2**-11 * exact.norm() + 1e-6, name


@pytest.mark.parametrize("kernels", ["fused", "reference"])
@pytest.mark.parametrize("weight_reach", [1.0, 0.7], ids=["whole_weights", "clipped_weights"])
@pytest.mark.parametrize("kind", ["qat", "freeze_bn"])
def test_outputs_and_gradients_match_pytorch_given_the_same_scales(
    kind: str, weight_reach: float, kernels: str, tmp_path: Path
) -> None:
    state = SmallModel().float_state()
    scales = {name: weight_reach * scale for name, scale in fitted_weight_scales(state).items()}
    inputs = small_batches(1) | state | scales | given_grids()
    recipe = make_recipe(
        phases=[{"kind": kind, "steps": 1}], runtime={"kernels": kernels, "precision": "fp32"}
    )
    ours = probe_small(tmp_path, recipe, inputs)

    peer = Quantized(ours)
    single = peer_step(Quantized(ours), inputs, kind == "freeze_bn", torch.float32)
    double = peer_step(peer, inputs, kind == "freeze_bn", torch.float64)
    assert_as_accurate(ours, single, double)

    # The inputs did reach the cases that they are meant for.
    assert peer.clipping >= GRIDS.keys() - {"expand.output"}
    assert peer.extents["expand.output"][1] == 6
    if weight_reach < 1:
        for block in BLOCKS:
            assert (ours[f"0/gradient/{block.name}.weight"] == 0).float().mean() > 0.1


def assert_grid_fits_range(state: Tensors, name: str) -> None:
    observer = AO.MinMaxObserver(dtype=torch.quint8)
    observer(state[f"{name}.range"] * torch.tensor([-1, 1]))
    scale, zero_point = observer.calculate_qparams()
    torch.testing.assert_close(state[f"{name}.scale"], scale[0], rtol=1e-6, atol=0)
    assert state[f"{name}.zero_point"] == zero_point, name


@pytest.mark.parametrize("kind", ["qat", "freeze_bn"])
def test_a_step_moves_ranges_towards_what_it_saw(kind: str, tmp_path: Path) -> None:
    start = SmallModel().float_state()
    inputs = small_batches(1) | start | fitted_weight_scales(start) | given_grids()
    phases = [{"kind": kind, "steps": 1, "lr": 0.1}]
    ours = probe_small(
        tmp_path, make_recipe(phases=phases, quantization={"range_momentum": 0.25}), inputs
    )
    peer = Quantized(ours)
    peer_step(peer, inputs, kind == "freeze_bn", torch.float32)

    state = under("0/state/", ours)
    for name, seen in peer.extents.items():
        torch.testing.assert_close(state[f"{name}.range"], inputs[f"{name}.range"].lerp(seen, 0.25))
        assert_grid_fits_range(state, name)
    for name, scales in fitted_weight_scales(state).items():
        torch.testing.assert_close(state[name], scales, rtol=1e-6, atol=0)


def test_calibration_takes_the_ranges_of_the_float_model(tmp_path: Path) -> None:
    peer = Observed()
    inputs = small_batches(1) | peer.float_state()
    recipe = make_recipe(phases=[{"kind": "freeze_ranges", "steps": 1}])
    state = under("0/state/", probe_small(tmp_path, recipe, inputs))

    peer(normalized(inputs["images"][0]))
    assert peer.extents.keys() == GRIDS.keys()
    for name, seen in peer.extents.items():
        torch.testing.assert_close(state[f"{name}.range"], seen)
        assert_grid_fits_range(state, name)
