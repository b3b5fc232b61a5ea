"""Each family of transformers and ConvNeXts, built in and through each export, beside PyTorch.

It needs `pip install transformers`. With --write it renews that library's files in
tests/peers/exported.
"""

import argparse
import itertools
import sys
import tempfile
from pathlib import Path

import onnx
import torch
import transformers

sys.path.insert(0, str(Path(__file__).parents[1] / "peers"))

from onnx_models import Export, export
from support import CLASSES, write_image_folders
from transformer_checks import (
    FLOAT_ERROR,
    SIZE,
    SMALL,
    built_in_errors,
    imported_errors,
    small_model,
    varied,
)

EXPORTS = [
    Export(dynamo, 20 if dynamo else 17, batch=batch)
    for dynamo, batch in itertools.product((False, True), (None, 1, 2))
]
KINDS = {
    "vit": "ViTForImageClassification",
    "deit": "DeiTForImageClassificationWithTeacher",
    "dinov2": "Dinov2ForImageClassification",
    "convnext": "ConvNextForImageClassification",
}
TINY = {"hidden_size": 192, "num_attention_heads": 3, "intermediate_size": 768, "image_size": SIZE}
BUILT_IN = {
    "vit_tiny_patch16_224": ("vit", TINY),
    "deit_tiny_distilled_patch16_224": ("deit", TINY),
    "dinov2_small": ("dinov2", {"hidden_size": 384, "num_attention_heads": 6, "image_size": 70}),
    "convnext_tiny": ("convnext", {}),
}


class Logits(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, images):
        return self.model(images).logits


def model_of(family, **sizes):
    config = transformers.AutoConfig.for_model(family, num_labels=len(CLASSES), **sizes)
    return varied(getattr(transformers, KINDS[family])(config))


def small_model_of_transformers(family):
    sizes = {"hidden_size": 12, "num_attention_heads": 2, "intermediate_size": 48, "patch_size": 4}
    sizes |= {"num_hidden_layers": 2, "image_size": 20 if family == "dinov2" else SIZE}
    if family == "convnext":
        sizes = {"hidden_sizes": [8, 16, 16, 24], "depths": [1, 1, 2, 1]}
    return Logits(model_of(family, **sizes)).eval()


def write_examples(folder):
    for family, how in (("deit", EXPORTS[3]), ("dinov2", EXPORTS[0])):
        model = onnx.load(export(small_model_of_transformers(family), folder / "m.onnx", SIZE, how))
        # They hold stack traces.
        for part in (model.graph, *model.graph.node, *model.graph.value_info, *model.graph.input):
            part.ClearField("metadata_props")
        onnx.save(model, Path(__file__).parents[1] / f"peers/exported/transformers_{family}.onnx")


def all_errors(images, new_folder):
    for name, (family, sizes) in BUILT_IN.items():
        model = model_of(family, **sizes)
        errors = built_in_errors(name, model, images, new_folder(), call=lambda m, x: m(x).logits)
        yield f"transformers' {name}, built in", errors
    models = {f"timm's {family}": small_model(family) for family in SMALL}
    models |= {f"transformers' {family}": small_model_of_transformers(family) for family in KINDS}
    for (label, model), how in itertools.product(models.items(), EXPORTS):
        yield f"{label}, {how}", imported_errors(model, how, images, new_folder())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true")
    args = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as root:
        if args.write:
            return write_examples(Path(root))
        images = write_image_folders(Path(root) / "images")
        worst = 0
        for label, errors in all_errors(images, lambda: Path(tempfile.mkdtemp(dir=root))):
            print("{}: logits {:.1e}, gradients {:.1e}".format(label, *errors), flush=True)
            worst = max(worst, *errors)
    return sys.exit(0 if worst < FLOAT_ERROR else 1)


if __name__ == "__main__":
    main()
