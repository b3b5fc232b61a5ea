"""Imports ONNX files for six classes, takes a few QAT steps, and compares with ONNX Runtime.

    .env/peers/bin/python tests/soak/other_exporters.py [--zoo] FILE...

export_keras.py and export_paddle.py make such files. With --zoo it adds the ONNX Model Zoo's
classifiers, which the onnx package has without their weights.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "peers"))

from foreign_files import findings_for
from support import CLASSES, write_image_folders

ZOO = Path(onnx.__file__).parent / "backend" / "test" / "data" / "light"
FLOAT_ERROR = 1e-4


def with_random_weights(path: Path, folder: Path) -> Path:
    """Each of its tensors is a ConstantOfShape."""
    model, random = onnx.load(path), np.random.default_rng(0)
    graph = model.graph
    shapes = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        shape = shapes[node.input[0]]
        fan_in = np.prod(shape[1:]) if shape[0] > 1 else shape[-1]
        if len(shape) > 1:
            values = random.normal(0, np.sqrt(1 / fan_in), shape)
        else:
            values = random.uniform(0.5, 1, shape) / (
                10 if "_b" in node.output[0] or "rm" in node.output[0] else 1
            )
        graph.initializer.append(numpy_helper.from_array(np.float32(values), node.output[0]))
        graph.node.remove(node)
    model.ir_version = 4
    onnx.save(model, folder / path.name)
    return folder / path.name


def passes(path: Path, images: Path, **sections: object) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        found = findings_for(path, images, Path(folder), **sections)
    # Local response normalization runs in float.
    is_exact = all(node.op_type != "LRN" for node in onnx.load(path).graph.node)
    good = found.relative < FLOAT_ERROR and found.simulated < (
        1e-5 if is_exact else found.quantized / 4
    )
    print(
        f"{path.stem:28} std {found.steps['std'][0]:.4f}  float {found.relative:.0e}  "
        f"int8 {found.quantized:.2g}  simulation {found.simulated:.2g}  "
        f"loss {found.losses[-1]:.3g}  {'ok' if good else 'FAILED'}",
        flush=True,
    )
    return good


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--zoo", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        images = write_image_folders(folder / "images", train=4, val=1)
        results = [passes(path.resolve(), images) for path in arguments.files]
        classes = folder / "classes.txt"
        classes.write_text(
            "\n".join([*CLASSES, *(f"class {n}" for n in range(len(CLASSES), 1000))])
        )
        for path in sorted(ZOO.glob("*.onnx")) if arguments.zoo else []:
            data = {"classes": classes, "batch_size": 2}
            results.append(passes(with_random_weights(path, folder), images, data=data))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
