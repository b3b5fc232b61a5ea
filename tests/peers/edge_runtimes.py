"""A run's files in LiteRT, LiteRT Micro and ExecuTorch themselves, called as an app would."""

import json
from pathlib import Path

import ai_edge_litert
import flatbuffers
import numpy as np
import torch
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from executorch.extension.pybindings._portable_lib import _load_for_executorch
from support import MEAN, STD
from tflite_micro.python.tflite_micro import runtime as micro

LIBRARY = {"QAT_LITERT_LIBRARY": str(Path(ai_edge_litert.__file__).with_name("libLiteRt.so"))}
FILES = {"litert": "int8.tflite", "litert_micro": "int8.tflite", "executorch": "int8.pte"}
OPERATORS = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}


def in_litert(model: bytes) -> Interpreter:
    interpreter = Interpreter(model_content=model)
    interpreter.allocate_tensors()
    return interpreter


def runner(target, path):
    """From one image's codes to those of its logits."""
    if target == "executorch":
        module = _load_for_executorch(str(path))
        return lambda codes: module.forward([torch.tensor(codes, dtype=torch.int8)])[0].numpy()
    if target == "litert":
        interpreter = in_litert(path.read_bytes())
        (given,), (logits,) = interpreter.get_input_details(), interpreter.get_output_details()

        def run(codes):
            interpreter.set_tensor(given["index"], codes.astype(given["dtype"]))
            interpreter.invoke()
            return interpreter.get_tensor(logits["index"])

        return run
    board = micro.Interpreter.from_bytes(path.read_bytes(), arena_size=1 << 25)

    def run_on_board(codes):
        board.set_input(codes.astype(board.get_input_details(0)["dtype"]), 0)
        board.invoke()
        return board.get_output(0)

    return run_on_board


def as_pixels(normalized):
    levels = 255 * (normalized.permute(0, 2, 3, 1) * torch.tensor(STD) + torch.tensor(MEAN))
    return levels.round().to(torch.uint8)


def input_codes(output, pixels):
    """From uint8 NHWC."""
    table = np.array(json.loads((output / "int8.json").read_text())["pixel_codes"])
    return np.ascontiguousarray(table[np.arange(len(table)), np.asarray(pixels)])


def real_logits(target, output, pixels):
    app = json.loads((output / "int8.json").read_text())
    run = runner(target, output / FILES[target])
    codes = np.concatenate(
        [run(image[None]).astype(np.float32) for image in input_codes(output, pixels)]
    )
    return torch.from_numpy((codes - app["logit_zero_point"]) * np.float32(app["logit_scale"]))


def unpacked(path):
    return schema.ModelT.InitFromPackedBuf(path.read_bytes())


def operators_of(model):
    calls = model.subgraphs[0].operators
    return [OPERATORS[model.operatorCodes[call.opcodeIndex].builtinCode] for call in calls]


def left_by_xnnpack(path):
    """The operators whose outputs LiteRT computes with its own kernels."""
    calls = in_litert(path.read_bytes())._get_ops_details()
    made = {int(i) for call in calls if call["op_name"] == "DELEGATE" for i in call["outputs"]}
    read = {int(i) for call in calls if call["op_name"] == "DELEGATE" for i in call["inputs"]}
    needed = (read | {int(unpacked(path).subgraphs[0].outputs[0])}) - made
    return {call["op_name"] for call in calls if int(call["outputs"][0]) in needed}


def all_tensors(path, codes):
    """By number, from XNNPACK, which keeps only the tensors that are outputs."""
    model = unpacked(path)
    graph = model.subgraphs[0]
    graph.outputs = [call.outputs[0] for call in graph.operators]
    builder = flatbuffers.Builder(0)
    builder.Finish(model.Pack(builder), b"TFL3")
    interpreter = in_litert(bytes(builder.Output()))
    interpreter.set_tensor(graph.inputs[0], codes.astype(np.int8))
    interpreter.invoke()
    return {int(number): interpreter.get_tensor(number) for number in graph.outputs}
