"""What a step does on several ranks, seen through the probe."""

import json
import statistics
from pathlib import Path

import pytest
import torch
from outcomes import fitted_weights
from support import (
    CLASSES,
    FP32,
    MEAN,
    PHASE_KINDS,
    STD,
    all_phases,
    differing,
    make_recipe,
    probe,
    probe_ranks,
    random_batches,
    under,
)

SIZE = 32
MOBILENET = {"classes": str(len(CLASSES))}
ROUNDING = 1e-5
ONE_FLIP = 0.05


def shallow_model():
    """The metadata of a model with every kind of layer, and so few codes that flips are rare."""

    def layer(op, name, source, window=1, stride=1, groups=1, activation="none", **more):
        shape = {"channels": 8, "window": window, "stride": stride, "padding": window // 2}
        links = {"op": op, "name": name, "input": source, "groups": groups}
        return links | shape | {"activation": activation} | more

    def conv(name, *arguments, **more):
        norm = {"name": f"{name}_norm", "eps": 1e-5, "momentum": 0.1}
        return layer("conv", name, *arguments, norm=norm, **more)

    layers = [
        conv("stem", 0, 3, 2, activation="relu"),
        layer("max_pool", "pool", 1, 3, 2),
        conv("depthwise", 2, 3, groups=8, activation="relu6"),
        conv("projection", 3, residual=2),
        layer("global_average_pool", "average", 4),
        layer("linear", "head", 5, channels=len(CLASSES), input_dropout=0.2),
    ]
    sizes = {"image_size": 8, "resize_size": 8, "interpolation": "bilinear"}
    model = {
        "architecture": "shallow",
        "layers": layers,
        "class_names": CLASSES,
        "preprocessing": sizes | {"mean": MEAN, "std": STD},
        "target": "onnxruntime",
        "full_range_weights": False,
    }
    header = {"qat_train.format_version": "1", "qat_train.kind": "float"}
    return header | {"qat_train.model": json.dumps(model)}


def ending(suffixes, tensors):
    found = {name: tensor for name, tensor in tensors.items() if name.endswith(suffixes)}
    assert found
    return found


def error(actual, expected):
    """The largest relative error of any tensor.

    Some gradients are zero but for rounding, such as that of a bias ahead of a live batch norm, so
    a small tensor is measured against the typical one.
    """
    assert actual.keys() == expected.keys()
    typical = statistics.median(tensor.norm().item() for tensor in expected.values())
    assert typical > 0
    assert all(tensor.isfinite().all() for tensor in actual.values())
    return max(
        (actual[name] - tensor).norm().item() / max(tensor.norm().item(), typical)
        for name, tensor in expected.items()
    )


def step_error(actual, expected, step):
    """Over the loss, the gradients, the ranges and the running statistics."""

    def parts(results):
        state = under(f"{step}/state/", results)
        return [
            {"loss": results[f"{step}/loss"]},
            under(f"{step}/gradient/", results),
            ending(".range", state),
            ending(("_mean", "_var"), state),
        ]

    pairs = zip(parts(actual), parts(expected), strict=True)
    # Before calibration, all ranges are exactly zero.
    return max(error(ours, theirs) if differing(ours, theirs) else 0 for ours, theirs in pairs)


@pytest.fixture(scope="module")
def calibrated(tmp_path_factory):
    """A MobileNetV2 with its scales given, so that both sides of a comparison round alike."""
    inputs = random_batches(1, 16, SIZE, len(CLASSES), seed=1)
    inputs |= fitted_weights(inputs["images"][0])
    recipe = make_recipe(phases=[{"kind": "freeze_bn", "steps": 1, "lr": 0}])
    return under(
        "0/state/", probe(tmp_path_factory.mktemp("calibrated"), recipe, inputs, MOBILENET)
    )


@pytest.mark.parametrize(
    ("ranks", "training", "optimizer"),
    [
        (2, {}, "sgd"),
        (3, {"sync_bn": True}, "adamw"),
        (4, {"accumulation": 2, "clip_grad_norm": 1}, "rmsprop"),
    ],
)
def test_ranks_hold_the_same_bits_after_every_step(ranks, training, optimizer, tmp_path):
    phases = all_phases(steps=2, lr=1e-3)
    phases[0]["optimizer"] = optimizer
    inputs = random_batches(8, 8 * ranks, SIZE, len(CLASSES))
    recipe = make_recipe(phases=phases, training=training)
    first, *others = probe_ranks(tmp_path, recipe, inputs, MOBILENET, ranks)

    for other in others:
        assert not torch.equal(other["output/input"], first["output/input"])
        for step in range(8):
            assert differing(under(f"{step}/", other), under(f"{step}/", first)) == set()

    # State that never moved would be the same on all ranks too.
    for step in range(1, 8):
        kind = PHASE_KINDS[step // 2]
        moved = differing(under(f"{step - 1}/state/", first), under(f"{step}/state/", first))
        assert "features.0.0.weight" in moved
        assert ("features.0.1.running_mean" in moved) == (kind in ("float", "qat"))
        assert ("features.0.0.output.range" in moved) == (kind in ("qat", "freeze_bn"))


# In integers, a gradient is rounded in blocks, and those depend on the split. With AMX, the least
# change can then round to another bf16, which has 8 bits.
HAS_AMX = "amx_bf16" in Path("/proc/cpuinfo").read_text()
ROUNDING_IN = {"fp32": ROUNDING, "auto": 2**-7 if HAS_AMX else 2**-9}


@pytest.mark.parametrize(
    ("ranks", "accumulation", "precision"),
    [(2, 1, "fp32"), (1, 2, "fp32"), (3, 2, "fp32"), (2, 2, "auto")],
)
def test_with_frozen_batch_norm_a_split_batch_gives_the_whole_one(
    ranks, accumulation, precision, calibrated, tmp_path
):
    # No image then affects another, and sums of codes are exact. So no code flips, even this deep.
    inputs = random_batches(1, 12, SIZE, len(CLASSES)) | calibrated
    phases = [{"kind": "freeze_bn", "steps": 1, "lr": 1e-3}]
    recipe = make_recipe(phases=phases, runtime={"precision": precision})
    whole = probe(tmp_path, recipe, inputs, MOBILENET)
    recipe["training"] = {"accumulation": accumulation}
    split = probe_ranks(tmp_path, recipe, inputs, MOBILENET, ranks)[0]

    assert whole["0/gradient/features.0.0.weight"].any()
    assert step_error(split, whole, 0) < ROUNDING_IN[precision]
    ranges = ending(".range", under("0/state/", whole))
    assert differing(ending(".range", under("0/state/", split)), ranges) == set()
    assert len(differing(ending(".range", calibrated), ranges)) > len(ranges) / 2


@pytest.mark.parametrize(("ranks", "precision"), [(2, "fp32"), (3, "fp32"), (3, "auto")])
def test_with_sync_bn_a_split_batch_gives_the_whole_one(ranks, precision, tmp_path):
    # Batch statistics differ in their last bit, which now and then flips a code. A shallow model
    # keeps a flip small, and without updates it stays in its step. So most steps of each phase must
    # agree to rounding, and none may be far off.
    steps = 5
    inputs = random_batches(steps * len(PHASE_KINDS), 12, 8, len(CLASSES))
    recipe = make_recipe(phases=all_phases(steps, lr=0), training={"sync_bn": True})
    recipe["runtime"]["precision"] = precision
    whole = probe(tmp_path, recipe, inputs, shallow_model())
    split = probe_ranks(tmp_path, recipe, inputs, shallow_model(), ranks)[0]

    for phase, kind in enumerate(PHASE_KINDS):
        errors = [step_error(split, whole, phase * steps + step) for step in range(steps)]
        assert statistics.median(errors) < ROUNDING_IN[precision], (kind, errors)
        assert max(errors) < ONE_FLIP, (kind, errors)


def test_without_sync_bn_each_rank_normalizes_its_own_batch(tmp_path):
    inputs = random_batches(1, 12, 8, len(CLASSES))
    recipe = make_recipe(phases=[{"kind": "qat", "steps": 1, "lr": 0}])
    whole = probe(tmp_path, recipe, inputs, shallow_model())
    split = probe_ranks(tmp_path, recipe, inputs, shallow_model(), 2)[0]
    assert error(under("0/gradient/", split), under("0/gradient/", whole)) > 2 * ONE_FLIP


def test_with_sync_bn_a_deep_float_model_gives_the_whole_batch_too(calibrated, tmp_path):
    # Here it is a ReLU that can flip, and rounding adds up over 52 batch norms.
    inputs = random_batches(3, 16, SIZE, len(CLASSES)) | calibrated
    phases = [{"kind": "float", "steps": 3, "lr": 0}]
    recipe = make_recipe(phases=phases, training={"sync_bn": True}, runtime=FP32)
    whole = probe(tmp_path, recipe, inputs, MOBILENET)
    split = probe_ranks(tmp_path, recipe, inputs, MOBILENET, 2)[0]
    errors = [step_error(split, whole, step) for step in range(3)]
    assert min(errors) < 10 * ROUNDING, errors
    assert max(errors) < ONE_FLIP, errors


def test_with_live_batch_norm_two_passes_are_two_ranks(calibrated, tmp_path):
    inputs = random_batches(1, 16, SIZE, len(CLASSES)) | calibrated
    phases = [{"kind": "qat", "steps": 1, "lr": 1e-3}]
    recipe = make_recipe(phases=phases, training={"accumulation": 2})
    passes = probe(tmp_path, recipe, inputs, MOBILENET)
    ranks = probe_ranks(tmp_path, make_recipe(phases=phases), inputs, MOBILENET, 2)[0]
    assert step_error(ranks, passes, 0) < ROUNDING
