"""Judges an exported file without letting one flipped code flip others.

A float sum that lands near a tie may round either way, and the layers after it magnify that, up to
the whole noise of quantization. So these either leave the rounding out, or give each layer the
codes that the other party had.
"""

import copy
import json

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import helper, numpy_helper

# Of a grid's whole range. A float32 sum of n terms is good to sqrt(n) * 2^-24 of its partial sums.
# Here sqrt(n) is up to 2^6, and terms that cancel take those to a few times the range.
SUM_ERROR = 2**-16


def constants_of(model):
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}


def layers_of(model):
    """As the file's metadata describes them."""
    (card,) = (entry.value for entry in model.metadata_props if entry.key == "qat_train.model")
    return json.loads(card)["layers"]


def with_outputs(model, names):
    model = copy.deepcopy(model)
    present = {output.name for output in model.graph.output}
    model.graph.output.extend(
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)
        for name in dict.fromkeys(names)
        if name not in present
    )
    return model


def outputs_as_written(model, inputs):
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    options.intra_op_num_threads = 1
    options.log_severity_level = 3  # Not the warnings of unused constants.
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [output.name for output in model.graph.output]
    return dict(zip(names, session.run(names, inputs), strict=True))


def run_as_written(model, pixels):
    outputs = outputs_as_written(model, {model.graph.input[0].name: np.asarray(pixels)})
    return torch.tensor(outputs[model.graph.output[0].name])


def quantizers_of(model):
    return [node for node in model.graph.node if node.op_type == "QuantizeLinear"]


def rounded_tensors(model):
    """Each quantizer, by the name of the real values that its codes stand for."""
    quantizers = {node.output[0]: node for node in quantizers_of(model)}
    return {
        node.output[0]: quantizers[node.input[0]]
        for node in model.graph.node
        if node.op_type == "DequantizeLinear" and node.input[0] in quantizers
    }


def wrongly_rounded(model, pixels, theirs):
    """The tensors of `theirs` that are not the nearest codes to what ONNX Runtime computes from
    the ones before them, with how many steps they are off."""
    quantizers, constants = rounded_tensors(model), constants_of(model)
    assert len(quantizers) == len(quantizers_of(model))
    cut = with_outputs(model, [node.input[0] for node in quantizers.values()])
    inputs = {model.graph.input[0].name: pixels}
    for name in quantizers:
        inputs[f"given/{name}"] = np.asarray(theirs[name])
        cut.graph.input.append(
            helper.make_tensor_value_info(f"given/{name}", onnx.TensorProto.FLOAT, None)
        )
    for node in cut.graph.node:
        if node.output[0] in quantizers:
            node.CopyFrom(helper.make_node("Identity", [f"given/{node.output[0]}"], node.output))
    computed = outputs_as_written(cut, inputs)

    faults = {}
    for name, node in quantizers.items():
        scale, zero_point = (constants[key] for key in node.input[1:])
        codes = np.iinfo(zero_point.dtype)
        steps = computed[node.input[0]] / scale
        steps = steps.clip(codes.min - int(zero_point), codes.max - int(zero_point))
        error = np.abs(np.asarray(theirs[name]) / scale - steps).max()
        if not error <= 0.5 + SUM_ERROR * (codes.max - codes.min):
            faults[name] = float(error)
    # Logits that are not quantized are one more sum.
    logits = computed["logits"]
    error = np.abs(np.asarray(theirs["logits"]) - logits).max()
    if not error <= SUM_ERROR * np.ptp(logits):
        faults["logits"] = float(error)
    return faults


def without_rounding(model, clamps=lambda _: True, replaced=None):
    """The file with real numbers for the codes of its activations.

    `clamps` says which quantizers, by name, still clamp. `replaced` has values for any tensors.
    """
    constants, replaced = constants_of(model), replaced or {}
    values = constants | replaced
    nodes = []

    def add(op, *inputs, output=None):
        nodes.append(helper.make_node(op, inputs, [output or f"unrounded/{len(nodes)}"]))
        return nodes[-1].output[0]

    def number(value):
        values[f"number/{float(value)}"] = np.float32(value)
        return f"number/{float(value)}"

    for node in model.graph.node:
        if node.output[0] in replaced:
            continue
        if node.op_type == "QuantizeLinear":
            source, scale, zero_point = node.input
            codes = add("Add", add("Div", source, scale), number(constants[zero_point]))
            if clamps(node.name.removesuffix(".codes")):
                ends = np.iinfo(constants[zero_point].dtype)
                codes = add("Clip", codes, number(ends.min), number(ends.max))
            add("Identity", codes, output=node.output[0])
        elif node.op_type == "DequantizeLinear" and node.input[0] not in constants:
            codes, scale, zero_point = node.input
            steps = add("Sub", codes, number(constants[zero_point]))
            add("Mul", steps, scale, output=node.output[0])
        elif node.op_type == "Clip":
            ends = (number(constants[name]) for name in node.input[1:])
            add("Clip", node.input[0], *ends, output=node.output[0])
        else:
            nodes.append(node)
    tensors = [numpy_helper.from_array(np.asarray(value), name) for name, value in values.items()]
    graph = helper.make_graph(nodes, "unrounded", model.graph.input, model.graph.output, tensors)
    return helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)


def assert_within_rounding_noise(logits, model, pixels):
    """For a runtime whose flipped codes cannot be seen. It is tight only for wide codes."""
    unrounded = run_as_written(without_rounding(model), pixels)
    noise = (run_as_written(model, pixels) - unrounded).norm()
    # Both are draws of one noise. Were it all in a single number an image, the ratio of their
    # squares would follow F(30, 30) for 30 images, and pass 4 once in 7,000 times.
    assert (logits - unrounded).norm() <= 2 * noise
