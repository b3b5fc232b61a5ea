"""Packed weights, and the budgets that choose which layers get them."""

import re

import onnx
import onnxruntime
import pytest
import torch
import yaml
from onnx import numpy_helper
from outcomes import progress_of
from peers import onnx_runtime_logits
from support import NO_PASSES, evaluate, qat_train, read_tensors, refusal, train, write_recipe

FOUR_BIT_TYPES = (onnx.TensorProto.INT4, onnx.TensorProto.UINT4)


def packed_codes(output):
    """By layer, as the onnx package unpacks them."""
    model = onnx.load(output / "int8.onnx")
    onnx.checker.check_model(model, full_check=True)
    return {
        t.name.removesuffix(".weight.codes.packed"): numpy_helper.to_array(t).astype("int64")
        for t in model.graph.initializer
        if t.data_type in FOUR_BIT_TYPES
    }


def size_of(output):
    return (output / "int8.onnx").stat().st_size


@pytest.mark.parametrize("target", ["onnxruntime", "snpe", "academic"])
def test_packed_weights_are_the_same_codes_in_half_the_bytes(target, uneven, tmp_path):
    recipe = uneven.recipe(target=target, weights={"bits": 4})
    packed = train(tmp_path / "packed", recipe).output
    plain = train(tmp_path / "plain", recipe | {"export": {"pack_weights": False}}).output
    integers, codes = read_tensors(packed / "int8.safetensors"), packed_codes(packed)
    assert len(codes) == (5 if target == "academic" else 7)
    for layer, own in codes.items():
        assert own.flatten().tolist() == integers[f"{layer}.weight"].flatten().tolist()
    assert not packed_codes(plain)
    assert onnx.load(plain / "int8.onnx").opset_import[0].version == 13
    saved = size_of(plain) - size_of(packed)
    assert saved > sum(own.size // 2 - 250 for own in codes.values())
    logits = (onnx_runtime_logits(o / "int8.onnx", uneven.images, 8) for o in (packed, plain))
    assert torch.equal(*logits)


def test_a_packed_file_runs_exactly_in_integer_kernels(uneven, tmp_path):
    run = train(tmp_path, uneven.recipe(weights={"bits": 4}, compensate_rounding=True))
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    onnxruntime.InferenceSession(run.output / "int8.onnx", options)
    kinds = [node.op_type for node in onnx.load(tmp_path / "optimized.onnx").graph.node]
    assert kinds.count("QLinearConv") == 6
    assert not {"Conv", "Cast", "Gemm"} & set(kinds)
    simulated = evaluate(run.output / "int8.safetensors", uneven.root, tmp_path)[1]["logits"]
    assert torch.equal(onnx_runtime_logits(run.output / "int8.onnx", uneven.images, 8), simulated)
    multiplications = 144 * (432 + 1024 + 576 + 1024) + 36 * (2304 + 9504) + 198
    assert (
        "weights have 4 bits; their inputs 8 bits. "
        f"An image takes {multiplications * 32 / 1e9:.4g} G bit operations"
    ) in run.stderr
    qat_train("export", run.output / "checkpoint.safetensors", "--output", tmp_path / "again")
    assert size_of(tmp_path / "again") == size_of(run.output)


@pytest.mark.parametrize("setting", [{}, {"target": "tensorrt", "weights": {"bits": 4}}], ids=str)
def test_other_files_keep_their_opset(setting, uneven, tmp_path):
    output = train(tmp_path, uneven.recipe(**setting)).output
    assert onnx.load(output / "int8.onnx").opset_import[0].version == 13


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_size_is_met_and_its_rules_give_the_same_widths(ranks, uneven, tmp_path):
    least = refusal(write_recipe(tmp_path / "r.yaml", uneven.recipe(budget={"size_mb": 0.001})))
    size_mb = float(re.search(r"it takes ([\d.]+) MB", least)[1]) + (ranks - 1) * 0.002
    recipe = uneven.recipe(None, budget={"size_mb": size_mb})
    recipe["runtime"]["report_images"] = 2
    run = train(tmp_path, recipe, "--nproc", ranks)
    assert size_of(run.output) <= size_mb * 1e6
    assert uneven.error(run.output) < 0.05
    choice = progress_of(run.output)["widths"]
    assert choice["curve"][0]["bytes"] > size_mb * 1e6
    assert size_of(run.output) == pytest.approx(choice["curve"][choice["chosen"]]["bytes"], abs=500)
    report = (run.output / "report.html").read_text()
    assert report.count("simulated") > 2 * len(choice["curve"]) > 4
    assert "Size against accuracy" in report
    rules = yaml.safe_load((run.output / "widths.yaml").read_text())["quantization"]
    by_rules = train(tmp_path / "rules", uneven.recipe(**rules)).output
    assert packed_codes(by_rules).keys() == packed_codes(run.output).keys() != set()
    assert "this run was complete" in train(tmp_path, recipe).stderr


def test_a_drop_is_measured_on_images_that_the_passes_leave_out(uneven, tmp_path):
    kept = [{"name": "last.0", "weights": {"bits": 8}}]
    run = train(tmp_path, uneven.recipe(None, budget={"top1_drop": 5}, rules=kept))
    assert set(re.findall(r"calibrated \d+ quantizers on (\d+) images", run.stderr)) == {"144"}
    assert re.search(r"on those 48 unseen images, .* which is within the budget", run.stderr)
    assert packed_codes(run.output).keys() == {"expand.0", "project.0", "grouped.0"}


def test_passes_that_end_over_the_drop_run_again_for_a_larger_file(uneven, tmp_path):
    def run_with(top1_drop):
        # The choice compensates its rounding, so plain rounding on a coarse grid ends below it.
        recipe = uneven.recipe(
            budget={"top1_drop": top1_drop},
            weights={"per_channel": False},
            rules=[{"name": "depthwise.0", "weights": {"per_channel": True}}],
            compensate_rounding=False,
            **NO_PASSES,
        )
        run = train(tmp_path / str(top1_drop), recipe)
        return run.output, [float(d) for d in re.findall(r"the drop is now (\S+)", run.stderr)]

    smallest, (its_drop,) = run_with(100)
    allowed = its_drop - 1
    output, drops = run_with(allowed)
    assert drops[0] == its_drop and drops[-1] <= allowed
    assert len(packed_codes(output)) < len(packed_codes(smallest))
    rules = yaml.safe_load((output / "widths.yaml").read_text())["quantization"]["rules"]
    assert len(rules) == 1 + len(packed_codes(output))


def test_a_longer_float_phase_chooses_again(uneven, tmp_path):
    for steps in (1, 2):
        phases = [{"kind": "float", "steps": steps, "lr": 1e-5}, {"kind": "ptq"}]
        run = train(tmp_path, uneven.recipe(phases, budget={"top1_drop": 100}))
        assert "4 layers of 4 bits  (chosen)" in run.stderr


def test_a_drop_that_no_widths_keep_to_says_what_they_can(uneven, tmp_path):
    recipe = uneven.recipe(budget={"top1_drop": 0}, activations={"bits": 2}, equalize=False)
    run = train(tmp_path, recipe, code=2)
    assert re.search(r"even with no layer narrowed, top-1 drops by [\d.]+ points", run.stderr)
    assert not (run.output / "int8.onnx").exists()


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"budget": {"size_mb": 1, "top1_drop": 1}}, "both size_mb and top1_drop"),
        ({"budget": {"size_mb": 1}, "weights": {"bits": 4}}, "weights.bits also sets"),
        ({"budget": {"size_mb": 1}, "target": "tensorrt"}, "in a whole byte"),
        ({"budget": {"size_mb": 0}}, "size_mb"),
    ],
    ids=str,
)
def test_a_budget_that_means_nothing_is_refused(setting, cause, uneven, tmp_path):
    assert cause in refusal(write_recipe(tmp_path / "r.yaml", uneven.recipe(**setting)))
