"""Each quantizer's values and gradients: against PyTorch's, or else the formulas of its paper."""

import math
from dataclasses import dataclass

import pytest
import tiny_model
import torch
from support import differing, make_recipe, probe, probe_ranks, random_batches, under
from tiny_model import CLASS_COUNT, CONVOLUTIONS, METADATA, SIZE, float_state, norm_factors
from torch.nn import functional

QUANTIZERS = ("fixed", "lsq", "lsq_plus", "pact", "pact2", "tqt", "dsq", "dorefa")
LEARNED = ("lsq", "lsq_plus", "pact", "tqt")
POWERS_OF_TWO = ("pact2", "tqt")
LAYERS = (*CONVOLUTIONS, "head")
WEIGHT_DECAY = 0.01
RANGE_LR = 0.02
# Scales and affine zero points for 4 bits, narrow enough to clip.
GRIDS = {
    "input.output": (0.2137, 7),
    "stem.output": (0.1173, 0),
    "depthwise.before_activation": (0.1931, 6),
    "depthwise.output": (0.0971, 2),
    "project.before_add": (0.1213, 9),
    "project.output": (0.1877, 4),
    "pool.output": (0.1319, 3),
    "head.output": (0.3533, 8),
}


@dataclass
class Grid:
    """In float32, as PyTorch's operators want. For weights, `scale` has a value for each row."""

    scale: torch.Tensor
    zero_point: torch.Tensor
    low: int
    high: int

    def ends(self):
        return (self.low - self.zero_point) * self.scale, (self.high - self.zero_point) * self.scale


def straight_through(rounded, values):
    return values + (rounded - values).detach()


def observed(x, grid):
    if x.dim() == 2 and len(grid.scale) > 1:
        arguments = (grid.scale.detach(), grid.zero_point.int(), 0, grid.low, grid.high)
        return torch.fake_quantize_per_channel_affine(x, *arguments)
    scale, zero_point = grid.scale.item(), int(grid.zero_point.item())
    return torch.fake_quantize_per_tensor_affine(x, scale, zero_point, grid.low, grid.high)


def lsq(x, grid):
    ends = (grid.low, grid.high, 1.0)
    if len(grid.scale) > 1:
        return torch._fake_quantize_learnable_per_channel_affine(
            x, grid.scale, grid.zero_point, 0, *ends
        )
    return torch._fake_quantize_learnable_per_tensor_affine(x, grid.scale, grid.zero_point, *ends)


def pact(x, grid):
    low, high = (end[:, None] for end in grid.ends())
    clipped = torch.where(x <= low, low, torch.where(x >= high, high, x))
    step = grid.scale[:, None]
    return straight_through((clipped / step).round() * step, clipped)


def tqt(x, grid):
    """Equations 4 to 8 of the paper. The scale here is already 2^ceil(log2 t) / 2^(b-1)."""
    step = grid.scale[:, None]
    codes = straight_through((x / step).round(), x / step)
    inside = (codes >= grid.low) & (codes <= grid.high)
    return torch.where(inside, codes, codes.detach().clamp(grid.low, grid.high)) * step


def dsq(x, grid):
    """Equations 3 to 6 of the paper, with alpha = 0.4."""
    low, high = (end[:, None] for end in grid.ends())
    step = grid.scale[:, None]
    interval = ((x - low) / step).floor().detach()
    middle = low + (interval + 0.5) * step
    soft = torch.tanh(math.log(2 / 0.4 - 1) / step * (x - middle)) / (1 - 0.4)
    inside = low + step * (interval + (straight_through(soft.sign(), soft) + 1) / 2)
    return torch.where(x < low, low, torch.where(x > high, high, inside))


PEERS = {"lsq": lsq, "lsq_plus": lsq, "pact": pact, "tqt": tqt, "dsq": dsq}


class Peer:
    def __init__(self, quantizer, per_channel, folds):
        self.quantizer, self.folds = quantizer, folds
        self.state = {name: tensor.double() for name, tensor in float_state().items()}
        self.grids = {name: self.activation_grid(name) for name in GRIDS}
        for name in LAYERS:
            largest = self.folded(name, self.state[f"{name}.weight"]).flatten(1).abs().amax(1)
            scale = (largest if per_channel else largest.amax(0, True)).float() / 9.3
            self.grids[name] = Grid(self.allowed(scale), torch.zeros_like(scale), -8, 7)

    def allowed(self, scale):
        return 2 ** scale.log2().round() if self.quantizer in POWERS_OF_TWO else scale

    def activation_grid(self, name):
        scale, zero_point = (torch.tensor([float(value)]) for value in GRIDS[name])
        if self.quantizer not in POWERS_OF_TWO or name == "stem.output":
            return Grid(self.allowed(scale), zero_point, 0, 15)
        return Grid(self.allowed(scale), torch.zeros(1), -8, 7)

    def given_state(self):
        state = float_state()
        for name, grid in self.grids.items():
            if name in LAYERS:
                state[f"{name}.weight_scale"] = grid.scale.expand(len(state[f"{name}.weight"]))
                continue
            state[f"{name}.scale"], state[f"{name}.zero_point"] = grid.scale[0], grid.zero_point[0]
            state[f"{name}.range"] = torch.cat(grid.ends()).abs()
        return state

    def folded(self, name, weights):
        weights = weights.tanh() if self.quantizer == "dorefa" else weights
        return weights * norm_factors(self.state, name) if self.folds else weights

    def quantize(self, name, values):
        grid = self.grids[name]
        # DSQ softens only a layer's last rounding.
        plain = self.quantizer == "dsq" and ".before_" in name
        function = observed if plain else PEERS.get(self.quantizer, observed)
        return function(values.float().reshape(len(grid.scale), -1), grid).double().view_as(values)

    def step(self, batches, live):
        leaves = [t for name, t in self.state.items() if "running" not in name]
        for grid in self.grids.values():
            leaves += [grid.scale, grid.zero_point] if self.quantizer in LEARNED else []
        for leaf in leaves:
            leaf.requires_grad_()
        logits = tiny_model.forward(
            self.state,
            batches["images"][0],
            self.quantize,
            lambda name, weights: self.quantize(name, self.folded(name, weights)),
            self.folds,
            live,
        )
        functional.cross_entropy(logits, batches["labels"][0]).backward()
        return logits.detach()


def four_bits(quantizer, per_channel=True, folds=True):
    return {
        "target": "custom",
        "custom": {"bias": "float", "fold_bn": folds},
        "quantizer": quantizer,
        "weights": {"bits": 4, "per_channel": per_channel},
        "activations": {"bits": 4},
        "range_lr": RANGE_LR,
    }


def assert_close(ours, theirs, name):
    error = (ours.double() - theirs.double()).norm()
    assert error <= 2e-4 * theirs.norm() + 1e-7, f"{name}: {ours} != {theirs}"


def assert_ranges_learn(peer, inputs, ours):
    """Adam's first moment shows the gradient, and its first step is the learning rate."""
    moments = under("0/optimizer/optimizer.range_moments.", ours)
    for name in LAYERS:
        scale = peer.grids[name].scale
        stretch = (scale.grad * scale).detach().expand(len(moments[f"{name}.weight"]))
        assert_close(moments[f"{name}.weight"][:, 0] / 0.1, stretch, name)
        assert_close(ours[f"0/state/{name}.weight_clip"], 1 - RANGE_LR * stretch.sign(), name)
    for name in list(GRIDS)[1:]:
        grid, before = peer.grids[name], inputs[f"{name}.range"]
        stretch, shift = (grid.scale.grad * grid.scale).detach(), torch.zeros(1)
        if peer.quantizer == "pact":
            stretch += WEIGHT_DECAY * before.square().sum()
        if peer.quantizer in ("lsq_plus", "pact") and name != "stem.output":
            shift = (-grid.zero_point.grad / grid.scale * before.sum()).detach()
        assert_close(moments[name][0] / 0.1, torch.cat([stretch, shift]), name)
        moved = before * stretch.sign() + torch.tensor([-1, 1]) * before.sum() * shift.sign()
        assert_close(ours[f"0/state/{name}.range"], before - RANGE_LR * moved, name)


@pytest.mark.parametrize("kernels", ["fused", "reference"])
@pytest.mark.parametrize(
    ("kind", "per_channel", "folds"),
    [
        ("qat", True, True),
        ("freeze_bn", False, True),
        ("qat", False, False),
        ("freeze_bn", True, False),
    ],
)
@pytest.mark.parametrize("quantizer", QUANTIZERS)
def test_values_and_gradients(quantizer, kind, per_channel, folds, kernels, tmp_path):
    peer = Peer(quantizer, per_channel, folds)
    inputs = random_batches(1, 4, SIZE, CLASS_COUNT) | peer.given_state()
    recipe = make_recipe(
        quantization=four_bits(quantizer, per_channel, folds),
        phases=[{"kind": kind, "steps": 1, "optimizer": {"weight_decay": WEIGHT_DECAY}}],
        runtime={"kernels": kernels, "precision": "fp32"},
    )
    ours = probe(tmp_path, recipe, inputs, METADATA)

    assert_close(ours["output/head"].flatten(1), peer.step(inputs, kind == "qat"), "logits")
    for name, gradient in under("0/gradient/", ours).items():
        assert_close(gradient, peer.state[name].grad, name)
    assert 0 < (ours["0/gradient/stem.weight"] == 0).sum() < 200, "no weight was clipped, or all"
    if quantizer in LEARNED:
        assert_ranges_learn(peer, inputs, ours)


@pytest.mark.parametrize("quantizer", QUANTIZERS)
def test_gradients_in_the_default_arithmetic(quantizer, tmp_path):
    peer = Peer(quantizer, True, True)
    inputs = random_batches(1, 4, SIZE, CLASS_COUNT) | peer.given_state()
    phase = {"kind": "qat", "steps": 1, "optimizer": {"weight_decay": WEIGHT_DECAY}}
    recipe = make_recipe(quantization=four_bits(quantizer, True, True), phases=[phase])
    ours = probe(tmp_path, recipe, inputs, METADATA)

    assert_close(ours["output/head"].flatten(1), peer.step(inputs, True), "logits")
    actual = under("0/gradient/", ours)
    errors = torch.cat([(t - peer.state[name].grad).flatten() for name, t in actual.items()])
    assert errors.norm() < 2**-9 * torch.cat([t.flatten() for t in actual.values()]).norm()


def test_dorefa_clips_a_relu_at_one(tmp_path):
    inputs = random_batches(1, 4, SIZE, CLASS_COUNT) | float_state()
    recipe = make_recipe(quantization=four_bits("dorefa"), phases=[{"kind": "qat", "steps": 1}])
    ours = probe(tmp_path, recipe, inputs, METADATA)
    assert ours["0/state/stem.output.range"].tolist() == [0, 1]
    assert set((ours["output/stem"] * 15).round(decimals=4).flatten().tolist()) == set(range(16))


@pytest.mark.parametrize(
    "quantization",
    [*map(four_bits, QUANTIZERS), {"target": "tensorrt", "quantizer": "lsq"}],
    ids=[*QUANTIZERS, "tensorrt-lsq"],
)
def test_ranks_stay_identical_and_ranges_stop_when_frozen(quantization, tmp_path):
    inputs = random_batches(6, 8, SIZE, CLASS_COUNT) | float_state()
    phases = [{"kind": kind, "steps": 2} for kind in ("qat", "freeze_bn", "freeze_ranges")]
    recipe = make_recipe(quantization=quantization, phases=phases)
    first, second = probe_ranks(tmp_path, recipe, inputs, METADATA, 2)

    assert not torch.equal(first["output/input"], second["output/input"])
    for step in range(6):
        assert differing(under(f"{step}/", first), under(f"{step}/", second)) == set()
    for step in range(1, 6):
        moved = differing(under(f"{step - 1}/state/", first), under(f"{step}/state/", first))
        assert "stem.weight" in moved
        assert ("project.output.range" in moved) == (step < 4)
        assert step < 4 or not [name for name in moved if name.endswith(("scale", "clip"))]


def test_a_layer_stays_float_until_its_start_step(tmp_path):
    state = float_state()
    inputs = random_batches(3, 4, SIZE, CLASS_COUNT) | state
    quantization = four_bits("lsq") | {"rules": [{"start_step": 2}]}
    recipe = make_recipe(
        quantization=quantization, phases=[{"kind": "freeze_bn", "steps": 3, "lr": 0}]
    )
    ours = probe(tmp_path, recipe, inputs, METADATA)

    state["stem.bn.weight"].requires_grad_()
    for step in range(3):
        logits = tiny_model.forward(state, inputs["images"][step], folds=False)
        loss = functional.cross_entropy(logits, inputs["labels"][step])
        (gradient,) = torch.autograd.grad(loss, state["stem.bn.weight"])
        same = torch.allclose(ours[f"{step}/gradient/stem.bn.weight"], gradient, atol=1e-5)
        assert same == (step < 2)
