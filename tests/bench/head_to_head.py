"""A recipe through qat-train and through PyTorch's eager QAT. Prints Markdown.

Both get the same weights, images, batch, number of steps and seeds. Each is scored by its real int8
model, on the same pixels, beside torchvision's float model. The data must be in class folders.
"""

import argparse
import functools
import multiprocessing
import statistics
import subprocess
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import onnxruntime
import torch
import yaml
from measuring import BUILD, print_heading, print_row, train
from pytorch_qat import Peer

COLUMNS = {"Top-1": ".2f", "Same class as float": ".2f", "KL from float": ".5f"}


def resolved(recipe, settings):
    """The recipe with its overrides and all defaults."""
    overrides = [word for setting in settings for word in ("--set", setting)]
    command = [BUILD / "qat-train", recipe, "--dry-run", *overrides]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise SystemExit(result.stderr)
    return yaml.safe_load(result.stdout)


def with_steps(phases, steps):
    """Shares `steps` among the phases, in proportion to their lengths."""
    if any("steps" in phase for phase in phases) and any("epochs" in phase for phase in phases):
        raise SystemExit("the recipe's phases mix epochs and steps. Give them all the one unit")
    lengths = [phase.get("steps") or phase.get("epochs", 0) for phase in phases]
    shared, done = [], 0
    for index, phase in enumerate(phases):
        own = {key: value for key, value in phase.items() if key != "epochs"}
        if lengths[index]:
            own["steps"] = round(steps * sum(lengths[: index + 1]) / sum(lengths)) - done
            done += own["steps"]
        shared.append(own)
    return shared


def train_briefly_validated(folder, recipe):
    """Our own validation would only repeat the scoring, so it gets a single image."""
    data = recipe["data"]
    images = (Path(data["root"]) / (data["train"] or "train")).resolve().glob("*/*.*")
    listed = Path(folder) / "one.txt"
    listed.write_text(f"{next(images)}\n")
    runtime = recipe["runtime"] | {"threads": torch.get_num_threads(), "report_images": 0}
    data = data | {"val": listed, "allow_overlap": True}
    train(folder, recipe | {"data": data, "runtime": runtime}, "--nproc=1")
    return Path(folder) / "run"


@torch.no_grad()
def logits_of(model, peer):
    logits, labels = zip(*((model(x), y) for x, y in peer.validation_batches()), strict=True)
    return torch.cat(logits).numpy(), torch.cat(labels).numpy()


def float_logits(peer, quantizable=False):
    return logits_of(peer.float_model(quantizable), peer)


def pytorch_logits(peer, backend, steps, seed):
    return logits_of(peer.int8_model(backend, steps, seed), peer)


def our_logits(peer, recipe, steps, seed):
    recipe = recipe | {"phases": with_steps(recipe["phases"], steps), "seed": seed}
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    with tempfile.TemporaryDirectory() as folder:
        model = train_briefly_validated(folder, recipe) / "int8.onnx"
        session = onnxruntime.InferenceSession(model, options)
    return logits_of(lambda x: torch.from_numpy(session.run(None, {"images": x.numpy()})[0]), peer)


def scores(result, floats):
    logits, labels, reference = map(torch.from_numpy, (*result, floats[0]))
    ours, theirs = (each.double().log_softmax(1) for each in (logits, reference))
    return (
        100 * float((logits.argmax(1) == labels).double().mean()),
        100 * float((logits.argmax(1) == reference.argmax(1)).double().mean()),
        float((theirs.exp() * (theirs - ours)).sum(1).mean()),
    )


def cell(values, style):
    mean = f"{statistics.mean(values):{style}}"
    return mean if len(values) == 1 else f"{mean} ({min(values):{style}} to {max(values):{style}})"


def prepare_process(threads):
    torch.set_num_threads(threads)
    # Eager quantization is deprecated, and says so at every call.
    warnings.simplefilter("ignore")


def peer_of(recipe, workers=0):
    """With our reading of the weights: under torchvision's names, and with the recipe's head."""
    quantization = recipe["quantization"] | {"calibration_images": 1}
    untrained = recipe | {"phases": [{"kind": "ptq"}], "quantization": quantization}
    with tempfile.TemporaryDirectory() as folder:
        run = train_briefly_validated(folder, untrained)
        return Peer(recipe, run / "float.safetensors", workers)


def compare(peer, contestants, seeds, jobs):
    """`contestants` has, by name, functions from a seed to logits and labels."""
    threads = max(torch.get_num_threads() // jobs, 1)
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(jobs, context, prepare_process, (threads,)) as pool:
        floats = pool.submit(float_logits, peer)
        runs = {}
        if peer.recipe["model"]["name"] == "mobilenet_v2":
            runs["Float, with ReLU for ReLU6"] = [pool.submit(float_logits, peer, True)]
        runs |= {name: [pool.submit(run, s) for s in seeds] for name, run in contestants.items()}
        print_heading("Model", *COLUMNS)
        print_row("Float", f"{scores(floats.result(), floats.result())[0]:.2f}", "", "")
        for name, futures in runs.items():
            rows = [scores(future.result(), floats.result()) for future in futures]
            print_row(name, *map(cell, zip(*rows, strict=True), COLUMNS.values()))


def pytorch_contestants(peer, backends, steps):
    return {
        f"PyTorch, `{backend}`": functools.partial(pytorch_logits, peer, backend, steps)
        for backend in backends
    }


def argument_parser(description, seeds):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("recipe", type=Path)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=seeds)
    parser.add_argument(
        "--backends",
        nargs="*",
        default=["x86", "qnnpack"],
        help="PyTorch's. With -frozen, as in x86-frozen, its batch norm never moves",
    )
    parser.add_argument("--jobs", type=int, default=1, help="runs at once, sharing the cores")
    parser.add_argument("--workers", type=int, default=0, help="of PyTorch's loader")
    return parser


def main():
    args = argument_parser(__doc__, seeds=[0, 1, 2]).parse_args()
    recipe = resolved(args.recipe, args.set)
    if any(phase["kind"] == "float" for phase in recipe["phases"]):
        raise SystemExit(f"{args.recipe}: has a float phase. Start from its float.safetensors")
    peer = peer_of(recipe, args.workers)
    contestants = pytorch_contestants(peer, args.backends, args.steps)
    contestants["qat-train"] = functools.partial(our_logits, peer, recipe, args.steps)
    compare(peer, contestants, args.seeds, args.jobs)


if __name__ == "__main__":
    main()
