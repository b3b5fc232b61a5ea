"""Transformers and ConvNeXts from ONNX. tests/soak/transformer_families.py has all the exports."""

import re
from pathlib import Path

import onnx
import pytest
from onnx_models import Export, distance, export, float_logits, onnx_recipe
from onnx_samples import ATTENTION, model_of
from peers import onnx_runtime_logits, pillow_images
from support import CLASSES, read_tensors, refusal, train, write_recipe
from transformer_checks import (
    FLOAT_ERROR,
    SIZE,
    SMALL,
    STILL_STEP,
    imported_errors,
    small_model,
    timm_model,
)

SCRIPT = Export(dynamo=False, opset=17)
EXPORTS = [
    *((family, SCRIPT) for family in SMALL),
    ("vit", Export(dynamo=False, opset=17, batch=2)),
    ("distilled", Export(dynamo=True, opset=20)),
    # With a fixed batch, this exporter writes a Loop after the pool.
    ("convnext_atto", Export(dynamo=True, opset=20, batch=2)),
]
OF_TRANSFORMERS = sorted((Path(__file__).parent / "exported").glob("transformers_*.onnx"))


@pytest.mark.parametrize(("family", "how"), EXPORTS, ids=str)
def test_logits_and_gradients_are_timms(family, how, images, tmp_path):
    assert max(imported_errors(small_model(family), how, images, tmp_path)) < FLOAT_ERROR


def distance_from_onnx_runtime(path, images, size, folder):
    output = train(folder, onnx_recipe(path, images, size, phases=STILL_STEP)).output
    wanted = onnx_runtime_logits(path, pillow_images(images / "val", size)[0], 1)
    return distance(float_logits(output, images), wanted)


def test_exports_of_the_transformers_library_give_onnx_runtimes_logits(images, tmp_path):
    assert len(OF_TRANSFORMERS) == 2
    for path in OF_TRANSFORMERS:
        assert distance_from_onnx_runtime(path, images, SIZE, tmp_path / path.stem) < FLOAT_ERROR


def written(nodes, folder):
    onnx.save(model_of(ATTENTION[0], nodes), folder / "model.onnx")
    return folder / "model.onnx"


def test_other_spellings_give_onnx_runtimes_logits(images, tmp_path):
    path = written(ATTENTION[1], tmp_path)
    assert distance_from_onnx_runtime(path, images, 8, tmp_path) < FLOAT_ERROR


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("Div (scores, two)", "Add (scores, w17x17)", "gives attention a mask or a bias"),
        ("Div (scores, two)", "Div (two, scores)", "Div that has weights|no part of|divides by"),
        ("Softmax <axis = -1>", "Softmax <axis = 1>", "is not over the keys"),
        ("Softmax <axis = -1>", "Relu", "is no part of plain attention"),
        ('mode = "cubic"', 'mode = "linear"', "is not PyTorch's plain bicubic one"),
        ("value_ints = [0, 1]", "value_ints = [0, 2]", "picks tokens that are not in a row"),
        ("turns = Constant <value_int = 2>", "turns = Constant <value_int = 9999999999>", "limit"),
    ],
)
def test_what_would_compute_something_else_is_refused(old, new, words, images, tmp_path):
    assert old in ATTENTION[1]
    recipe = onnx_recipe(written(ATTENTION[1].replace(old, new), tmp_path), images, 8)
    assert re.search(words, refusal(write_recipe(tmp_path / "r.yaml", recipe), "--dry-run"))


def test_swin_another_image_size_and_an_old_opset_are_refused(images, tmp_path):
    sizes = {"img_size": SIZE, "window_size": 4, "embed_dim": 8, "depths": (2,), "num_heads": (2,)}
    for model, size, opset, words in [
        (timm_model("swin_tiny_patch4_window7_224", **sizes), SIZE, 17, "as Swin has"),
        (small_model("vit"), 2 * SIZE, 17, "Set data.image_size to match"),
        (small_model("vit"), SIZE, 14, "Export it with opset_version=17"),
    ]:
        recipe = onnx_recipe(
            export(model, tmp_path / "m.onnx", SIZE, Export(False, opset)), images, size
        )
        assert words in refusal(write_recipe(tmp_path / "r.yaml", recipe), "--dry-run")


@pytest.mark.parametrize(("classes", "head", "inputs"), [(9, "head", 96), (0, "new_head", 48)])
def test_other_classes_get_one_new_head(classes, head, inputs, images, tmp_path):
    model = small_model("distilled" if classes else "vit", num_classes=classes)
    path = export(model, tmp_path / "model.onnx", SIZE, SCRIPT)
    run = train(tmp_path, onnx_recipe(path, images, SIZE, head="auto", phases=STILL_STEP))
    weights = read_tensors(run.output / "float.safetensors")
    assert weights[f"{head}.weight"].shape == (len(CLASSES), inputs)
    assert weights["blocks.1.attn.qkv.weight"].shape == (144, 48)
