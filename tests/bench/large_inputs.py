"""Time and memory for deep models, many classes, and inputs past the limits."""

import os
import resource
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from measuring import BUILD, print_heading, print_row, write_recipe
from onnx import helper, numpy_helper
from PIL import Image

TURNS = 31
CAP_BYTES = 2 * 10**9


def measured(*arguments, code=0, cap=None):
    """Its seconds, and its peak in MB."""
    limit = None if cap is None else lambda: resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
    start = time.perf_counter()
    command = [BUILD / "qat-train", *map(str, arguments)]
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, preexec_fn=limit)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        if process.returncode != code:
            raise SystemExit(log.read())
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def write_images(root, per_class):
    random = np.random.default_rng(0)
    for split in ("train", "val"):
        for name in "01":
            (root / split / name).mkdir(parents=True)
            for number in range(per_class):
                pixels = random.integers(0, 256, (8, 8, 3), np.uint8)
                Image.fromarray(pixels).save(root / split / name / f"{number}.png")


def write_chain(path, blocks):
    """Each block is a convolution, batch norm, a sum and a ReLU."""
    weights = {"stem": np.ones((4, 3, 1, 1)), "head": np.ones((4, 2))}
    nodes = [helper.make_node("Conv", ["x", "stem"], ["out0"])]
    for n in range(blocks):
        norm = [f"{part}{n}" for part in ("gamma", "beta", "mean", "variance")]
        weights |= {f"w{n}": np.ones((4, 4, 1, 1))} | dict.fromkeys(norm, np.ones(4))
        nodes += [
            helper.make_node("Conv", [f"out{n}", f"w{n}"], [f"conv{n}"]),
            helper.make_node("BatchNormalization", [f"conv{n}", *norm], [f"norm{n}"]),
            helper.make_node("Add", [f"norm{n}", f"out{n}"], [f"sum{n}"]),
            helper.make_node("Relu", [f"sum{n}"], [f"out{n + 1}"]),
        ]
    nodes.append(helper.make_node("ReduceMean", [f"out{blocks}"], ["p"], axes=[2, 3], keepdims=0))
    nodes.append(helper.make_node("MatMul", ["p", "head"], ["y"]))
    ends = [helper.make_tensor_value_info(n, 1, s) for n, s in (("x", [1, 3, 8, 8]), ("y", [1, 2]))]
    tensors = [numpy_helper.from_array(np.float32(value), name) for name, value in weights.items()]
    graph = helper.make_graph(nodes, "chain", ends[:1], ends[1:], tensors)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]), path)


def deep_models(folder):
    print_heading("Blocks", "Seconds for `--dry-run`", "Less those of one block")
    recipe = write_recipe(folder, {"model": {"onnx": folder / "1.onnx"}, "data": {"root": folder}})
    times = {1: [], 400: [], 4000: []}
    for blocks in times:
        write_chain(folder / f"{blocks}.onnx", blocks)
    # In turns, since a machine's speed drifts by more than 400 blocks take.
    for _ in range(TURNS):
        for blocks, seconds in times.items():
            model = f"model.onnx={folder / f'{blocks}.onnx'}"
            seconds.append(measured(recipe, "--set", model, "--dry-run")[0])
    for blocks, seconds in times.items():
        more = np.median(np.subtract(seconds, times[1]))
        print_row(blocks, f"{np.median(seconds):.2f}", f"{more:.2f}")


def many_classes(folder):
    print_heading("Model", "Classes", "Its floats, MB", "Peak of a run, MB")
    for name in ("mobilenet_v2", "resnet18"):
        for classes in (1000, 21_000):
            (folder / "classes.txt").write_text("\n".join(map(str, range(classes))))
            data = {"root": folder, "classes": "classes.txt", "image_size": 32, "batch_size": 8}
            phases = [{"kind": "float", "steps": 2}, {"kind": "qat", "steps": 2}]
            recipe = write_recipe(folder, {"model": {"name": name}, "data": data, "phases": phases})
            output = folder / f"{name}-{classes}"
            _, peak = measured(recipe, "--device=cpu", "--output", output)
            size = (output / "float.safetensors").stat().st_size / 1e6
            print_row(name, f"{classes:,}", f"{size:.0f}", f"{peak:,.0f}")


def past_the_limits(folder):
    with (folder / "huge").open("wb") as file:
        file.truncate(2**33)
    (folder / "nested.json").write_text("[" * 10**6)
    (folder / "line.csv").write_text("," * 2**23 + "a")
    (folder / "many.txt").write_text("\n".join(map(str, range(1_000_001))))
    (folder / "nested.yaml").write_text("names: " + "[" * 10**6)
    write_chain(folder / "nodes.onnx", 25_001)
    lists = ("huge", "nested.json", "nested.yaml", "many.txt", "/dev/zero")
    keys = [f"data.classes={name}" for name in lists]
    keys += ["data.train=huge", "data.train=line.csv", "data.image_size=[8, 9000]"]
    keys += [f"model.{key}={folder / 'huge'}" for key in ("onnx", "weights")]
    keys += [f"model.onnx={folder / 'nodes.onnx'}"]
    recipe = {"model": {"name": "resnet18"}, "data": {"root": folder}, "phases": [{"kind": "ptq"}]}
    path = write_recipe(folder, recipe)
    print_heading("Refused", "Seconds", "Peak MB")
    for arguments in [(path, "--set", key) for key in keys] + [(folder / "huge",), ("/dev/zero",)]:
        seconds, peak = measured(*arguments, "--dry-run", code=2, cap=CAP_BYTES)
        print_row(str(arguments[-1]).replace(f"{folder}/", ""), f"{seconds:.2f}", f"{peak:.0f}")


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_images(folder, 320)
        past_the_limits(folder)
        deep_models(folder)
        many_classes(folder)


if __name__ == "__main__":
    main()
