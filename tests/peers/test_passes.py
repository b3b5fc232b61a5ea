"""The post-training passes, judged by their files in ONNX Runtime against PyTorch's logits."""

import copy
import signal

import pytest
import torch
import yaml
from jobs import Job, command
from onnx_models import Export, distance, export
from outcomes import CHECKPOINT, differences, progress_of
from support import NO_PASSES, differing, read_tensors, train, under
from uneven_model import SIZE, Uneven

W4 = {"weights": {"bits": 4}}
W4A4 = W4 | {"activations": {"bits": 4, "observer": "mse"}}
ALL = W4A4 | {"compensate_rounding": True, "reconstruct": {"steps": 12}}


@pytest.mark.parametrize(
    ("setting", "added", "most"),
    [
        ({"target": "qnnpack"} | W4, {"equalize": True}, 0.5),
        (W4A4, {"equalize": True}, 0.7),
        (W4, {"correct_biases": True}, 0.95),
        (W4 | {"correct_biases": True}, {"compensate_rounding": True}, 0.5),
        ({"target": "academic"} | W4, {"compensate_rounding": True}, 0.5),
        ({"target": "snpe", "equalize": True} | W4, {"compensate_rounding": True}, 0.5),
        ({"target": "vitis", "equalize": True} | W4, {"compensate_rounding": True}, 0.7),
        (W4A4, {"reconstruct": {"steps": 80}}, 0.7),
    ],
    ids=str,
)
def test_each_pass_brings_the_file_nearer_to_float(setting, added, most, uneven, tmp_path):
    without = train(tmp_path / "without", uneven.recipe(**NO_PASSES | setting)).output
    with_it = train(tmp_path / "with", uneven.recipe(**NO_PASSES | setting | added)).output
    assert uneven.error(with_it) < most * uneven.error(without)


def test_equalization_leaves_the_float_logits_as_they_were(uneven, tmp_path):
    run = train(tmp_path, uneven.recipe(**NO_PASSES | {"equalize": True, "target": "qnnpack"}))
    assert "of them pass a ReLU6, whose clamp thus moves" in run.stderr
    before, after = uneven.model.state_dict(), read_tensors(run.output / CHECKPOINT)
    model = Uneven().eval()
    model.load_state_dict({name: after.get(name, t) for name, t in before.items()})
    with torch.no_grad():
        assert distance(model(uneven.images), uneven.logits) < 1e-5
    factors = after["expand.1.weight"] / before["expand.1.weight"]
    assert factors[0] == 1
    assert factors.max() > 4


@pytest.mark.parametrize(
    ("kind", "quantization"),
    [
        ("freeze_bn", {}),
        ("freeze_bn", {"target": "snpe"}),
        ("freeze_bn", {"quantizer": "lsq", "range_lr": 0, "oscillation_freezing": 0.01}),
        ("qat", {}),
    ],
    ids=str,
)
def test_a_step_at_a_rate_of_0_keeps_what_the_passes_chose(kind, quantization, uneven, tmp_path):
    models = []
    for phases in ([{"kind": "ptq"}], [{"kind": kind, "steps": 2, "lr": 0}]):
        recipe = uneven.recipe(phases, **ALL | quantization)
        recipe["training"] = {"hand_over_best": False}
        output = train(tmp_path / phases[0]["kind"], recipe).output
        models.append(read_tensors(output / "int8.safetensors"))
    changed = differing(*models)
    # Live batch norm moves the folded weights and biases, and learned grids are fitted anew.
    follow = kind == "qat" or "quantizer" in quantization
    assert not {name for name in changed if not follow or not name.endswith(("t_scale", "bias"))}


def test_pinned_grids_stay_while_the_weights_learn(uneven, tmp_path):
    states = []
    for phases in ([{"kind": "ptq"}], [{"kind": "freeze_bn", "steps": 3, "lr": 1e-3}]):
        output = train(tmp_path / phases[0]["kind"], uneven.recipe(phases, **ALL)).output
        state = read_tensors(output / CHECKPOINT)
        states.append(
            {n: t for n, t in state.items() if n.endswith(("scale", "range", "0.weight"))}
        )
    changed = differing(*({n: t for n, t in s.items() if n in states[0]} for s in states))
    assert changed
    assert all(name.endswith("0.weight") for name in changed)


@pytest.mark.parametrize(("ranks", "number"), [(1, signal.SIGKILL), (2, signal.SIGTERM)])
def test_a_stop_between_blocks_resumes_to_the_same_bits(ranks, number, uneven, tmp_path):
    recipe = uneven.recipe([{"kind": "ptq"}, {"kind": "freeze_bn", "steps": 2, "lr": 1e-5}], **ALL)
    recipe["runtime"]["checkpoint_every_s"] = 0 if number == signal.SIGKILL else 600
    whole = train(tmp_path / "whole", recipe, "--nproc", ranks)
    assert uneven.error(whole.output) < 0.3
    first = r"^block 1 of 3, up to stem.*dB; \d+s left"
    with Job(command(tmp_path, recipe, "--nproc", ranks), hold_at=first) as job:
        job.wait_for(first)
        job.signal_all(number)
        job.finish(None)
    progress = progress_of(tmp_path / "run")
    assert progress["blocks_done"] > 0
    assert not progress["calibrated"]
    resumed = train(tmp_path, recipe, "--nproc", ranks)
    assert "block 1 of" not in resumed.stderr
    assert differences(resumed.output, whole.output) == []


def test_the_passes_keep_pruned_weights_at_zero(uneven, tmp_path):
    model = copy.deepcopy(uneven.model)
    model.last[0].weight.data[:, ::2] = 0
    recipe = uneven.recipe(**ALL)
    recipe["model"]["onnx"] = export(
        model, tmp_path / "pruned.onnx", SIZE, Export(False, 17, False)
    )
    codes = under("last.0.", read_tensors(train(tmp_path, recipe).output / "int8.safetensors"))
    assert not codes["weight"][:, ::2].any()
    assert codes["weight"][:, 1::2].any()


@pytest.mark.parametrize("bits", [4, 8])
def test_the_default_training_chooses_the_passes_from_the_bits(bits, uneven, tmp_path):
    run = train(tmp_path, uneven.recipe(None, weights={"bits": bits}, activations={"bits": bits}))
    chosen = yaml.safe_load((run.output / "recipe.yaml").read_text())["quantization"]
    assert chosen["compensate_rounding"]
    assert "After the passes, the model scored" in run.stderr
    assert (chosen["reconstruct"]["steps"] > 0) == (bits == 4)
    assert uneven.error(run.output) < (0.15 if bits == 4 else 0.05)
