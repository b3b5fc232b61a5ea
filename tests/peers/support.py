"""Runs the programs under test, and makes their inputs."""

import copy
import json
import os
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load, save_file

Tensors = dict[str, torch.Tensor]
Recipe = dict[str, Any]

REPOSITORY = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("QAT_BUILD_DIR", REPOSITORY / "build")).resolve()
# Where train() and evaluate() run.
DEVICE = os.environ.get("QAT_TEST_DEVICE", "cpu")
PHASE_KINDS = ("float", "qat", "freeze_bn", "freeze_ranges")
CLASSES = ("ant", "bee", "cat", "dog", "eel", "fox")
MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)
# For comparisons with PyTorch to within its rounding. By default, a CPU with AMX multiplies bf16.
FP32 = {"precision": "fp32"}
# For comparisons with plain calibration and rounding.
NO_PASSES = {"equalize": False, "balance_rounding": False, "correct_biases": False}
# Large enough that the last feature maps have more than one pixel to pool.
FINISHED_SIZE = 64
# Only turns a hang into a failure, so it is far above what any run takes.
TIMEOUT_S = 600


def binary(name: str) -> Path:
    for folder in (BUILD, BUILD / "tests" / "peers"):
        if (folder / name).is_file():
            return folder / name
    raise FileNotFoundError(f"{name} is not in {BUILD}. Use ./run test, or set QAT_BUILD_DIR")


def run_program(
    name: str,
    *arguments: object,
    code: int | None = 0,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
) -> subprocess.CompletedProcess[str]:
    """Requires the exit code `code`, unless that is None. `env` adds to the environment."""
    result = subprocess.run(
        [binary(name), *map(str, arguments)],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="backslashreplace",
        env={**os.environ, **(env or {})},
        cwd=cwd,
        timeout=TIMEOUT_S,
        check=False,
    )
    assert code in (None, result.returncode), f"exit code {result.returncode}\n{result.stderr}"
    return result


def qat_train(
    *arguments: object,
    code: int | None = 0,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
) -> subprocess.CompletedProcess[str]:
    return run_program("qat-train", *arguments, code=code, env=env, cwd=cwd)


def refusal(*arguments: object, cwd: Path | None = None) -> str:
    """The one line with which qat-train rejects bad input."""
    result = qat_train(*arguments, code=2, cwd=cwd)
    assert result.stdout == ""
    (line,) = result.stderr.splitlines()
    assert line.startswith("error: ")
    return line


def write_split(folder: Path, classes: Sequence[str], per_class: int, seed: int = 0) -> Path:
    """Noisy images of several sizes. Colour tells the class, since it survives any crop."""
    random = np.random.default_rng(seed)
    for index, name in enumerate(classes):
        (folder / name).mkdir(parents=True)
        hue = 2 * np.pi * (index / len(classes) + np.arange(3) / 3)
        for number in range(per_class):
            width, height = (int(side) for side in random.integers(40, 72, 2))
            patches = 128 + 70 * np.cos(hue) + random.normal(0, 25, (6, 6, 3))
            image = Image.fromarray(patches.clip(0, 255).astype(np.uint8))
            image.resize((width, height)).save(folder / name / f"{number:03}.png")
    return folder


def write_image_folders(
    root: Path, classes: Sequence[str] = CLASSES, train: int = 8, val: int = 5, seed: int = 0
) -> Path:
    """`train` and `val` count the images of each class."""
    write_split(root / "train", classes, train, 2 * seed)
    write_split(root / "val", classes, val, 2 * seed + 1)
    return root


def all_phases(steps: int = 2, lr: float = 0.01) -> list[dict[str, Any]]:
    phases: list[dict[str, Any]] = [{"kind": kind, "steps": steps} for kind in PHASE_KINDS]
    phases[0]["lr"] = lr
    return phases


def make_recipe(root: Path | str = "unused", **sections: Any) -> Recipe:
    """A recipe that takes seconds. Each of `sections` updates a map, or replaces anything else."""
    recipe: Recipe = {
        "model": {"name": "mobilenet_v2"},
        "data": {"root": str(root), "image_size": 32, "batch_size": 8},
        "quantization": {"calibration_images": 16},
        "phases": all_phases(),
        # Idle threads spin, which makes a test crawl on a busy host.
        "runtime": {"threads": 1, "log_every_steps": 1, "report_images": 0},
    }
    for key, value in copy.deepcopy(sections).items():
        recipe[key] = recipe.get(key, {}) | value if isinstance(value, dict) else value
    if "global_batch_size" in recipe["data"]:
        del recipe["data"]["batch_size"]
    return recipe


def one_step_for(target: str, name: str, images: Path, weights: Path) -> Recipe:
    """Plain calibration, and a step that changes no weight."""
    return make_recipe(
        images,
        model={"name": name, "weights": weights},
        data={"image_size": FINISHED_SIZE, "crop_scale": [0.7, 1]},
        quantization=NO_PASSES | {"target": target},
        phases=[{"kind": "freeze_bn", "steps": 1, "lr": 0}],
    )


def write_recipe(path: Path, recipe: Recipe) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    # The detour through JSON turns paths into strings and tuples into lists.
    plain = json.loads(json.dumps(recipe, default=str))
    path.write_text(yaml.safe_dump(plain, sort_keys=False))
    return path


def read_tensors(path: Path) -> Tensors:
    return load(path.read_bytes())


def read_metadata(path: Path) -> dict[str, str]:
    with safe_open(path, "pt") as file:
        return dict(file.metadata())


def write_tensors(path: Path, tensors: Tensors, metadata: dict[str, str] | None = None) -> Path:
    """Leaves out any checksum, as someone must who changes a file of ours."""
    metadata = metadata and {k: v for k, v in metadata.items() if k != "qat_train.checksum"}
    dense = {name: tensor.detach().contiguous().clone() for name, tensor in tensors.items()}
    save_file(dense, path, metadata)
    return path


def read_metrics(output: Path, **wanted: object) -> list[dict[str, Any]]:
    """The rows of a run's metrics.jsonl whose fields have the `wanted` values."""
    rows = map(json.loads, (output / "metrics.jsonl").read_text().splitlines())
    return [row for row in rows if all(row.get(key) == value for key, value in wanted.items())]


def differing(first: Tensors, second: Tensors) -> set[str]:
    assert first.keys() == second.keys()
    return {name for name in first if not torch.equal(first[name], second[name])}


def under(prefix: str, tensors: Tensors) -> Tensors:
    """The tensors whose names start with `prefix`, by the rest of their names."""
    found = {name.removeprefix(prefix): t for name, t in tensors.items() if name.startswith(prefix)}
    assert found, f"no name starts with {prefix}"
    return found


@dataclass(frozen=True)
class Run:
    recipe: Path
    output: Path
    stdout: str
    stderr: str


def train(folder: Path, recipe: Recipe, *arguments: object, code: int | None = 0) -> Run:
    """Trains into folder/run. A second call with the same folder resumes."""
    path = write_recipe(folder / "given.yaml", recipe)
    result = qat_train(path, "--device", DEVICE, "--output", folder / "run", *arguments, code=code)
    return Run(path, folder / "run", result.stdout, result.stderr)


def evaluate(model: Path, data: Path, folder: Path, *arguments: object) -> tuple[Any, Tensors]:
    """What `eval` prints for --json, and what it writes for --logits."""
    logits = folder / "logits.safetensors"
    options = ("--data", data, "--device", DEVICE, "--json", "--logits", logits)
    return json.loads(qat_train("eval", model, *options, *arguments).stdout), read_tensors(logits)


def random_batches(steps: int, batch: int, size: int, classes: int, seed: int = 0) -> Tensors:
    """The `images`, `labels` and `keys` that the probe needs."""
    random = torch.Generator().manual_seed(seed)
    # Images differ in brightness, or pooling would make all their features alike.
    levels = torch.randint(128, (steps, batch, 1, 1, 3), generator=random)
    noise = torch.randint(129, (steps, batch, size, size, 3), generator=random)
    return {
        "images": (levels + noise).to(torch.uint8),
        "labels": torch.randint(classes, (steps, batch), generator=random),
        "keys": torch.randint(2**62, (steps, batch), generator=random),
    }


def normalized(images: torch.Tensor, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    """ToTensor and Normalize, from NHWC bytes to NCHW."""
    mean, std = torch.tensor(MEAN, dtype=dtype), torch.tensor(STD, dtype=dtype)
    return ((images.to(dtype) / 255 - mean) / std).permute(0, 3, 1, 2).contiguous()


def probe_ranks(
    folder: Path, recipe: Recipe, inputs: Tensors, metadata: dict[str, str], ranks: int
) -> list[Tensors]:
    """Each rank's results; see probe.cpp. `metadata` has `classes`, or is a model file's."""
    plain = recipe | {"quantization": NO_PASSES | recipe["quantization"]}
    path = write_recipe(folder / "probe.yaml", plain)
    given = write_tensors(folder / "probe.safetensors", inputs, metadata)
    run_program("qat-probe", path, given, folder, ranks)
    files = [folder / f"{rank}.safetensors" for rank in range(ranks)]
    results = [read_tensors(file) for file in files]
    # Pytest keeps its folders, and these are large.
    for file in (given, *files):
        file.unlink()
    return results


def probe(folder: Path, recipe: Recipe, inputs: Tensors, metadata: dict[str, str]) -> Tensors:
    return probe_ranks(folder, recipe, inputs, metadata, 1)[0]
