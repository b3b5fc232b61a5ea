"""Builds an ONNX model node by node, and has ONNX Runtime say what each new tensor holds."""

import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper


class InvalidError(Exception):
    """What was drawn is no valid model, or not one that tells images apart."""


def run_as_written(model: onnx.ModelProto, images: np.ndarray) -> np.ndarray:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return np.asarray(session.run(None, {"x": images})[0])


class Draft:
    def __init__(self, seed: int, opset: int, images: np.ndarray) -> None:
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.opset = opset
        self.images = images
        self.batch: int | str = self.pick("N", len(images))
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []
        self.values = {"x": images}

    def pick(self, *choices: Any) -> Any:
        return self.random.choice(choices)

    def chance(self, share: float = 0.5) -> bool:
        return self.random.random() < share

    def between(self, low: int, high: int) -> int:
        return self.random.randint(low, high)

    def maybe(self, value: Any) -> Any:
        """An attribute that may be left to its default."""
        return value if self.chance(0.7) else None

    def axis(self, axis: int, rank: int) -> int:
        return axis - rank if self.opset >= 11 and self.chance() else axis

    def require(self, holds: object) -> None:
        if not holds:
            raise InvalidError

    def given(self, values: Any, dtype: Any = np.float32) -> str:
        name = f"c{len(self.initializers)}"
        self.values[name] = np.asarray(values, dtype)
        self.initializers.append(numpy_helper.from_array(self.values[name], name))
        return name

    def integers(self, values: Any) -> str:
        return self.given(values, np.int64)

    def several(self, op: str, count: int, *inputs: str, **attributes: Any) -> list[str]:
        """Leaves out the attributes that the opset does not have. Those that it has as inputs
        are lists or numbers, and follow `inputs` in the order given."""
        self.require(onnx.defs.has(op, self.opset))
        schema = onnx.defs.get_schema(op, self.opset)
        moved = [formal.name for formal in schema.inputs][len(inputs) :]
        names = list(inputs)
        for name in moved:
            value = attributes.pop(name, None)
            dtype = np.float32 if isinstance(value, float) else np.asarray(value).dtype
            names.append("" if value is None else self.given(value, dtype))
        while names and not names[-1]:
            names.pop()
        kept = {k: v for k, v in attributes.items() if v is not None and k in schema.attributes}
        outputs = [f"n{len(self.nodes)}_{index}" for index in range(count)]
        self.nodes.append(helper.make_node(op, names, outputs, outputs[0], **kept))
        return outputs

    def node(self, op: str, *inputs: str, **attributes: Any) -> str:
        return self.several(op, 1, *inputs, **attributes)[0]

    def model(self, output: str) -> onnx.ModelProto:
        shape = [self.batch, *self.images.shape[1:]]
        given = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)
        result = helper.make_empty_tensor_value_info(output)
        graph = helper.make_graph(self.nodes, "drawn", [given], [result], self.initializers)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def value(self, name: str) -> np.ndarray:
        if name not in self.values:
            try:
                self.values[name] = run_as_written(self.model(name), self.images)
            except Exception as error:  # ONNX Runtime's errors have no base of their own.
                raise InvalidError from error
        return self.values[name]

    def shape(self, name: str) -> list[int]:
        return list(self.value(name).shape)

    def attempt(self, draws: Sequence[Callable[..., str]], *arguments: Any) -> str:
        """Draws from one of `draws` after another, until the result is valid."""
        for _ in range(200):
            nodes, initializers, values = len(self.nodes), len(self.initializers), dict(self.values)
            try:
                name = self.pick(*draws)(self, *arguments)
                value = self.value(name)
                self.require(value.size > 0 and np.abs(value).max() < 100)
            except InvalidError:
                del self.nodes[nodes:], self.initializers[initializers:]
                self.values = values
            else:
                return name
        raise InvalidError
