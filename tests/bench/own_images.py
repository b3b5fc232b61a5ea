"""The three-line recipe beside a PyTorch float fine-tune that is given as much time.

`own_images.py compare TRAIN VAL --lr ... --norm ...` scores both on VAL, which neither has seen.
`own_images.py tune TRAIN` finds the peer's settings first, on a half of TRAIN that it holds out.
Prints Markdown. Run it on an idle machine.
"""

import argparse
import ctypes
import itertools
import math
import statistics
import tempfile
import time
from pathlib import Path

import timm
import torch
from measuring import BUILD, print_heading, print_row, run_json, train
from torch.nn import functional
from torchvision import datasets
from torchvision.transforms import v2

WEIGHTS = "timm/resnet18.a1_in1k"
BATCH_SIZE = 32
HEAD_LR = 1e-2
WARMUP = 0.1
IN_BF16 = "avx512_bf16" in Path("/proc/cpuinfo").read_text()
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


def images_of(folder, size, augments):
    bicubic = v2.InterpolationMode.BICUBIC
    steps = [v2.Resize((size, size), bicubic)]
    if augments:
        steps = [
            v2.RandomResizedCrop(size, (0.7, 1), interpolation=bicubic),
            v2.RandomHorizontalFlip(),
        ]
    normalize = v2.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD)
    steps += [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), normalize]
    return datasets.ImageFolder(folder, v2.Compose(steps))


def logits_of(model, images):
    with torch.autocast("cpu", torch.bfloat16, IN_BF16):
        return model(images.to(memory_format=torch.channels_last)).float()


def fine_tune(images, classes, seconds, lr, norm, seed):
    """AdamW on a cosine that follows the clock. The new head learns faster than the rest."""
    start = time.perf_counter()
    torch.manual_seed(seed)
    model = timm.create_model(f"hf_hub:{WEIGHTS}", pretrained=True, num_classes=classes)
    model.to(memory_format=torch.channels_last).train(norm == "live")
    body = [weight for name, weight in model.named_parameters() if not name.startswith("fc.")]
    groups = [{"params": body, "peak": lr}, {"params": model.fc.parameters(), "peak": HEAD_LR}]
    optimizer = torch.optim.AdamW(groups, weight_decay=0.05, fused=True)
    batches = torch.utils.data.DataLoader(images, BATCH_SIZE, shuffle=True, drop_last=True)
    for pixels, labels in itertools.chain.from_iterable(itertools.repeat(batches)):
        done = (time.perf_counter() - start) / seconds
        if done >= 1:
            return model
        for group in groups:
            group["lr"] = group["peak"] * min(done / WARMUP, 1) * math.cos(done * math.pi / 2) ** 2
        optimizer.zero_grad()
        functional.cross_entropy(logits_of(model, pixels), labels, label_smoothing=0.1).backward()
        optimizer.step()


@torch.no_grad()
def top1(model, images):
    model.eval()
    batches = torch.utils.data.DataLoader(images, BATCH_SIZE)
    return (
        100 * sum(int((logits_of(model, x).argmax(1) == y).sum()) for x, y in batches) / len(images)
    )


def tune(args):
    seen, plain = (images_of(args.train, args.size, augments) for augments in (True, False))
    halves = [range(first, len(seen), 2) for first in (0, 1)]
    print_heading("Batch norm", "Rate", "Top-1")
    for norm, lr in itertools.product(args.norm, args.lr):
        half = torch.utils.data.Subset(seen, halves[0])
        model = fine_tune(half, len(seen.classes), args.seconds, lr, norm, 0)
        print_row(norm, lr, f"{top1(model, torch.utils.data.Subset(plain, halves[1])):.2f}")


def ours(args, seed):
    """The seconds of the whole run, and the top-1 of its int8 file."""
    recipe = {"model": {"weights": f"hf:{WEIGHTS}"}, "data": {"root": args.train}, "seed": seed}
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        train(folder, recipe, "--device=cpu", hands_over_best=True)
        seconds = time.perf_counter() - start
        file = f"{folder}/run/int8.onnx"
        return seconds, run_json(BUILD / "qat-train", "eval", file, "--data", args.val, "--json")[
            "top1"
        ]


def compare(args):
    images, scored = images_of(args.train, args.size, True), images_of(args.val, args.size, False)
    print_heading("Seed", "Seconds", "qat-train, int8", "PyTorch, float")
    rows = []
    for seed in range(args.seeds):
        seconds, our_top1 = ours(args, seed)
        model = fine_tune(images, len(images.classes), seconds, args.lr[0], args.norm[0], seed)
        rows.append((seconds, our_top1, top1(model, scored)))
        print_row(seed, *(f"{figure:.2f}" for figure in rows[-1]))
    print_row("Mean", *(f"{statistics.mean(column):.2f}" for column in zip(*rows, strict=True)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["tune", "compare"])
    parser.add_argument("train", type=Path)
    parser.add_argument("val", type=Path, nargs="?")
    parser.add_argument("--lr", type=float, nargs="+", default=[1e-5, 1e-4, 1e-3])
    parser.add_argument("--norm", choices=["frozen", "live"], nargs="+", default=["frozen", "live"])
    parser.add_argument("--size", type=int, default=224, help="of the peer's images")
    parser.add_argument("--seconds", type=float, default=60, help="of each trial in tuning")
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    ctypes.CDLL(None).mallopt(M_MMAP_MAX, 0)
    ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, -1)
    tune(args) if args.command == "tune" else compare(args)


if __name__ == "__main__":
    main()
