"""TensorBoard's own readers see what metrics.jsonl has, however the run was broken off."""

import shutil

import pytest
import torch
from jobs import Job, at_step, command
from outcomes import four_phases, unbroken
from support import NO_PASSES, make_recipe, normalized, read_metrics, read_tensors, train
from tensorboard import context
from tensorboard.backend.event_processing import (
    data_provider,
    event_accumulator,
    plugin_event_accumulator,
    plugin_event_multiplexer,
)
from tensorboard.plugins import base_plugin
from tensorboard.plugins.hparams import api_pb2, backend_context, list_session_groups
from torchvision import datasets, transforms

TRAINING_TAGS = {
    "loss": "train/loss",
    "gradient_norm": "train/gradient_norm",
    "lr": "train/lr",
    "step_ms": "speed/step_ms",
    "data_ms": "speed/data_ms",
    "images_per_s": "speed/images_per_s",
}
SCORES = ("top1", "top5", "balanced_top1", "val_loss")
RANGE_TAGS = {"low": "range_low", "high": "range_high", "clipped_share": "clipped_share"}


def logged(output):
    curves = {}
    for row in read_metrics(output):
        scores = {field: f"{field}/{row.get('model')}" for field in SCORES}
        for field, tag in (TRAINING_TAGS if row["event"] == "train" else scores).items():
            curves.setdefault(tag, []).append((row["step"], pytest.approx(row[field], rel=1e-6)))
        for own in row.get("quantizers", []):
            for field, group in RANGE_TAGS.items():
                point = (row["step"], pytest.approx(own[field], rel=1e-6))
                curves.setdefault(f"{group}/{own['name']}", []).append(point)
    return curves


def server_reader(output):
    return plugin_event_accumulator.EventAccumulator(str(output / "tensorboard"))


def served(reader):
    reader.Reload()
    return {
        tag: [(event.step, event.tensor_proto.float_val[0]) for event in reader.Tensors(tag)]
        for tag in reader.Tags()["tensors"]
        if not tag.startswith("_hparams_")
    }


def scripted(output):
    reader = event_accumulator.EventAccumulator(str(output / "tensorboard")).Reload()
    return {
        tag: [(event.step, event.value) for event in reader.Scalars(tag)]
        for tag in reader.Tags()["scalars"]
    }


def test_repeated_steps_show_once_also_to_a_reader_that_was_watching(images, tmp_path):
    recipe, output = four_phases(images), tmp_path / "run"
    watching = None
    # Before the first checkpoint, and then twice after one.
    for step in (2, 7, 11):
        with Job(command(tmp_path, recipe), hold_at=at_step(step)) as job:
            job.wait_for(at_step(step))
            job.kill()
        watching = watching or server_reader(output)
        assert served(watching)["train/loss"][-1][0] >= step
    # Another rate of logging leaves no new row at most of the dropped steps.
    train(tmp_path, recipe, "--set", "runtime.log_every_steps=100")
    assert served(watching) == served(server_reader(output)) == scripted(output) == logged(output)


@pytest.mark.parametrize("kept_bytes", [None, 5, 700])
def test_lost_events_are_written_again(kept_bytes, images, tmp_path, tmp_path_factory):
    output = shutil.copytree(unbroken(tmp_path_factory, images, 1), tmp_path / "run")
    (file,) = (output / "tensorboard").iterdir()
    if kept_bytes is None:
        shutil.rmtree(file.parent)
    else:
        file.write_bytes(file.read_bytes()[:kept_bytes] + bytes(30))
    train(tmp_path, four_phases(images))
    assert scripted(output) == logged(output)


def test_the_hparams_page_has_the_main_keys_and_the_scores(images, tmp_path_factory):
    output = unbroken(tmp_path_factory, images, 1)
    runs = plugin_event_multiplexer.EventMultiplexer().AddRunsFromDirectory(str(output))
    runs.Reload()
    provider = data_provider.MultiplexerDataProvider(runs, str(output))
    page = backend_context.Context(base_plugin.TBContext(data_provider=provider))
    request = api_pb2.ListSessionGroupsRequest(
        slice_size=10, allowed_statuses=[api_pb2.STATUS_UNKNOWN]
    )
    request.include_metrics = True
    (run,) = (
        list_session_groups.Handler(context.RequestContext(), page, "", request)
        .run()
        .session_groups
    )
    assert {key: getattr(v, v.WhichOneof("kind")) for key, v in run.hparams.items()} == {
        "model.name": "mobilenet_v2",
        "data.global_batch_size": 12,
        "data.image_size": "32",
        "quantization.target": "onnxruntime",
        "quantization.weights.bits": 8,
        "quantization.activations.bits": 8,
        "quantization.calibration_images": 16,
        "quantization.reconstruct.steps": 0,
        "distillation.share": 0,
        "training.label_smoothing": 0,
        "phases.0.kind": "float",
        "phases.0.lr": 0.002,
        "phases.0.optimizer.name": "adamw",
        "phases.0.optimizer.weight_decay": 0.0001,
        "phases.0.schedule.name": "constant",
        "seed": 0,
    }
    scores = {metric.name.tag: metric.value for metric in run.metric_values}
    assert scores["top1/int8"] == pytest.approx(read_metrics(output, model="int8")[-1]["top1"])


def test_ranges_are_the_files_and_the_clipped_share_is_of_the_pixels(images, tmp_path):
    quantization = NO_PASSES | {"activations": {"observer": "percentile"}, "percentile": 90}
    recipe = make_recipe(images, quantization=quantization, data={"resize_size": 32})
    output = train(tmp_path, recipe | {"phases": [{"kind": "qat", "steps": 1}]}).output
    logged = {q["name"]: q for q in read_metrics(output, model="simulated")[-1]["quantizers"]}
    file = read_tensors(output / "int8.safetensors")
    assert {f"{name}.scale" for name in logged} == {n for n in file if n.endswith(".scale")}
    for name, own in logged.items():
        scale, zero = file[f"{name}.scale"].item(), file[f"{name}.zero_point"].item()
        assert (own["low"], own["high"]) == pytest.approx((-zero * scale, (255 - zero) * scale))

    crop = [transforms.Resize(32), transforms.CenterCrop(32), transforms.PILToTensor()]
    folder = datasets.ImageFolder(images / "val", transforms.Compose(crop))
    sample = torch.stack([folder[i * len(folder) // 8][0] for i in range(8)])
    values, own = normalized(sample.permute(0, 2, 3, 1)), logged["input.output"]
    half = file["input.output.scale"] / 2
    outside = (values < own["low"] - half) | (values > own["high"] + half)
    assert 0.02 < own["clipped_share"] == pytest.approx(outside.double().mean().item(), abs=0.003)
