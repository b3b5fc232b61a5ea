"""The built-in transformers and ConvNeXts in float, against timm's and torchvision's."""

import json
import re

import pytest
import safetensors.torch
import timm
import torch
import torchvision
import yaml
from local_hub import REPOSITORY, LocalHub
from support import (
    CLASSES,
    FP32,
    make_recipe,
    probe,
    qat_train,
    random_batches,
    read_tensors,
    refusal,
    train,
    under,
    write_recipe,
    write_tensors,
)
from transformer_checks import (
    FLOAT_ERROR,
    SIZE,
    STILL_STEP,
    autograd,
    built_in_errors,
    first_step,
    relative_error,
    timm_model,
    varied,
    worst_gradient,
)

TINY = "deit_tiny_patch16_224"
RESIZED = {"img_size": 80, "dynamic_img_size": True}


@pytest.mark.parametrize(
    ("name", "options", "size"),
    [
        (TINY, {"img_size": SIZE}, SIZE),
        ("deit_tiny_distilled_patch16_224", RESIZED, 48),
        ("vit_small_patch14_dinov2", {"img_size": 28, "dynamic_img_size": True}, 42),
        ("convnext_atto", {}, 64),
    ],
)
def test_logits_and_gradients_are_timms(name, options, size, images, tmp_path):
    errors = built_in_errors(name, timm_model(name, **options), images, tmp_path, size)
    assert max(errors) < FLOAT_ERROR


def test_torchvisions_names_are_taken(images, tmp_path):
    models = torchvision.models
    stages = [(40, 80, 2), (80, 160, 2), (160, 320, 6), (320, None, 2)]
    settings = [models.convnext.CNBlockConfig(*stage) for stage in stages]
    for name, model in {
        "convnext_atto": models.ConvNeXt(settings, num_classes=len(CLASSES)),
        TINY: models.VisionTransformer(SIZE, 16, 12, 3, 192, 768, num_classes=len(CLASSES)),
    }.items():
        (tmp_path / name).mkdir()
        assert max(built_in_errors(name, varied(model), images, tmp_path / name)) < FLOAT_ERROR


def as_in_transformers(tensors):
    """timm's ViT as that library saves it. tests/soak/transformer_families.py has the real one."""
    renamed = {}
    for name, tensor in tensors.items():
        for old, new in [
            ("^cls_token", "embeddings.cls_token"),
            ("^pos_embed", "embeddings.position_embeddings"),
            ("^patch_embed.proj", "embeddings.patch_embeddings.projection"),
            ("^blocks", "encoder.layer"),
            ("norm1", "layernorm_before"),
            ("norm2", "layernorm_after"),
            ("^norm", "layernorm"),
            ("attn.proj", "attention.output.dense"),
            ("mlp.fc1", "intermediate.dense"),
            ("mlp.fc2", "output.dense"),
        ]:
            name = re.sub(old, new, name)
        name = name.replace("head", "classifier") if name.startswith("head") else "vit." + name
        parts = zip(("query", "key", "value"), tensor.chunk(3), strict=True)
        if "qkv" in name:
            renamed |= {name.replace("attn.qkv", f"attention.attention.{p}"): t for p, t in parts}
        else:
            renamed[name] = tensor
    return {name: tensor.clone() for name, tensor in renamed.items()}


def test_transformers_weights_bring_their_epsilon_and_their_resizing(images, tmp_path):
    model = timm_model(TINY, img_size=80)
    # The norms' epsilon then matters.
    for name, tensor in model.state_dict().items():
        tensor.mul_(1e-3 if name.startswith(("cls_token", "pos_embed", "patch_embed")) else 1)
    path = write_tensors(tmp_path / "w.safetensors", as_in_transformers(model.state_dict()))
    options = {"name": TINY, "weights": path, "head": "keep"}
    recipe = make_recipe(images, model=options, phases=STILL_STEP, runtime=FP32)
    batch = random_batches(1, 3, SIZE, len(CLASSES))
    _, logits, _ = first_step(tmp_path, recipe, batch)

    state = model.state_dict()
    grid = state["pos_embed"][:, 1:].mT.unflatten(2, (5, 5))
    resized = torch.nn.functional.interpolate(grid, (2, 2), mode="bicubic").flatten(2).mT
    state["pos_embed"] = torch.cat([state["pos_embed"][:, :1], resized], 1)
    wanted = timm_model(TINY, img_size=SIZE)
    wanted.load_state_dict(state)
    assert relative_error(logits, autograd(wanted, batch)[0]) > 100 * FLOAT_ERROR
    for module in wanted.modules():
        if isinstance(module, torch.nn.LayerNorm):
            module.eps = 1e-12
    assert relative_error(logits, autograd(wanted, batch)[0]) < FLOAT_ERROR


def test_timm_loads_the_float_file_and_a_later_run_turns_its_positions(images, tmp_path):
    recipe = make_recipe(images, model={"name": TINY}, phases=STILL_STEP)
    recipe["data"] |= {"image_size": [32, 48], "resize_size": [32, 48]}
    first = train(tmp_path / "first", recipe).output / "float.safetensors"
    model = timm_model(TINY, img_size=(32, 48))
    model.load_state_dict(read_tensors(first), strict=True)
    assert float(model.pos_embed.detach().std()) == pytest.approx(0.02, rel=0.1)

    recipe["model"] = {"weights": first, "head": "keep"}
    recipe["data"] |= {"image_size": [48, 32], "resize_size": [48, 32]}
    ours = read_tensors(train(tmp_path, recipe).output / "float.safetensors")["pos_embed"]
    grid = read_tensors(first)["pos_embed"][:, 1:].mT.unflatten(2, (2, 3))
    wanted = torch.nn.functional.interpolate(grid, (3, 2), mode="bicubic", antialias=True)
    assert torch.allclose(ours[:, 1:], wanted.flatten(2).mT)


def test_stochastic_depth_drops_whole_branches_as_timms_does(tmp_path):
    rate = 0.5
    model = timm_model(TINY, img_size=SIZE, drop_path_rate=rate)
    batch = random_batches(1, 24, SIZE, len(CLASSES))
    options = {"name": TINY, "drop_path": rate}
    recipe = make_recipe(model=options, phases=STILL_STEP, runtime=FP32)
    ours = probe(tmp_path, recipe, batch | model.state_dict(), {"classes": str(len(CLASSES))})
    outputs, before = under("output/", ours), ours["output/blocks.0.mlp.fc2"]
    dropped, expected = 0, 0
    for name, module in model.named_modules():
        if name in outputs and "drop_path" in name:
            stays = (outputs[name] != before).flatten(1).any(1)
            factors = (stays / (1 - module.drop_prob)).view(-1, 1, 1)
            module.register_forward_hook(lambda _, x, __, factors=factors: x[0] * factors)
            dropped += int((~stays).sum())
            expected += len(stays) * module.drop_prob
            before = outputs[name]
    assert expected > 100
    assert dropped == pytest.approx(expected, abs=4 * expected**0.5)
    _, gradients = autograd(model, batch)
    pairs = [(ours[f"0/gradient/{name}"], wanted) for name, wanted in gradients.items()]
    assert worst_gradient(pairs) < FLOAT_ERROR


@pytest.mark.parametrize(
    ("options", "tensor"),
    [({"pre_norm": True}, "norm_pre"), ({"reg_tokens": 5, "no_embed_class": True}, "reg_token")],
)
def test_weights_of_a_variant_are_refused(options, tensor, images, tmp_path):
    model = timm_model(TINY, img_size=SIZE, **options)
    path = write_tensors(tmp_path / "w.safetensors", model.state_dict())
    recipe = write_recipe(
        tmp_path / "r.yaml", make_recipe(images, model={"name": TINY, "weights": path})
    )
    message = qat_train(recipe, "--output", tmp_path / "run", code=2).stderr
    assert re.search(rf"'{tensor}[.\w]*' is not part of the model", message)


@pytest.mark.parametrize(
    ("model", "size", "words"),
    [
        ({"name": TINY}, 8, "too small for the patches"),
        ({"name": TINY, "stem": "small"}, SIZE, "Remove model.stem"),
        ({"name": "resnet18", "drop_path": 0.1}, SIZE, "Remove model.norm_eps and model.drop_path"),
    ],
)
def test_keys_that_do_not_suit_the_model_are_refused(model, size, words, images, tmp_path):
    recipe = make_recipe(images, model=model, data={"image_size": size})
    assert words in refusal(write_recipe(tmp_path / "r.yaml", recipe), "--dry-run")


VIT = {"model_type": "vit", "hidden_size": 192, "num_attention_heads": 3, "intermediate_size": 768}
KNOWN = [
    (VIT, "vit_tiny_patch16_224"),
    (VIT | {"model_type": "deit"}, "deit_tiny_distilled_patch16_224"),
    ({"model_type": "dinov2", "hidden_size": 384, "num_attention_heads": 6}, "dinov2_small"),
    ({"model_type": "convnext"}, "convnext_tiny"),
    ({"architecture": "vit_tiny_patch16_384"}, "vit_tiny_patch16_224"),
    ({"architecture": "convnext_atto"}, "convnext_atto"),
]
UNKNOWN = [
    VIT | {"num_attention_heads": 6},
    VIT | {"hidden_act": "gelu_new"},
    {"model_type": "swin"},
    {"architecture": "swin_tiny_patch4_window7_224"},
    {"architecture": TINY, "global_pool": "avg"},
    {"architecture": TINY, "model_args": {"num_heads": 6}},
]


def tensors_of(name):
    """Zeros of half precision, which are the quickest to make and to send."""
    in_timm = {"dinov2_small": "vit_small_patch14_dinov2"}.get(name, name)
    with torch.device("meta"):
        shapes = timm.create_model(in_timm, num_classes=len(CLASSES)).state_dict()
    tensors = {key: torch.zeros(meta.shape, dtype=torch.half) for key, meta in shapes.items()}
    return tensors | ({"head.weight": torch.zeros(len(CLASSES), 768)} if name != in_timm else {})


def test_a_hub_config_names_its_model_or_is_refused_by_name(images, tmp_path):
    model = {"weights": f"hf:{REPOSITORY}", "head": "keep"}
    path = write_recipe(
        tmp_path / "r.yaml", {"model": model, "data": {"root": images, "mean": 0.5, "std": 0.5}}
    )
    with LocalHub({}).running() as hub:

        def dry_run(config, tensors, code):
            files = {"config.json": json.dumps(config).encode()}
            hub.files = files | {"model.safetensors": safetensors.torch.save(tensors)}
            env = {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "0"}
            return qat_train(path, "--dry-run", env=env | {"no_proxy": "*"}, code=code)

        for config, name in KNOWN:
            tensors = tensors_of(name)
            resolved = yaml.safe_load(dry_run(config | {"layer_norm_eps": 1e-7}, tensors, 0).stdout)
            assert resolved["model"]["name"] == name
            assert float(resolved["model"]["norm_eps"]) == (1e-7 if "model_type" in config else 0)
        for config in UNKNOWN:
            message = dry_run(config, {"unused": torch.zeros(1)}, 2).stderr
            assert f'"{next(iter(config.values()))}"' in message and "not built in" in message


def test_a_saved_folder_brings_its_config_and_a_bare_vit_must_be_told_its_colours(images, tmp_path):
    tensors = as_in_transformers(tensors_of(TINY))
    write_tensors(tmp_path / "model.safetensors", tensors)
    model = {"weights": tmp_path, "head": "keep"}
    path = write_recipe(tmp_path / "r.yaml", {"model": model, "data": {"root": images}})
    named = ("--dry-run", "--set", "model.name=vit_tiny_patch16_224")
    assert "Set data.mean and data.std" in refusal(path, *named)

    processor = {"size": 48, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    (tmp_path / "config.json").write_text(json.dumps(VIT))
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(processor))
    resolved = yaml.safe_load(qat_train(path, "--dry-run").stdout)
    assert resolved["model"]["name"] == "vit_tiny_patch16_224"
    assert (resolved["data"]["image_size"], resolved["data"]["mean"]) == (48, [0.5] * 3)

    # A head beside a pooler may have been trained on what that gives.
    write_tensors(
        tmp_path / "model.safetensors", tensors | {"vit.pooler.dense.weight": torch.eye(192)}
    )
    assert "cannot be kept" in refusal(path, "--dry-run")
