"""Writes the files that the fuzzers start from: python seeds.py FOLDER fills FOLDER/NAME."""

import argparse
import io
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import safetensors.torch
import torch
from onnx_seeds import onnx_files

REPOSITORY = Path(__file__).resolve().parents[2]
EXTENDING_RECIPE = """\
extends: [base.yaml]
x-short: &short {steps: 2, optimizer: {name: rmsprop, alpha: 0.9}}
Data: {root: "${QAT_UNSET:-~/a}/$$b", global_batch_size: 1_6, mean: 0.5}
phases:
  - {kind: float, <<: *short, schedule: {name: multistep, milestones: [1, 2e0]}}
  - {kind: QAT, epochs: 1, <<: [*short]}
--base
model: {name: resnet18, weights: null}
data: {root: images, batch_size: 8}
--set phases.qat.optimizer.momentum=0.5
--set runtime={cuda_graph: no}"""


def recipes() -> Iterator[bytes]:
    for path in sorted((REPOSITORY / "configs").glob("*.yaml")):
        yield path.read_bytes()
    yield EXTENDING_RECIPE.encode()
    yield EXTENDING_RECIPE.replace("\n", "\r\n").partition("--")[0].encode("utf-16")


def safetensors_files() -> Iterator[bytes]:
    types = (torch.float16, torch.float32, torch.int64, torch.bool)
    mixed = {str(dtype): torch.ones([2] * rank, dtype=dtype) for rank, dtype in enumerate(types)}
    timm_names = ["conv_stem", "conv_head", "blocks.0.0.bn1", "blocks.0.0.se.conv_reduce"]
    timm_like = {f"module.{name}.weight": torch.ones(0, 3) for name in timm_names}
    for tensors in (mixed, timm_like):
        whole = safetensors.torch.save(tensors, {"format": "pt"})
        end = 8 + int.from_bytes(whole[:8], "little")
        yield whole
        yield whole[8:end] + b"\n" + whole[end:]


def torch_files() -> Iterator[bytes]:
    torch.manual_seed(0)
    # With checksums, hardly any edit would get as far as the pickle.
    torch.serialization.set_crc32_options(False)
    model = torch.nn.Sequential(torch.nn.Linear(2, 2))
    ramp = torch.arange(12.0)
    labelled = torch.nn.Parameter(ramp.half())
    vars(labelled)["note"] = {1, 2}
    views = {"a.weight": ramp.view(3, 4).T, "b.weight": ramp[3:9:2], "c": labelled}
    others = [argparse.Namespace(lr=0.1), 2**70, -(2**33), b"bytes", None, True]
    for content in (model.state_dict(), model, {"model": views, "ema": views, "others": others}):
        for as_zip, protocol in ((True, 2), (False, 2), (False, 4)):
            file = io.BytesIO()
            torch.save(
                content, file, pickle_protocol=protocol, _use_new_zipfile_serialization=as_zip
            )
            yield file.getvalue()


SEEDS: dict[str, Callable[[], Iterator[bytes]]] = {
    "onnx": onnx_files,
    "pickle": torch_files,
    "recipe": recipes,
    "safetensors": safetensors_files,
}


def main(root: Path) -> None:
    for name, seeds in SEEDS.items():
        (root / name).mkdir(parents=True)
        for number, seed in enumerate(seeds()):
            (root / name / f"{number:02}").write_bytes(seed)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
