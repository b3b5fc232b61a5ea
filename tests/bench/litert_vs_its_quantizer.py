"""ResNet-18's default training for `litert`, beside LiteRT's own quantizer. Prints Markdown.

It needs `pip install ai-edge-quantizer`. ROOT and FOLDER are as for four_bits.py. Both files run in
LiteRT, on the same pixels.
"""

import argparse
import sys
import warnings
from pathlib import Path

import flatbuffers
import numpy as np
import torch
from ai_edge_quantizer import Quantizer, recipe
from four_bits import divergence, recipe_for
from four_bits_vs_peers import Judge, resnet
from measuring import ROOT, print_heading, print_row, train
from torch.nn.utils.fusion import fuse_conv_bn_eval

sys.path.append(str(ROOT / "tests/peers"))

from edge_runtimes import in_litert, operators_of, schema, unpacked

CALIBRATION_IMAGES = 300
SIGNATURE = "serving_default"


def folded_weights():
    network, tensors = resnet(), {}
    for name, layer in network.named_modules():
        if isinstance(layer, torch.nn.Conv2d):
            norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
            layer = fuse_conv_bn_eval(layer, network.get_submodule(norm))
            tensors |= {
                f"{name}.weight": layer.weight.permute(0, 2, 3, 1),
                f"{name}.bias": layer.bias,
            }
    return tensors | {"fc.weight": network.fc.weight, "fc.bias": network.fc.bias}


def float_twin(path):
    """The operators of our file, with the original float weights and their ReLUs."""
    model, weights = unpacked(path), folded_weights()
    graph = model.subgraphs[0]
    for call, kind in zip(graph.operators, operators_of(model), strict=True):
        name = graph.tensors[call.outputs[0]].name.decode()
        if kind == "ADD" or name.endswith("conv1.output"):
            call.builtinOptions.fusedActivationFunction = schema.ActivationFunctionType.RELU
    for tensor in graph.tensors:
        if tensor.quantization is None:
            continue
        tensor.type, tensor.quantization = schema.TensorType.FLOAT32, None
        if tensor.buffer:
            values = weights[tensor.name.decode()].detach().contiguous().numpy()
            model.buffers[tensor.buffer].data = np.frombuffer(values.tobytes(), np.uint8)
    ends = [
        schema.TensorMapT(name=graph.tensors[number].name, tensorIndex=number)
        for number in (graph.inputs[0], graph.outputs[0])
    ]
    model.signatureDefs = [schema.SignatureDefT(ends[:1], ends[1:], SIGNATURE)]
    builder = flatbuffers.Builder(0)
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytearray(builder.Output())


def running(model):
    interpreter = in_litert(bytes(model))
    (given,), (logits,) = interpreter.get_input_details(), interpreter.get_output_details()

    def run_one(image):
        scale, zero_point = given["quantization"]
        codes = (image / scale).round().add(zero_point).clamp(-128, 127).char() if scale else image
        interpreter.set_tensor(given["index"], codes.permute(1, 2, 0)[None].contiguous().numpy())
        interpreter.invoke()
        scale, zero_point = logits["quantization"]
        return (interpreter.get_tensor(logits["index"])[0].astype(np.float32) - zero_point) * (
            scale or 1
        )

    return lambda images: np.stack([run_one(image) for image in images])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    root, folder = args.root.resolve(), args.folder.resolve()
    own = folder / "resnet-litert"
    own.mkdir(parents=True, exist_ok=True)
    settings = {"quantization": {"target": "litert"}, "runtime": {"report_images": 0}}
    train(own, recipe_for("resnet", root, folder) | settings, "--device=cpu")
    judge, floats = Judge("resnet", root, folder), float_twin(own / "run/int8.tflite")
    order = torch.randperm(len(judge.training), generator=torch.Generator().manual_seed(0))
    images = [judge.training[index][0] for index in order[:CALIBRATION_IMAGES]]
    twin = torch.from_numpy(running(floats)(images[:4]))
    assert divergence(resnet()(torch.stack(images[:4])), twin) < 1e-6
    quantizer = Quantizer(floats, recipe.static_wi8_ai8())
    samples = [{"images": image.permute(1, 2, 0)[None].contiguous().numpy()} for image in images]
    theirs = quantizer.quantize(quantizer.calibrate({SIGNATURE: samples})).quantized_model
    print_heading("", "Top-1", "KL from float")
    print_row("Float", f"{100 * (judge.floats.argmax(1) == judge.labels).double().mean():.2f}", "")
    for tool, model in (
        ("LiteRT's quantizer", theirs),
        ("qat-train", (own / "run/int8.tflite").read_bytes()),
    ):
        score = judge.score(running(model), 0)
        print_row(tool, f"{score['int8']:.2f}", f"{score['kl']:.4f}")


if __name__ == "__main__":
    main()
