"""Our loader beside torchvision's and DALI's, in turns, in images a second of CPU time."""

import argparse
import itertools
import statistics
import tarfile
import tempfile
import time
from io import BytesIO
from pathlib import Path

import torch
from measuring import BUILD, print_heading, print_row, run_json, spread
from PIL import Image
from torchvision import datasets, io
from torchvision.transforms import v2

BATCH_SIZE = 10
MEAN = [124, 116, 104]


def torchvisions(samples, augmented):
    """Like ours, each ends with a batch of 224 x 224 bytes. None pays for worker processes."""
    first = [v2.RandomResizedCrop(224), v2.RandomHorizontalFlip()]
    last = []
    if augmented:
        first.append(v2.TrivialAugmentWide(interpolation=v2.InterpolationMode.BILINEAR))
        last.append(v2.RandomErasing(0.1, value=MEAN))
    on_tensors = v2.Compose([*first, *last])
    on_pillow = v2.Compose([*first, v2.PILToTensor(), *last])
    mix = v2.RandomChoice([v2.MixUp(alpha=0.2), v2.CutMix()])
    paths = itertools.cycle(path for path, _ in samples)

    def with_pillow(path):
        image = Image.open(path)
        return on_pillow(image if image.mode == "RGB" else image.convert("RGB"))

    def batch_of(load):
        batch = torch.stack([load(next(paths)) for _ in range(BATCH_SIZE)])
        return mix(batch.float(), torch.eye(BATCH_SIZE)) if augmented else batch

    return {
        "torchvision, tensors": lambda: batch_of(lambda p: on_tensors(io.decode_image(p, "RGB"))),
        "torchvision, Pillow": lambda: batch_of(with_pillow),
    }


def dalis(samples):
    """On the CPU, decoding only the crop."""
    from nvidia.dali import fn, pipeline_def

    @pipeline_def(batch_size=BATCH_SIZE, num_threads=1, device_id=None, prefetch_queue_depth=1)
    def crops():
        files, _ = fn.readers.file(files=[path for path, _ in samples])
        images = fn.resize(fn.decoders.image_random_crop(files, device="cpu"), size=[224, 224])
        return fn.flip(images, horizontal=fn.random.coin_flip())

    return {"DALI, on the CPU": crops().run}


def rate_of_peer(load_batch, batches):
    for _ in range(5):
        load_batch()
    start = time.process_time()
    for _ in range(batches):
        load_batch()
    return batches * BATCH_SIZE / (time.process_time() - start)


def write_shard(path, samples):
    with tarfile.open(path, "w") as shard:
        for index, (file, label) in enumerate(samples):
            for ending, content in (("cls", str(label).encode()), ("jpg", Path(file).read_bytes())):
                member = tarfile.TarInfo(f"{index}.{ending}")
                member.size = len(content)
                shard.addfile(member, BytesIO(content))
    return path


def compare(title, peers, ours, epochs, batches, rounds):
    program = BUILD / "qat-data-bench"
    turns = [
        {name: rate_of_peer(load, batches) for name, load in peers.items()}
        | {
            name: run_json(program, *words, epochs)["images_per_cpu_s"]
            for name, words in ours.items()
        }
        for _ in range(rounds)
    ]
    rates = {name: [turn[name] for turn in turns] for name in turns[0]}
    best = max(statistics.median(rates[name]) for name in peers if name.startswith("torchvision"))
    print_heading(title, "Images a second", "Over torchvision's best")
    for name, own in rates.items():
        print_row(name, spread(own), f"{statistics.median(own) / best:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("split", type=Path, help="class folders with some dozens of JPEGs")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--dali", action="store_true", help="needs the wheel nvidia-dali-cuda130")
    args = parser.parse_args()

    torch.set_num_threads(1)
    samples = datasets.ImageFolder(args.split).samples
    epochs = max(400 // len(samples), 1)
    amount = (epochs, epochs * len(samples) // BATCH_SIZE, args.rounds)
    with tempfile.TemporaryDirectory() as folder:
        ours = {
            "qat-train": ("train", args.split),
            "qat-train, from a shard": ("train", write_shard(Path(folder) / "a.tar", samples)),
            "qat-train, from its cache": ("cached", args.split),
        }
        peers = torchvisions(samples, False) | (dalis(samples) if args.dali else {})
        compare("Crop and flip", peers, ours, *amount)
    ours = {"qat-train": ("augmented", args.split)}
    compare("All augmentations", torchvisions(samples, True), ours, *amount)


if __name__ == "__main__":
    main()
