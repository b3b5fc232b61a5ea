"""Holds transformers and ConvNeXts, built in or imported, to the PyTorch models that they are."""

import copy

import timm
import torch
from onnx_models import export, onnx_recipe
from support import (
    CLASSES,
    FP32,
    MEAN,
    STD,
    make_recipe,
    normalized,
    probe,
    random_batches,
    read_metadata,
    read_tensors,
    run_program,
    train,
    under,
    write_tensors,
)
from torch.nn import functional

SIZE = 32
STILL_STEP = [{"kind": "float", "steps": 1, "lr": 0}]
FLOAT_ERROR = 1e-4
SMALL_VIT = {"img_size": SIZE, "patch_size": 8, "embed_dim": 48, "depth": 2, "num_heads": 3}
SMALL_CONVNEXT = {"depths": (1, 1, 2, 1), "dims": (16, 16, 24, 32)}
SMALL = {
    "vit": ("vit_tiny_patch16_224", SMALL_VIT),
    "distilled": ("deit_tiny_distilled_patch16_224", SMALL_VIT),
    "dinov2": ("vit_small_patch14_dinov2", SMALL_VIT),
    "convnext_atto": ("convnext_atto", SMALL_CONVNEXT),
    "convnext": ("convnext_tiny", SMALL_CONVNEXT),
}


@torch.no_grad()
def varied(model):
    """As after training, so that attention is sharp and no norm or layer scale is idle."""
    torch.manual_seed(0)
    for name, parameter in model.named_parameters():
        if parameter.squeeze().dim() > 1 and name.endswith("weight"):
            parameter.normal_(0, parameter[0].numel() ** -0.5)
        elif name.endswith(("weight", "gamma", "lambda1", "layer_scale", "scale_parameter")):
            parameter.uniform_(0.5, 1.5)
        else:
            parameter.normal_(0, 0.3)
    return model.eval()


def timm_model(name, **options):
    return varied(timm.create_model(name, **{"num_classes": len(CLASSES)} | options))


def small_model(family, **options):
    name, sizes = SMALL[family]
    return timm_model(name, **sizes | options)


def autograd(model, batch, call=None):
    """The logits and the gradients, in float64."""
    model = copy.deepcopy(model).double()
    images = normalized(batch["images"][0], torch.float64)
    logits = call(model, images) if call else model(images)
    functional.cross_entropy(logits, batch["labels"][0]).backward()
    gradients = {name: p.grad for name, p in model.named_parameters() if p.grad is not None}
    return logits.detach(), gradients


def relative_error(ours, wanted):
    assert ours.shape == wanted.shape
    return float((ours - wanted).norm() / wanted.norm())


def worst_gradient(pairs):
    """The keys' bias has a gradient of zero, so no error is a share of less than a typical one."""
    typical = torch.stack([wanted.norm() for _, wanted in pairs]).median()
    return max(
        float((ours - wanted).norm() / wanted.norm().maximum(typical)) for ours, wanted in pairs
    )


def first_step(folder, recipe, batch):
    """Has a run load the model, and gives its weights, logits and gradients."""
    path = train(folder, recipe).output / "float.safetensors"
    weights = read_tensors(path)
    ours = probe(folder, recipe, batch | weights, read_metadata(path))
    logits = [t for t in under("output/", ours).values() if t.shape[1:] == (1, 1, len(CLASSES))]
    assert len(logits) == 1
    return weights, logits[0].flatten(1), under("0/gradient/", ours)


def built_in_errors(name, model, images, folder, size=SIZE, call=None):
    """Of our logits and of our worst gradient, for weights under the model's own names."""
    given = write_tensors(folder / "weights.safetensors", model.state_dict())
    recipe = make_recipe(
        images,
        model={"name": name, "weights": given, "head": "keep"},
        data={"image_size": size, "mean": MEAN, "std": STD},
        phases=STILL_STEP,
        runtime=FP32,
    )
    batch = random_batches(1, 3, size, len(CLASSES))
    _, logits, ours = first_step(folder, recipe, batch)
    wanted_logits, gradients = autograd(model, batch, call)
    # The logits vouch for the renaming, which then names the gradients too.
    renamed = folder / "renamed.safetensors"
    run_program("qat-read-weights", write_tensors(given, gradients), renamed)
    wanted = read_tensors(renamed)
    if "dist_token" in wanted:
        # Our one head holds half of each of theirs, and the mean of their biases.
        wanted |= {"head.weight": 4 * wanted["head.weight"], "head.bias": 2 * wanted["head.bias"]}
    pairs = {
        key: (ours[key], gradient.view_as(ours[key]))
        for key, gradient in wanted.items()
        if key in ours and ours[key].numel() == gradient.numel()
    }
    # Positions may have been resized, and a head beside the backbone keeps its own name.
    unmatched = ours.keys() - pairs.keys()
    assert all(key.startswith(("pos_embed", "head.")) for key in unmatched), unmatched
    return relative_error(logits, wanted_logits), worst_gradient(pairs.values())


def imported_errors(model, how, images, folder):
    """Likewise through an ONNX file, where a tensor is known by its values."""
    path = export(model, folder / "model.onnx", SIZE, how)
    recipe = onnx_recipe(path, images, SIZE, phases=STILL_STEP, runtime=FP32)
    batch = random_batches(1, 3, SIZE, len(CLASSES))
    weights, logits, ours = first_step(folder, recipe, batch)
    wanted_logits, gradients = autograd(model, batch)
    theirs = dict(model.named_parameters())
    pairs = [
        (ours[own].flatten(), gradient.flatten())
        for name, gradient in gradients.items()
        for own in ours
        if torch.equal(weights[own].flatten(), theirs[name].flatten())
    ]
    # The import folds layer scales into the layers before them, and joins heads and tokens.
    assert len(pairs) > 0.6 * len(ours)
    return relative_error(logits, wanted_logits), worst_gradient(pairs)
