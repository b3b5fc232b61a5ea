"""An ONNX model of a few weights that tells the test images' classes by their colour."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from support import CLASSES, MEAN, STD, Recipe, make_recipe, read_metrics

SIZE = 16
CALIBRATE = [{"kind": "ptq"}]


def write_colour_model(
    path: Path,
    order: Sequence[int] = range(len(CLASSES)),
    shape: Sequence[int | str] = ("height", "width"),
    mean: Sequence[float] = MEAN,
    std: Sequence[float] = STD,
    norm_mean: Sequence[float] = (0, 0, 0),
) -> Path:
    """Output i is for class `order[i]`. The head makes up for batch norm's running `norm_mean`."""
    hues = 2 * np.pi * (np.array(order)[:, None] / len(order) + np.arange(3) / 3)
    centres = ((128 + 70 * np.cos(hues)) / 255 - mean) / std - norm_mean
    weights = {
        "conv.weight": np.eye(3).reshape(3, 3, 1, 1),
        "norm.weight": np.ones(3),
        "norm.bias": np.zeros(3),
        "norm.running_mean": np.array(norm_mean),
        "norm.running_var": np.ones(3),
        "fc.weight": 2 * centres,
        "fc.bias": -np.square(centres).sum(1),
    }
    norm = [name for name in weights if name.startswith("norm.")]
    nodes = [
        helper.make_node("Conv", ["x", "conv.weight"], ["conv"]),
        helper.make_node("BatchNormalization", ["conv", *norm], ["normal"]),
        helper.make_node("GlobalAveragePool", ["normal"], ["pooled"]),
        helper.make_node("Flatten", ["pooled"], ["features"]),
        helper.make_node("Gemm", ["features", "fc.weight", "fc.bias"], ["logits"], transB=1),
    ]
    graph = helper.make_graph(
        nodes,
        "colours",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", 3, *shape])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", len(order)])],
        [
            numpy_helper.from_array(value.astype(np.float32), name)
            for name, value in weights.items()
        ],
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


def colour_recipe(path: Path, images: Path, /, **sections: Any) -> Recipe:
    """It only calibrates, unless `sections` has phases. None leaves a key of `data` out."""
    model = {"onnx": path} | sections.pop("model", {})
    data = {"image_size": SIZE, "crop_scale": [0.7, 1]} | sections.pop("data", {})
    recipe = make_recipe(images, data=data, **{"phases": CALIBRATE, **sections})
    recipe["data"] = {key: value for key, value in recipe["data"].items() if value is not None}
    return recipe | {"model": model}


def top1(output: Path, model: str = "int8") -> float:
    return read_metrics(output, model=model)[-1]["top1"]
