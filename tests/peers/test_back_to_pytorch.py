"""torchvision and timm load what QAT trained."""

import runpy
import signal

import pytest
import torch
from jobs import Job, command
from onnx_models import distance
from outcomes import CHECKPOINT
from peers import pillow_images, torchvision_model
from support import (
    CLASSES,
    FINISHED_SIZE,
    REPOSITORY,
    differing,
    evaluate,
    make_recipe,
    read_tensors,
    train,
)

pytestmark = pytest.mark.filterwarnings("ignore")
load = runpy.run_path(str(REPOSITORY / "docs/callers/quantized.py"))["load"]


def test_torchvision_loads_the_trained_floats(run, images, tmp_path):
    trained = read_tensors(run.output / "trained.safetensors")
    assert differing(trained, read_tensors(run.output / "float.safetensors"))
    assert torch.equal(
        trained["classifier.1.weight"], read_tensors(run.output / CHECKPOINT)["classifier.1.weight"]
    )
    model = torchvision_model("mobilenet_v2").eval()
    model.load_state_dict(trained)
    with torch.no_grad():
        theirs = model(pillow_images(images / "val", FINISHED_SIZE)[0])
    assert (
        distance(
            evaluate(run.output / "trained.safetensors", images, tmp_path)[1]["logits"], theirs
        )
        < 1e-4
    )


def test_a_run_stopped_just_after_its_passes_hands_over_its_floats(uneven, tmp_path):
    phases = [{"kind": "freeze_bn", "steps": 2}]
    recipe = uneven.recipe(phases, weights={"bits": 4}, compensate_rounding=True)
    recipe["data"]["eval_batch_size"] = 8
    with Job(command(tmp_path, recipe), hold_at="^validating simulated: 1/") as job:
        job.wait_for("^validating simulated: 1/")
        job.process.send_signal(signal.SIGTERM)
        job.finish(128 + signal.SIGTERM)
    again = uneven.recipe()
    again["model"]["weights"] = tmp_path / "run" / CHECKPOINT
    assert uneven.error(train(tmp_path / "again", again).output) < 0.1


@pytest.mark.parametrize("quantizer", ["fixed", "lsq"])
def test_chosen_four_bit_codes_are_handed_over_as_a_working_float_model(
    quantizer, uneven, tmp_path
):
    output = train(
        tmp_path, uneven.recipe(None, weights={"bits": 4, "quantizer": quantizer})
    ).output
    trained, integers = (
        evaluate(output / name, uneven.root, tmp_path)[1]["logits"]
        for name in ("trained.safetensors", "int8.safetensors")
    )
    assert distance(trained, integers) < 0.03
    floats, codes = (read_tensors(output / f"{name}.safetensors") for name in ("trained", "int8"))
    layers = [name for name in codes if f"{name}_scale" in codes and name.endswith(".weight")]
    assert layers
    for name in layers:
        rows, steps = floats[name].flatten(1), codes[name].flatten(1).float()
        scales = (rows * steps).sum(1, True) / steps.square().sum(1, True).clamp_min(1)
        torch.testing.assert_close(rows, scales * steps)


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("resnet18", "x86"),
        ("resnet18", "qnnpack"),
        ("mobilenet_v2", "x86"),
        ("mobilenet_v2", "qnnpack"),
        ("resnet50", "fbgemm"),
        ("mobilenet_v3_large", "qnnpack"),
    ],
)
def test_torchvisions_quantized_model_follows_the_simulation(
    name, target, images, weights, tmp_path
):
    recipe = make_recipe(
        images,
        model={"name": name, "weights": weights(name)},
        data={"image_size": FINISHED_SIZE, "crop_scale": [0.7, 1]},
        quantization={"target": target},
        phases=[{"kind": "ptq"}],
    )
    output = train(tmp_path, recipe).output
    model = load(output / "int8.pt", name, len(CLASSES), target)
    theirs = model(pillow_images(images / "val", FINISHED_SIZE)[0])
    simulated, floats = (
        evaluate(output / f"{kind}.safetensors", images, tmp_path)[1]["logits"]
        for kind in ("int8", "float")
    )
    assert distance(theirs, simulated) < distance(simulated, floats) / 2
