"""Each observer's range: against PyTorch's observers, or else a plain search on the same values."""

import numpy as np
import pytest
import tiny_model
import torch
from support import make_recipe, normalized, probe, probe_ranks
from tiny_model import CLASS_COUNT, METADATA, float_state, norm_factors
from torch.ao import quantization as ao

BINS = 2048
SHARES = [share / 64 for share in range(64, 0, -1)]
# No tensor then has over 4,096 values an image, so histograms count all of them.
SIZE = 22
NAMES = ("input.output", "stem.output", "depthwise.before_activation", "project.output")


def batches(steps):
    """Pixels with long tails, so that it pays to clip."""
    random = np.random.default_rng(0)
    pixels = random.laplace(120, 9, (steps, 8, SIZE, SIZE, 3)).clip(0, 255).astype(np.uint8)
    labels = torch.tensor(random.integers(CLASS_COUNT, size=(steps, 8)))
    return {"images": torch.tensor(pixels), "labels": labels, "keys": labels}


def float_activations(images):
    seen = {}
    tiny_model.forward(float_state(), images, seen.setdefault, folds=False, live=True)
    return seen


def recipe_with(observer, kind, steps, bits=4, **more):
    quantization = {"activations": {"bits": bits, "observer": observer}, **more}
    return make_recipe(quantization=quantization, phases=[{"kind": kind, "steps": steps}])


def calibrated(folder, observer, **more):
    """Each quantizer's range from two ranks, and the values that they saw together."""
    inputs = batches(1) | float_state()
    recipe = recipe_with(observer, "freeze_ranges", 1, **more) | {"training": {"sync_bn": True}}
    ours = probe_ranks(folder, recipe, inputs, METADATA, 2)[0]
    seen = float_activations(inputs["images"][0])
    return [(ours[f"0/state/{name}.range"], seen[name].flatten()) for name in NAMES]


def extent(values):
    return torch.stack([-values.min(), values.max()]).clamp_min(0)


def grid_of(ends, bits):
    observer = ao.MinMaxObserver(quant_min=0, quant_max=2**bits - 1)
    observer(ends * torch.tensor([-1, 1]))
    return [value.item() for value in observer.calculate_qparams()]


@pytest.mark.parametrize(
    ("observer", "peer"),
    [("minmax", ao.MinMaxObserver()), ("moving_average", ao.MovingAverageMinMaxObserver(0.3))],
)
def test_extremes_match_pytorchs_observers(observer, peer, tmp_path):
    inputs = batches(4) | float_state()
    inputs["images"][0] = inputs["images"][0] // 2 + 60
    inputs["images"][3] = inputs["images"][3] // 4 + 90
    ours = probe(tmp_path, recipe_with(observer, "qat", 4, range_momentum=0.3), inputs, METADATA)
    for step, images in enumerate(inputs["images"]):
        peer(normalized(images))
        expected = torch.stack([-peer.min_val, peer.max_val])
        torch.testing.assert_close(ours[f"{step}/state/input.output.range"], expected)


def assert_at_percentiles(ours, values, span):
    """To within a bin, beyond the values that have 0.5% of all outside them."""
    ordered = values.sort().values
    outside = int(0.005 * len(values))
    expected = torch.stack([-ordered[outside], ordered[-1 - outside]]).clamp_min(0)
    assert (expected < 0.8 * span).any()
    assert (
        ((ours - expected) * BINS / span.sum())
        .clamp(-0.01, 1.01)
        .equal((ours - expected) * BINS / span.sum())
    )


def test_percentile_matches_the_sorted_values(tmp_path):
    for ours, values in calibrated(tmp_path, "percentile", percentile=99.5):
        assert_at_percentiles(ours, values, extent(values))


def test_in_training_histograms_are_each_steps_own_and_of_all_ranks(tmp_path):
    inputs = batches(3) | float_state()
    inputs["images"][1, 4:] = inputs["images"][1, 4:] // 2 + 60
    recipe = recipe_with("percentile", "qat", 3, percentile=99.5, range_momentum=1)
    ours = probe_ranks(tmp_path, recipe, inputs, METADATA, 2)[1]
    for step in (1, 2):
        before, values = (normalized(inputs["images"][i]).flatten() for i in (step - 1, step))
        assert_at_percentiles(ours[f"{step}/state/input.output.range"], values, extent(before))


def test_mse_has_the_least_error_of_any_share_of_the_range(tmp_path):
    def error(values, ends):
        rounded = torch.fake_quantize_per_tensor_affine(values, *grid_of(ends, 4), 0, 15)
        return (rounded - values).square().sum()

    for ours, values in calibrated(tmp_path, "mse"):
        errors = [error(values, share * extent(values)) for share in SHARES]
        assert min(errors) < 0.9 * errors[0]
        assert error(values, ours) < 1.005 * min(errors)


def divergence(values, share, bits):
    """TensorRT's procedure (Migacz, 2017), for a range with two ends."""
    below, above = extent(values).tolist()
    counts, edges = np.histogram(values[values != 0].double(), BINS, (-below, above))
    scale, zero_point = grid_of(share * extent(values), bits)
    codes = np.round((edges[1:] + edges[:-1]) / 2 / scale) + zero_point
    (inside,) = np.nonzero((codes >= 0) & (codes < 2**bits))
    reference = counts[inside].astype(float)
    reference[0] += counts[: inside[0]].sum()
    reference[-1] += counts[inside[-1] + 1 :].sum()
    candidate = np.zeros_like(reference)
    for code in range(2**bits):
        bins = (codes[inside] == code) & (reference > 0)
        candidate[bins] = counts[inside][bins].sum() / max(bins.sum(), 1)
    p, q = (row[reference > 0] / row.sum() for row in (reference, candidate))
    return np.inf if (q == 0).any() else float((p * np.log(p / q)).sum())


def test_entropy_has_the_least_divergence_of_any_share_of_the_range(tmp_path):
    for ours, values in calibrated(tmp_path, "entropy")[1:]:
        divergences = [divergence(values, share, 4) for share in SHARES]
        assert min(divergences) < divergences[0]
        chosen = round(64 * float(ours.sum() / extent(values).sum())) / 64
        assert divergences[SHARES.index(chosen)] < 1.01 * min(divergences)


@pytest.mark.parametrize("per_channel", [True, False])
def test_mse_gives_weights_the_least_error(per_channel, tmp_path):
    state = float_state()
    weights = {"bits": 3, "observer": "mse", "per_channel": per_channel}
    recipe = make_recipe(
        quantization={"weights": weights}, phases=[{"kind": "freeze_ranges", "steps": 1}]
    )
    scales = probe(tmp_path, recipe, batches(1) | state, METADATA)["0/state/stem.weight_scale"]
    folded = (state["stem.weight"] * norm_factors(state, "stem")).view(8 if per_channel else 1, -1)
    for row, ours in zip(folded, scales, strict=False):
        candidates = [share * row.abs().max().item() / 3.5 for share in SHARES]
        errors = [
            (torch.fake_quantize_per_tensor_affine(row, scale, 0, -4, 3) - row).norm()
            for scale in candidates
        ]
        assert ours.item() == pytest.approx(candidates[np.argmin(errors)], rel=1e-5)
