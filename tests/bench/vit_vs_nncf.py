"""ViT-B at W8A8, beside NNCF's transformer mode. Prints Markdown. It takes most of an hour.

It needs `pip install nncf transformers`. ROOT holds train/ and val/ in class folders. Results stay
in FOLDER, and what is already there is not made again.
"""

import argparse
import collections
import os
import statistics
import time
import warnings
from pathlib import Path

import onnx
import onnxruntime
import torch
from measuring import BUILD, print_heading, print_row, run_json, train
from safetensors.torch import load_file
from torchvision import transforms
from torchvision.datasets import ImageFolder

WEIGHTS, SIZE, BATCH_SIZE = "google/vit-base-patch16-224", 224, 10
STEPS = transforms.Compose(
    [transforms.Resize((SIZE, SIZE)), transforms.ToTensor(), transforms.Normalize(0.5, 0.5)]
)


def kept(path, make):
    if not path.exists():
        torch.save(make(), path)
    return torch.load(path)


def export_float(path):
    import transformers

    model = transformers.ViTForImageClassification.from_pretrained(WEIGHTS).eval()
    options = {"input_names": ["images"], "dynamic_axes": {"images": {0: "batch"}}}
    torch.onnx.export(model, torch.zeros(2, 3, SIZE, SIZE), path, dynamo=False, **options)


def logits_of(run, images):
    batches = torch.utils.data.DataLoader(images, BATCH_SIZE)
    return torch.cat([torch.from_numpy(run(batch.numpy())) for batch, _ in batches])


def in_onnx_runtime(path, options=None):
    session = onnxruntime.InferenceSession(path, options)
    return lambda batch: session.run(None, {"images": batch})[0]


def by_nncf(path, training, is_transformer=True):
    """At its defaults, which calibrate on 300 images and correct biases, in its own runtime."""
    os.environ["NNCF_CI"] = "1"  # No telemetry.
    import nncf
    import openvino

    nncf.disable_logging()
    torch.manual_seed(0)
    batches = torch.utils.data.DataLoader(training, shuffle=True)
    quantized = nncf.quantize(
        openvino.convert_model(path),
        nncf.Dataset(batches, lambda batch: batch[0].numpy()),
        model_type=nncf.ModelType.TRANSFORMER if is_transformer else None,
    )
    compiled = openvino.compile_model(quantized, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return lambda batch: compiled(batch)[0]


def print_accuracy(logits, labels):
    print_heading("", "Top-1", "KL from float")
    floats = logits["Float"].double().log_softmax(1)
    for name, own in logits.items():
        divergence = (floats.exp() * (floats - own.double().log_softmax(1))).sum(1).mean()
        top1 = 100 * (own.argmax(1) == labels).double().mean()
        print_row(name, f"{top1:.2f}", f"{divergence:.4f}")


def print_files(paths, folder):
    image = torch.randn(1, 3, SIZE, SIZE).numpy()
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(folder / "optimized.onnx")
    options.log_severity_level = 3
    # Threads that spin would take the cores from the other file's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    runs, products = {}, {}
    for name, path in paths.items():
        runs[name] = in_onnx_runtime(path, options)
        kinds = [node.op_type for node in onnx.load(options.optimized_model_filepath).graph.node]
        products[name] = collections.Counter(k for k in kinds if "MatMul" in k or "Gemm" in k)
    milliseconds = collections.defaultdict(list)
    for name, run in list(runs.items()) * 31:
        start = time.perf_counter()
        run(image)
        milliseconds[name].append(1000 * (time.perf_counter() - start))
    print_heading("", "MB", "ms an image", "Matrix products")
    for name, path in paths.items():
        size, latency = path.stat().st_size / 1e6, statistics.median(milliseconds[name])
        print_row(name, f"{size:.1f}", f"{latency:.1f}", dict(products[name]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only-peers", action="store_true")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    root, folder = args.root.resolve(), args.folder
    training, validation = (ImageFolder(root / split, STEPS) for split in ("train", "val"))
    labels = torch.tensor([training.class_to_idx[name] for name in validation.classes])
    files = {"Float": folder / "float.onnx", "qat-train": folder / "run" / "int8.onnx"}
    folder.mkdir(exist_ok=True)
    if not files["Float"].exists():
        export_float(files["Float"])

    def scored(name, make_runner):
        return kept(folder / f"{name}.pt", lambda: logits_of(make_runner(), validation))

    logits = {
        "Float": scored("float", lambda: in_onnx_runtime(files["Float"])),
        "NNCF": scored("nncf", lambda: by_nncf(files["Float"], training)),
    }
    if args.only_peers:
        return print_accuracy(logits, labels[validation.targets])
    train(folder, {"model": {"weights": f"hf:{WEIGHTS}"}, "data": {"root": root}}, "--device=cpu")
    ours = logits["qat-train"] = scored("ours", lambda: in_onnx_runtime(files["qat-train"]))
    print_accuracy(logits, labels[validation.targets])
    print_files(files, folder)
    model, path = folder / "run" / "int8.safetensors", folder / "simulated.safetensors"
    run_json(BUILD / "qat-train", "eval", model, "--data", root, "--json", "--logits", path)
    simulated = load_file(path)["logits"]
    distance = (ours - simulated).norm() / (simulated - simulated.mean(0)).norm()
    return print(f"\nThe file's logits are {distance:.1%} from the simulation's.")


if __name__ == "__main__":
    main()
