"""A damaged or foreign model file is refused by name: no crash, and no made-up accuracy."""

import json
from pathlib import Path

import onnx
import pytest
import torch
from safetensors.torch import save_file
from support import (
    Run,
    make_recipe,
    qat_train,
    read_metadata,
    read_tensors,
    refusal,
    write_recipe,
    write_tensors,
)


def refusal_of(path: Path, images: Path) -> str:
    message = refusal("eval", path, "--data", images, "--json")
    assert str(path) in message
    return message


@pytest.mark.parametrize("kept", [0, 100, -100])
@pytest.mark.parametrize("file", ["float.safetensors", "int8.onnx"])
def test_a_cut_file(file: str, kept: int, run: Run, images: Path, tmp_path: Path) -> None:
    (tmp_path / file).write_bytes((run.output / file).read_bytes()[:kept])
    has_seal = (file, kept) == ("int8.onnx", -100)
    assert ("checksum" if has_seal else "safetensors") in refusal_of(tmp_path / file, images)


def test_a_checkpoint_with_one_wrong_bit(run: Run, images: Path, tmp_path: Path) -> None:
    content = bytearray((run.output / "checkpoint.safetensors").read_bytes())
    content[len(content) // 2] ^= 1
    path = tmp_path / "checkpoint.safetensors"
    path.write_bytes(content)
    assert "checksum" in refusal_of(path, images)
    assert "checksum" in refusal("export", path, "--output", tmp_path / "new")
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("file", ["float", "trained", "int8", "checkpoint", "int8.onnx"])
def test_one_wrong_bit_is_refused_wherever_a_model_is_read(file, run, images, tmp_path):
    path = tmp_path / (file if "." in file else f"{file}.safetensors")
    content = bytearray((run.output / path.name).read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    model = {"onnx" if "." in file else "weights": path}
    for arguments in (
        ["eval", path, "--data", images],
        ["predict", path, images / "val/cat"],
        [write_recipe(tmp_path / "own.yaml", make_recipe(images) | {"model": model})],
    ):
        assert f"{path}: damaged: its contents do not match" in refusal(*arguments, cwd=tmp_path)


def test_a_file_that_its_library_saves_again_keeps_its_checksum(run, images, tmp_path):
    source = run.output / "int8.safetensors"
    save_file(read_tensors(source), tmp_path / source.name, read_metadata(source))
    onnx.save(onnx.load(run.output / "int8.onnx"), tmp_path / "int8.onnx")
    for name in ("int8.safetensors", "int8.onnx"):
        assert b"qat_train.checksum" in (tmp_path / name).read_bytes()
        assert "top-1" in qat_train("eval", tmp_path / name, "--data", images).stdout


def test_an_edited_onnx_file_opens_without_its_checksum(run, images, tmp_path):
    model, path = onnx.load(run.output / "int8.onnx"), tmp_path / "edited.onnx"
    model.doc_string = "edited"
    onnx.save(model, path)
    assert "take qat_train.checksum out" in refusal_of(path, images)
    kept = {e.key: e.value for e in model.metadata_props if e.key != "qat_train.checksum"}
    onnx.helper.set_model_props(model, kept)
    onnx.save(model, path)
    assert qat_train("eval", path, "--data", images).stdout.startswith("int8: top-1")


@pytest.mark.parametrize(
    ("file", "name", "value"),
    [
        ("int8", "features.0.0.weight", None),
        ("int8", "features.0.0.bias", torch.zeros(31, dtype=torch.int32)),
        ("int8", "features.0.0.output.scale", torch.tensor(0.0)),
        ("int8", "features.0.0.weight_scale", torch.full([32], torch.nan)),
        ("int8", "features.3.conv.2.before_add.zero_point", torch.tensor(300, dtype=torch.int32)),
        ("float", "features.0.1.running_var", None),
        ("float", "features.0.1.bias", torch.full([32], torch.nan)),
    ],
)
def test_a_missing_or_impossible_tensor(
    file: str, name: str, value: torch.Tensor | None, run: Run, images: Path, tmp_path: Path
) -> None:
    source = run.output / f"{file}.safetensors"
    tensors = read_tensors(source)
    del tensors[name]
    if value is not None:
        tensors[name] = value
    path = write_tensors(tmp_path / source.name, tensors, read_metadata(source))
    assert f"'{name}'" in refusal_of(path, images)


def test_a_wrong_description(run: Run, images: Path, tmp_path: Path) -> None:
    source = run.output / "int8.safetensors"
    tensors, metadata = read_tensors(source), read_metadata(source)

    def refusal_with(given: dict[str, str] | None) -> str:
        return refusal_of(write_tensors(tmp_path / source.name, tensors, given), images)

    assert "did not write" in refusal_with(None)
    assert "newer" in refusal_with(metadata | {"qat_train.format_version": "2"})
    assert "damaged" in refusal_with(metadata | {"qat_train.model": "{"})
    model = json.loads(metadata["qat_train.model"])
    assert "tflite" in refusal_with(
        metadata | {"qat_train.model": json.dumps(model | {"target": "tflite"})}
    )
    model["layers"][3]["input"] = 9
    assert "damaged" in refusal_with(metadata | {"qat_train.model": json.dumps(model)})


def test_an_onnx_file_without_our_description(run: Run, images: Path, tmp_path: Path) -> None:
    model = onnx.load(run.output / "int8.onnx")
    del model.metadata_props[:]
    onnx.save(model, tmp_path / "foreign.onnx")
    scored = qat_train("eval", tmp_path / "foreign.onnx", "--data", images)
    assert "does not say how its images are prepared" in scored.stderr
    assert scored.stdout.startswith("onnx: top-1 ")


def test_export_wants_a_checkpoint(run: Run, tmp_path: Path) -> None:
    assert "not a checkpoint" in refusal(
        "export", run.output / "int8.safetensors", "--output", tmp_path
    )
