"""Post-training quantization, distillation, and the other ways to win accuracy back."""

import math

import pytest
import torch
from jobs import Job, at_step, command
from onnx_models import distance
from outcomes import CHECKPOINT, differences, four_phases
from peers import onnx_runtime_logits, pillow_images, torchvision_model
from PIL import Image
from support import (
    FINISHED_SIZE,
    FP32,
    NO_PASSES,
    differing,
    evaluate,
    make_recipe,
    probe,
    qat_train,
    random_batches,
    read_metrics,
    read_tensors,
    refusal,
    train,
    under,
    write_recipe,
    write_tensors,
)
from tiny_model import CLASS_COUNT, METADATA, SIZE, float_state, norm_factors
from torch.nn import functional
from unrounding import WHOLE_IMAGES, one_batch


@pytest.fixture
def pretrained(images, weights):
    def recipe(name="mobilenet_v2", data=None, **sections):
        model = {"name": name, "weights": weights(name)}
        data = {"image_size": FINISHED_SIZE} | (data or {})
        return make_recipe(images, model=model, data=data, **sections)

    return recipe


@pytest.fixture(scope="module")
def squares(images, tmp_path_factory):
    """The same images at the size of the crop, so that no resize changes them."""
    root = tmp_path_factory.mktemp("squares")
    for path in images.rglob("*.png"):
        copy = root / path.relative_to(images)
        copy.parent.mkdir(parents=True, exist_ok=True)
        Image.open(path).resize((FINISHED_SIZE, FINISHED_SIZE)).save(copy)
    return {"root": root, "batch_size": 48, **WHOLE_IMAGES}


def whole_batch(squares):
    return pillow_images(squares["root"] / "train", FINISHED_SIZE, resize=FINISHED_SIZE)


def loaded(name, tensors):
    model = torchvision_model(name)
    model.load_state_dict({key: tensors.get(key, own) for key, own in model.state_dict().items()})
    return model.eval()


def test_calibration_alone_exports_without_changing_a_weight(pretrained, weights, images, tmp_path):
    recipe = pretrained(phases=[{"kind": "ptq"}], quantization=NO_PASSES)
    output = train(tmp_path, recipe).output
    rows = read_metrics(output)
    assert [(row["phase"], row["step"], row["model"]) for row in rows] == [
        ("ptq", 0, model) for model in ("float", "simulated", "int8")
    ]
    assert rows[-1]["top1"] > 50
    state, given = read_tensors(output / CHECKPOINT), read_tensors(weights("mobilenet_v2"))
    assert all(torch.equal(state[name], given[name]) for name in given if "batches" not in name)
    assert "was complete" in train(tmp_path, recipe).stderr


@pytest.mark.parametrize(
    "rules",
    [
        [{"type": "conv", "weights": {"bits": 5}, "activations": {"bits": 6, "symmetric": True}}],
        [{"weights": {"power_of_two": True}, "activations": {"power_of_two": True}}],
    ],
)
def test_rules_within_8_bits_stay_bit_exact_in_onnx_runtime(rules, pretrained, images, tmp_path):
    recipe = pretrained(quantization={"rules": rules}, phases=[{"kind": "ptq"}])
    output = train(tmp_path, recipe).output
    simulated = evaluate(output / "int8.safetensors", images, tmp_path)[1]["logits"]
    pixels, _ = pillow_images(images / "val", FINISHED_SIZE)
    assert simulated.std(0).min() > 0
    assert torch.equal(onnx_runtime_logits(output / "int8.onnx", pixels, 30), simulated)


def test_wide_and_excluded_layers_give_the_float_model(weights, images, tmp_path):
    rules = [
        {"weights": {"bits": 16}, "activations": {"bits": 16}},
        {"name": ["features.[2-5].*", "features.8.conv.1.0"], "exclude": True},
    ]
    sections, _ = one_batch(images, FINISHED_SIZE, tmp_path / "batch")
    sections["data"]["resize_size"] = FINISHED_SIZE
    # An excluded layer's output that its reader wants quantized gets the bits for all layers.
    sections["quantization"] |= {"rules": rules, "activations": {"bits": 16}}
    model = {"weights": weights("mobilenet_v2")}
    output = train(tmp_path, make_recipe(model=model, phases=[{"kind": "ptq"}], **sections)).output
    floats, *others = (
        evaluate(output / file, tmp_path / "batch", tmp_path)[1]["logits"]
        for file in ("float.safetensors", "int8.safetensors", "int8.onnx")
    )
    # Nothing is clipped. The noise of 8 bits is below the signal, and this is 2^-8 of that noise.
    for logits in others:
        assert distance(logits, floats) < 2**-8


def test_dry_run_lists_the_quantizers_and_refuses_a_stray_rule(pretrained, tmp_path):
    rule = {"type": "depthwise", "weights": {"bits": 4, "quantizer": "lsq"}, "start_step": 9}
    path = write_recipe(tmp_path / "r.yaml", pretrained(quantization={"rules": [rule]}))
    rows = {line.split()[0]: line for line in qat_train(path, "--dry-run").stderr.splitlines()}
    assert "-8..7 sym per-channel, lsq/mse, from step 9" in rows["features.1.conv.0.0"]
    assert "-64..64 sym per-channel, fixed/minmax " in rows["features.1.conv.1"]
    line = refusal(path, "--dry-run", "--set", "quantization.rules.0.name=feature.*")
    assert f"{path}:" in line and "quantization.rules.0" in line and "'feature.*'" in line


@pytest.mark.parametrize("teacher", [None, "resnet18"])
def test_the_loss_mixes_labels_with_the_teachers_logits(
    teacher, pretrained, weights, squares, tmp_path
):
    distillation = {"share": 0.75, "temperature": 3}
    if teacher:
        distillation["teacher"] = {"name": teacher, "weights": weights(teacher)}
    # Excluded layers compute what torchvision does, and live batch norm sets them apart from the
    # teacher. A step of SGD then shows the gradient.
    recipe = pretrained(
        "resnet18",
        squares,
        distillation=distillation,
        quantization={"rules": [{"exclude": True}]},
        phases=[{"kind": "qat", "steps": 1, "lr": 0.5, "optimizer": {"weight_decay": 0}}],
        runtime=FP32,
    )
    output = train(tmp_path, recipe).output

    pixels, labels = whole_batch(squares)
    model = loaded("resnet18", read_tensors(weights("resnet18")))
    taught = (model(pixels).detach() / 3).softmax(1)
    logits = model.train()(pixels)
    divergence = functional.kl_div((logits / 3).log_softmax(1), taught, reduction="batchmean")
    loss = 0.25 * functional.cross_entropy(logits, labels) + 0.75 * 9 * divergence
    loss.backward()
    assert read_metrics(output, event="train")[0]["loss"] == pytest.approx(loss.item(), abs=1e-3)
    change = model.fc.weight.detach() - read_tensors(output / CHECKPOINT)["fc.weight"]
    assert (change - 0.5 * model.fc.weight.grad).norm() < 1e-3 * change.norm()


def test_batch_norm_is_estimated_anew_for_the_export_alone(pretrained, squares, tmp_path):
    phases = [{"kind": "float", "steps": 1, "lr": 1e-3}]
    training = {"reestimate_bn_batches": 1}
    recipe = pretrained("resnet18", squares, phases=phases, training=training, runtime=FP32)
    output = train(tmp_path, recipe).output
    exported = read_tensors(output / "float.safetensors")
    model = loaded("resnet18", exported).train()
    for module in model.modules():
        module.momentum = 1.0
    model(whole_batch(squares)[0])
    trained = read_tensors(output / CHECKPOINT)
    for name, expected in model.named_buffers():
        if "running" in name:
            torch.testing.assert_close(exported[name], expected, rtol=1e-3, atol=1e-4)
            assert not torch.equal(exported[name], trained[name])


def test_the_average_of_the_weights_is_what_is_exported(images, tmp_path):
    def recipe(steps, decay):
        phases = [{"kind": "float", "steps": max(steps, 1), "lr": 0.01 if steps else 0}]
        return make_recipe(images, phases=phases, training={"weight_average": decay})

    name = "classifier.1.weight"
    plain = [train(tmp_path / str(steps), recipe(steps, 0)).output for steps in range(3)]
    start, first, second = (read_tensors(output / CHECKPOINT)[name] for output in plain)
    output = train(tmp_path, recipe(2, 0.15)).output
    # The first step's rate is that of the warm-up, 9 / 10.
    expected = start.lerp(first, 0.9).lerp(second, 0.85)
    torch.testing.assert_close(read_tensors(output / "float.safetensors")[name], expected)
    assert torch.equal(read_tensors(output / CHECKPOINT)[name], second)


def test_outliers_are_clamped_as_ti_does(pretrained, weights, tmp_path):
    given = read_tensors(weights("mobilenet_v2"))
    layer, norm = "features.2.conv.1.0.weight", "features.2.conv.1.1"
    given[layer][3, 0, 1, 1] = -1e4
    recipe = pretrained(
        quantization=NO_PASSES | {"target": "tidl", "clamp_outliers": True},
        distillation={"share": 1},
        phases=[{"kind": "ptq"}],
    )
    recipe["model"]["weights"] = write_tensors(tmp_path / "w.safetensors", given)
    state = read_tensors(train(tmp_path, recipe).output / CHECKPOINT)
    ours = state[layer]
    assert torch.equal(state[f"teacher.{layer}"], given[layer])

    factors = given[f"{norm}.weight"] / (given[f"{norm}.running_var"] + 1e-5).sqrt()
    folded = given[layer] * factors.view(-1, 1, 1, 1)
    limit = 2 ** math.ceil(math.log2(16 * folded.abs().median())) * 120 / 128
    torch.testing.assert_close(ours * factors.view(-1, 1, 1, 1), folded.clamp(-limit, limit))


@pytest.mark.parametrize("target", ["onnxruntime", "snpe"])
def test_balanced_rounding_cancels_the_errors_and_keeps_the_grids(
    target, pretrained, weights, tmp_path
):
    given = read_tensors(weights("resnet18"))
    given["bn1.weight"][:2] = torch.tensor([0, -1])
    given["conv1.weight"][:, :, 0] = 0
    errors, scales = {}, {}
    for balances in (False, True):
        quantization = NO_PASSES | {"target": target, "balance_rounding": balances}
        recipe = pretrained("resnet18", quantization=quantization, phases=[{"kind": "ptq"}])
        recipe["model"]["weights"] = write_tensors(tmp_path / "w.safetensors", given)
        output = train(tmp_path / str(balances), recipe, "--nproc", 1 + balances).output
        assert torch.equal(
            read_tensors(output / "float.safetensors")["conv1.weight"], given["conv1.weight"]
        )
        integers = under("conv1.", read_tensors(output / "int8.safetensors"))
        codes = integers["weight"] - integers.get("weight_zero_point", torch.zeros(1)).view(
            -1, 1, 1, 1
        )
        assert not codes[:, :, 0].any()
        scales[balances] = integers["weight_scale"]
        factors = given["bn1.weight"] / (given["bn1.running_var"] + 1e-5).sqrt() / scales[balances]
        errors[balances] = codes - given["conv1.weight"] * factors.view(-1, 1, 1, 1)

    assert torch.equal(scales[True], scales[False])
    assert errors[True].abs().max() < 1
    assert errors[True].sum((2, 3)).abs().max() <= 1 < errors[False].sum((2, 3)).abs().max()
    assert errors[True].sum((1, 2, 3)).abs().max() <= 0.501
    assert errors[True].square().mean() < 1.1 * errors[False].square().mean()


def low_bit_steps(folder, steps, lr, **quantization):
    narrow = {"target": "custom", "custom": {"narrow_weights": True}, "weights": {"bits": 3}}
    recipe = make_recipe(
        quantization=narrow | quantization,
        phases=[{"kind": "freeze_ranges", "steps": steps, "lr": lr, "optimizer": {"momentum": 0}}],
    )
    return probe(
        folder, recipe, random_batches(steps, 4, SIZE, CLASS_COUNT) | float_state(), METADATA
    )


def test_dampening_adds_the_papers_loss(tmp_path):
    plain, dampened = (low_bit_steps(tmp_path, 8, 0, oscillation_dampening=d) for d in (0, 3))
    assert not differing(under("2/gradient/", plain), under("2/gradient/", dampened))
    state = under("4/state/", plain)
    weights = state["stem.weight"].requires_grad_()
    folded = weights * norm_factors(state, "stem")
    scales = state["stem.weight_scale"].view(-1, 1, 1, 1)
    codes = (folded / scales).round().detach()
    distances = (codes * scales - folded) * (codes.abs() <= 3)
    # Step 5 of 8 is halfway from the onset to the end.
    (1.5 * distances.square().sum(0).mean()).backward()
    added = dampened["5/gradient/stem.weight"] - plain["5/gradient/stem.weight"]
    torch.testing.assert_close(added, weights.grad, atol=1e-6, rtol=1e-3)


def test_freezing_pins_the_weights_that_oscillate(tmp_path):
    steps = 60
    ours = low_bit_steps(tmp_path, steps, 0.05, oscillation_freezing=0.02)

    def codes(step):
        state = under(f"{step}/state/", ours)
        return (state["head.weight"] / state["head.weight_scale"][:, None]).round().clamp(-3, 3)

    def tracked(step, name):
        return ours[f"{step}/optimizer/oscillation.{name}.head"]

    direction, frequency = tracked(0, "direction"), tracked(0, "frequency")
    for step in range(1, steps):
        change = codes(step) - codes(step - 1)
        frequency = frequency.lerp((change * direction < 0).float(), 0.01)
        direction = torch.where(change != 0, change, direction)
        was_pinned, pinned = (tracked(at, "frequency") == 2 for at in (step - 1, step))
        torch.testing.assert_close(tracked(step, "frequency")[~pinned], frequency[~pinned])
        assert not change[was_pinned].any() and pinned[was_pinned].all()
        assert torch.equal(codes(step)[pinned], tracked(step, "mean_code").round()[pinned])
    assert 0 < pinned.sum() < pinned.numel()
    assert frequency[~pinned].max() < 0.0201


def test_every_quantizer_observer_and_tool_resumes_exactly_on_two_ranks(images, tmp_path):
    quantizers = ("lsq", "lsq_plus", "pact", "pact2", "tqt", "dsq", "dorefa")
    codings = [{"quantizer": name} for name in quantizers]
    rules = [
        {"name": f"features.{index + 1}.*", "weights": coding, "activations": coding}
        for index, coding in enumerate(codings)
    ]
    rules += [
        {"name": f"features.{index + 8}.*", "activations": {"observer": name}, "start_step": 3}
        for index, name in enumerate(("minmax", "mse", "entropy"))
    ]
    recipe = four_phases(images, checkpoint_every_s=0)
    recipe["model"]["width"] = 0.25
    recipe["quantization"] |= {"target": "custom", "weights": {"bits": 4}, "rules": rules}
    recipe["quantization"] |= {"oscillation_dampening": 0.1, "oscillation_freezing": 0.005}
    recipe["training"] = {"weight_average": 0.5, "reestimate_bn_batches": 2}
    recipe["distillation"] = {"share": 0.5}
    whole = train(tmp_path / "whole", recipe, "--nproc", 2).output
    for step in (2, 6, 10, 14):
        with Job(command(tmp_path, recipe, "--nproc", 2), hold_at=at_step(step)) as job:
            job.wait_for(at_step(step))
            job.kill()
    resumed = train(tmp_path, recipe, "--nproc", 2)
    assert "resuming after step" in resumed.stderr
    assert differences(resumed.output, whole) == []

    qat_train("export", whole / CHECKPOINT, "--output", tmp_path / "export")
    assert (tmp_path / "export/int8.onnx").read_bytes() == (whole / "int8.onnx").read_bytes()
