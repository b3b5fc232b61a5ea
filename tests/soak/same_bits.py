"""Shows that two builds train and export the same bits, for a change that should alter none.

    .env/peers/bin/python tests/soak/same_bits.py OLD/qat-train NEW/qat-train [NAME]...

It cuts each recipe in configs/ to a few steps, adds an imported model and each kind of quantizer,
and runs them on one rank and on two. The recipes' weights come from the hub.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "peers"))

import yaml
from onnx_models import Export, build, export, onnx_recipe, settle
from peers import pillow_images
from support import REPOSITORY, Recipe, make_recipe, read_tensors, write_image_folders, write_recipe

SIZE = 32
OWN_CLASSES = {"kind": "float", "steps": 2, "lr": 1e-3}
QUANTIZERS = ("lsq", "lsq_plus", "pact", "pact2", "tqt", "dsq", "dorefa")
OBSERVERS = ("minmax", "percentile", "mse", "entropy")


def cut_short(recipe: Recipe, images: Path) -> Recipe:
    """A float phase comes first, since the images have classes of their own."""
    data = {"root": images, "image_size": SIZE, "resize_size": SIZE, "global_batch_size": 8}
    recipe["data"] = {k: v for k, v in recipe["data"].items() if k != "batch_size"} | data
    recipe["quantization"] = recipe.get("quantization", {}) | {"calibration_images": 16}
    recipe["runtime"] = {"threads": 1, "report_images": 0}
    for phase in recipe["phases"]:
        if phase.pop("epochs", None) or "steps" in phase:
            phase["steps"] = 2
    if recipe["phases"][0]["kind"] != "float":
        recipe["phases"].insert(0, dict(OWN_CLASSES))
    return recipe


def recipes(folder: Path) -> Iterator[tuple[str, Recipe]]:
    images = write_image_folders(folder / "images")
    for path in sorted((REPOSITORY / "configs").glob("*.yaml")):
        recipe = yaml.safe_load(path.read_text())
        if "phases" not in recipe:
            recipe["phases"] = [{"kind": "freeze_bn", "epochs": 1, "optimizer": "adam", "lr": 1e-5}]
            recipe |= {"distillation": {"share": 1}, "quantization": {"balance_rounding": True}}
        yield path.stem, cut_short(recipe, images)

    pixels = pillow_images(images / "train", SIZE)[0]
    for name in ("shufflenet_v2_x0_5", "timm/test_efficientnet", "squeezenet1_1"):
        path = folder / f"{Path(name).name}.onnx"
        export(settle(build(name), pixels), path, SIZE, Export(False, 17, folds=False))
        yield path.name, onnx_recipe(path, images, SIZE)

    choices = [{"weights": {"quantizer": q}, "activations": {"quantizer": q}} for q in QUANTIZERS]
    choices += [{"activations": {"observer": observer}} for observer in OBSERVERS]
    quantization = {
        "target": "custom",
        "weights": {"bits": 4},
        "rules": [{"name": f"features.{n}.*"} | rule for n, rule in enumerate(choices, 1)],
        "oscillation_dampening": 0.1,
        "oscillation_freezing": 0.01,
    }
    training = {"accumulation": 2, "sync_bn": True, "weight_average": 0.9, "clip_grad_norm": 1}
    training["reestimate_bn_batches"] = 2
    yield "every_method", make_recipe(images, quantization=quantization, training=training)


def results(program: Path, recipe: Path, ranks: int, output: Path) -> dict[str, bytes]:
    """The checkpoint's tensors, the int8 files' logits, and the side files."""

    def run(*arguments: object) -> None:
        done = subprocess.run([program, *map(str, arguments)], capture_output=True, check=False)
        if done.returncode != 0:
            sys.exit(done.stderr.decode())

    run(recipe, "--device", "cpu", "--nproc", ranks, "--output", output)
    tensors = read_tensors(output / "checkpoint.safetensors")
    images = recipe.parent / "images"
    for name in ("int8.safetensors", "int8.onnx"):
        run("eval", output / name, "--data", images, "--logits", output / "logits")
        tensors[f"logits of {name}"] = read_tensors(output / "logits")["logits"]
    found = {name: tensor.numpy().tobytes() for name, tensor in tensors.items()}
    return found | {path.name: path.read_bytes() for path in output.glob("*.json")}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("builds", type=Path, nargs=2)
    parser.add_argument("names", nargs="*")
    arguments = parser.parse_args()
    failed = False
    with tempfile.TemporaryDirectory() as scratch:
        for name, recipe in recipes(Path(scratch)):
            if arguments.names and name not in arguments.names:
                continue
            path = write_recipe(Path(scratch, f"{name}.yaml"), recipe)
            for ranks in (1, 2):
                with tempfile.TemporaryDirectory() as runs:
                    old, new = (
                        results(build, path, ranks, Path(runs, str(side)))
                        for side, build in enumerate(arguments.builds)
                    )
                changed = sorted(key for key in old | new if old.get(key) != new.get(key))
                verdict = f"{len(changed)} DIFFER, as {changed[:3]}" if changed else "the same"
                print(f"{name}, {ranks} ranks: of {len(old)} results, {verdict}", flush=True)
                failed = failed or bool(changed)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
