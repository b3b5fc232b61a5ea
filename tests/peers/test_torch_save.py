"""Files from torch.save, in the forms that training scripts write, and with timm's names."""

import argparse
import collections
import datetime
import io
import pickle
import tarfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import timm
import torch
from peers import torchvision_model
from support import Tensors, read_tensors, run_program
from torch import nn

FORMS = {
    "zip": {},
    "zip_protocol_5": {"pickle_protocol": 5},
    "legacy": {"_use_new_zipfile_serialization": False},
    "legacy_protocol_4": {"_use_new_zipfile_serialization": False, "pickle_protocol": 4},
}


def small_model(seed: int = 0) -> nn.Module:
    torch.manual_seed(seed)
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Sequential(nn.BatchNorm2d(4), nn.Conv2d(4, 2, 2)))
    model(torch.randn(2, 3, 5, 5))
    return model


def saved(content: object, **options: Any) -> bytes:
    file = io.BytesIO()
    torch.save(content, file, **options)
    return file.getvalue()


def read(content: bytes, folder: Path) -> Tensors:
    (folder / "given.pth.tar").write_bytes(content)
    run_program("qat-read-weights", folder / "given.pth.tar", folder / "read.safetensors")
    return read_tensors(folder / "read.safetensors")


def assert_same(ours: Tensors, expected: Tensors) -> None:
    torch.testing.assert_close(ours, dict(expected), rtol=0, atol=0)


class Trap:
    """Python would create `path` while it loads this."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def __reduce__(self) -> tuple[Any, ...]:
        return Path.touch, (self.path,)


@pytest.mark.parametrize("form", FORMS)
def test_a_training_checkpoint_gives_its_model_and_runs_nothing(form: str, tmp_path: Path) -> None:
    model = small_model()
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.randn(2, 3, 5, 5)).sum().backward()
    optimizer.step()
    circle: list[object] = []
    circle.append(circle)
    checkpoint = {
        "model_ema": small_model(1).state_dict(),
        "best_acc1": torch.tensor(71.9),
        "model": nn.DataParallel(model).state_dict(),
        "optimizer": optimizer.state_dict(),
        "args": argparse.Namespace(lr=0.1, output=Path("é猫"), device=torch.device("cpu")),
        "numbers": [2**33, -(2**70), 300, 70000, -1, 1.5, 1j, np.float32(1), np.arange(300)],
        "containers": [{1, 2}, frozenset({3}), collections.deque([1]), bytearray(b"x"), circle],
        "tensors": [torch.get_rng_state(), torch.ones(3, dtype=torch.cfloat), torch.empty(0)],
        "history": [str(number) for number in range(2000)],
        "when": datetime.datetime(2020, 1, 1),
        "trap": Trap(tmp_path / "sprung"),
    }
    assert_same(read(saved(checkpoint, **FORMS[form]), tmp_path), model.state_dict())
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("form", ["zip", "legacy"])
def test_views_of_every_type_load_exactly(form: str, tmp_path: Path) -> None:
    random = np.random.default_rng(0)
    tensors: Tensors = {}
    for dtype in (torch.half, torch.bfloat16, torch.float, torch.double, torch.long, torch.int8):
        base = torch.from_numpy(random.uniform(-100, 100, (4, 5, 6, 3))).to(dtype)
        for _ in range(20):
            cuts = tuple(slice(random.integers(3), None, random.integers(1, 3)) for _ in range(4))
            tensors[f"{len(tensors)}.weight"] = base[cuts].permute(*random.permutation(4))
        for view in (base, base[1, 2, 3, 0], base[:0], base[0, 0, :1].expand(4, 3)):
            tensors[f"{len(tensors)}.weight"] = view
    tensors["labelled"] = torch.ones(2)
    vars(tensors["labelled"])["note"] = "an attribute changes how it is pickled"
    assert_same(read(saved(tensors, **FORMS[form]), tmp_path), tensors)


def prefixed(prefix: str, model: nn.Module) -> Tensors:
    return {prefix + name: tensor for name, tensor in model.state_dict().items()}


LAYOUTS: dict[str, Callable[[nn.Module], object]] = {
    "parameters": lambda model: model.state_dict(keep_vars=True),
    "channels_last": lambda model: {
        name: tensor.contiguous(memory_format=torch.channels_last) if tensor.dim() == 4 else tensor
        for name, tensor in model.state_dict().items()
    },
    "compiled": lambda model: {"state_dict": prefixed("module._orig_mod.", model)},
    "compiled_part": lambda model: {
        name.replace("1.", "1._orig_mod.", 1): tensor for name, tensor in model.state_dict().items()
    },
    "lightning": lambda model: {"epoch": 3, "state_dict": prefixed("model.", model)},
    "averaged": lambda model: torch.optim.swa_utils.AveragedModel(model).state_dict(),
    "unusual_key": lambda model: ({"run": {"student": model.state_dict()}}, 7),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_model_is_found(layout: str, tmp_path: Path) -> None:
    model = small_model()
    assert_same(read(saved(LAYOUTS[layout](model)), tmp_path), model.state_dict())


@pytest.mark.parametrize("form", FORMS)
def test_a_whole_module_gives_its_state_dict(form: str, tmp_path: Path) -> None:
    model = small_model()
    content = saved({"model": nn.DataParallel(model)}, **FORMS[form])
    assert_same(read(content, tmp_path), model.state_dict())


def repacked(content: bytes, compression: int = zipfile.ZIP_STORED) -> bytes:
    file = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(content)) as old,
        zipfile.ZipFile(file, "w", compression) as new,
    ):
        for name in old.namelist():
            new.writestr(name, old.read(name))
    return file.getvalue()


def test_the_zip64_of_large_files_loads(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    expected = small_model().state_dict()
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    assert_same(read(repacked(saved(expected)), tmp_path), expected)


def test_a_file_without_checksums_loads(tmp_path: Path) -> None:
    expected = small_model().state_dict()
    torch.serialization.set_crc32_options(False)
    try:
        content = saved(expected)
    finally:
        torch.serialization.set_crc32_options(True)
    assert_same(read(content, tmp_path), expected)


def test_a_gpu_file_from_python_2_loads(tmp_path: Path) -> None:
    """Spelled out, since today's Python cannot write it. PyTorch confirms what it means."""

    def text(value: str) -> bytes:
        return b"U" + bytes([len(value)]) + value.encode()

    storage = b"(" + text("storage") + b"ctorch\nFloatStorage\n" + text("7") + text("cuda:0")
    tensor = b"ctorch._utils\n_rebuild_tensor\n(" + storage + b"\x8a\x01\x03NtQ"
    tensor += b"\x8a\x01\x01L2L\n\x85K\x01\x85tR"
    pairs = b"]](" + text("fc.weight") + tensor + b"ea"
    preamble = (0x1950A86A20F9469CFC6C, 1001, {"little_endian": True})
    content = b"".join(pickle.dumps(part, 2) for part in preamble)
    content += b"\x80\x02ccollections\nOrderedDict\n" + pairs + b"\x85R." + pickle.dumps(["7"], 2)
    content += (3).to_bytes(8, "little") + np.float32([1, 2, 3]).tobytes()
    expected = torch.load(io.BytesIO(content), map_location="cpu", weights_only=False)
    assert expected["fc.weight"].tolist() == [2, 3]
    assert_same(read(content, tmp_path), expected)


def with_flipped_bit() -> bytes:
    values = torch.full([8], 1.5)
    return saved({"weight": values}).replace(values.numpy().tobytes(), bytes(31) + b"\x01")


def tar_archive() -> bytes:
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("storages"))
    return file.getvalue()


def torchscript() -> bytes:
    file = io.BytesIO()
    torch.jit.save(torch.jit.script(nn.Linear(2, 2)), file)
    return file.getvalue()


def module_in_itself() -> bytes:
    model = nn.Linear(1, 1)
    model.add_module("again", model)
    return saved(model)


ONE = {"weight": torch.ones(4)}
REFUSALS: dict[str, Callable[[], bytes]] = {
    "an empty file": lambda: b"",
    "ends too early": lambda: saved(ONE)[:-30],
    "it ends too early": lambda: saved(ONE, **FORMS["legacy"])[:-1],
    "does not match its checksum": with_flipped_bit,
    "has compressed": lambda: repacked(saved(ONE), zipfile.ZIP_DEFLATED),
    "no model's weights": lambda: saved({"epoch": 1, "logits": torch.ones(2)}),
    "['student'], ['teacher']": lambda: saved({"student": ONE, "teacher": dict(ONE)}),
    "both 'module.weight' and 'weight'": lambda: saved(ONE | {"module.weight": torch.ones(1)}),
    "'weight' is not a plain float": lambda: saved({"weight": torch.eye(2).to_sparse()}),
    "unsupported type": lambda: saved({"weight": torch.ones(2, dtype=torch.float8_e4m3fn)}),
    "more than 16 times its size": lambda: saved({"weight": torch.ones(1).expand(2**40)}),
    "nested more than 32 deep": module_in_itself,
    "more than 5000000 instructions": lambda: saved(ONE, **FORMS["legacy"]).replace(
        b"weight", b"weight" + b"20" * 2_500_000
    ),
    "TorchScript": torchscript,
    "a tar archive": tar_archive,
    "a plain pickle": lambda: pickle.dumps({"weight": [1.0]}),
    "git lfs pull": lambda: b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n",
    "a web page": lambda: b"<!DOCTYPE html>",
}


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("cause", REFUSALS)
def test_a_refusal_names_the_file_and_the_cause(cause: str, tmp_path: Path) -> None:
    path = tmp_path / "given.pth"
    path.write_bytes(REFUSALS[cause]())
    message = run_program("qat-read-weights", path, tmp_path / "read", code=2).stderr
    assert message.startswith(f"{path}: ")
    assert cause in message


@pytest.mark.parametrize(
    ("timm_name", "name"),
    [
        ("mobilenetv2_100", "mobilenet_v2"),
        ("mobilenetv3_large_100", "mobilenet_v3_large"),
        ("mobilenetv3_small_100", "mobilenet_v3_small"),
        ("resnet18", "resnet18"),
        ("resnext50_32x4d", "resnext50_32x4d"),
    ],
)
@torch.no_grad()
def test_timm_weights_give_timm_logits_in_torchvision(
    timm_name: str, name: str, tmp_path: Path
) -> None:
    torch.manual_seed(0)
    images = torch.randn(4, 3, 64, 64)
    theirs: Any = timm.models.create_model(timm_name, num_classes=10)
    for norm in theirs.modules():
        if isinstance(norm, nn.BatchNorm2d):
            norm.weight.uniform_(0.5, 1.5)
            norm.bias.uniform_(0.5, 2.5)
            norm.momentum = 1.0
    theirs.train()(images)
    ours = torchvision_model(name, 10)
    ours.load_state_dict(read(saved(theirs.state_dict()), tmp_path))
    expected = theirs.eval()(images)
    # Against what tells the images apart, which is small beside the logits themselves.
    assert (ours.eval()(images) - expected).norm() < 1e-3 * (expected - expected.mean(0)).norm()
