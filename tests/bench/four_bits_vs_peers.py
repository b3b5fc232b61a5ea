"""The default training beside AIMET's AdaRound, MCT's EPTQ and NNCF. Prints Markdown.

It needs `pip install aimet-torch model-compression-toolkit nncf`. ROOT and FOLDER are as for
four_bits.py, whose results it shares. The 4-bit peers get the grids of the `academic` target, and
options that make them take at least as long as our whole run, which also validates five times.
"""

import argparse
import functools
import json
import logging
import tempfile
import time
import warnings
from pathlib import Path

import timm
import torch
from four_bits import LITE_MEAN, LITE_STD, RESNET, divergence, exported, lite0, measure_row
from measuring import print_heading, print_row
from torch.utils.data import DataLoader, Subset
from torchvision import transforms
from torchvision.datasets import ImageFolder
from vit_vs_nncf import by_nncf, kept

SIZE, BATCH_SIZE = 224, 16
LAST_RELU = "layer4.1.act2"  # Only the pooling reads it, so `academic` leaves it float.


def resnet():
    return timm.create_model(f"hf_hub:{RESNET}", pretrained=True).eval()


def steps_for(name):
    if name == "resnet":
        return timm.data.create_transform(**timm.data.resolve_model_data_config(resnet()))
    crop = [transforms.Resize(SIZE * 8 // 7), transforms.CenterCrop(SIZE), transforms.ToTensor()]
    return transforms.Compose([*crop, transforms.Normalize(LITE_MEAN, LITE_STD)])


def by_aimet(batches, options):
    """AdaRound does not look at the activations' grids, so one run serves both of their widths."""
    from aimet_torch import QuantizationSimModel
    from aimet_torch.adaround.adaround_weight import Adaround, AdaroundParameters
    from aimet_torch.batch_norm_fold import fold_all_batch_norms
    from aimet_torch.common.defs import QuantScheme

    start = time.perf_counter()
    model, example, scheme = resnet(), batches[0][:1], QuantScheme.post_training_tf_enhanced
    fold_all_batch_norms(model, tuple(example.shape))
    folder = Path(tempfile.mkdtemp())
    config = {
        "defaults": {
            "ops": {"is_output_quantized": "True"},
            "params": {"is_quantized": "True", "is_symmetric": "True"},
            "per_channel_quantization": "True",
        },
        "params": {"bias": {"is_quantized": "False"}},
        "op_type": {},
        "supergroups": [],
        "model_input": {"is_input_quantized": "True"},
        "model_output": {},
    }
    config_file = str(folder / "config.json")
    Path(config_file).write_text(json.dumps(config))
    settings = AdaroundParameters(
        DataLoader(torch.cat(batches), BATCH_SIZE),
        len(batches),
        options.adaround_steps,
        forward_fn=lambda network, images: network(images),
    )
    ends = [(model.conv1, 8), (model.fc, 8)]
    rounded = Adaround.apply_adaround(
        model, example, settings, str(folder), "weights", 4, ends, None, scheme, config_file
    )
    rounding_s = time.perf_counter() - start
    for bits in (8, 4):
        start = time.perf_counter()
        simulation = QuantizationSimModel(rounded, example, scheme, 8, 4, config_file=config_file)
        for name, module in simulation.named_qmodules():
            if name != "conv1":
                module.input_quantizers[0] = None
            if isinstance(module, torch.nn.ReLU) and name != LAST_RELU:
                module.output_quantizers[0].bitwidth = bits
            elif not isinstance(module, torch.nn.AdaptiveAvgPool2d):
                module.output_quantizers[0] = None
        for end in (simulation.model.conv1, simulation.model.fc):
            end.param_quantizers["weight"].bitwidth = 8
        simulation.set_and_freeze_param_encodings(str(folder / "weights.encodings"))
        simulation.compute_encodings(lambda network: [network(batch) for batch in batches])
        yield bits, simulation.model, rounding_s + time.perf_counter() - start


def mct_target(activation_bits):
    from mct_quantizers import QuantizationMethod
    from model_compression_toolkit.target_platform_capabilities.schema import (
        mct_current_schema as schema,
    )
    from model_compression_toolkit.target_platform_capabilities.tpc_models.imx500_tpc.v1_0 import (
        tpc,
    )

    def options(*configs):
        return schema.QuantizationConfigOptions(
            quantization_configurations=configs, base_config=configs[0]
        )

    wide, (_, narrow, _), plain = tpc.get_op_quantization_configs()
    common = {
        "activation_quantization_method": QuantizationMethod.UNIFORM,
        "supported_input_activation_n_bits": (4, 8, 16),
    }
    plain = plain.clone_and_edit(**common)
    unrounded = common | {"enable_activation_quantization": False}
    layers = options(narrow.clone_and_edit(**unrounded), wide.clone_and_edit(**unrounded))
    relus = options(*(plain.clone_and_edit(activation_n_bits=n) for n in (activation_bits, 16)))
    names = schema.OperatorSetNames
    kinds = {names.CONV: layers, names.FULLY_CONNECTED: layers, names.RELU: relus}
    for name in (names.ADD, names.MAXPOOL, names.FLATTEN):
        kinds[name] = options(plain.clone_and_edit(**unrounded))
    return schema.TargetPlatformCapabilities(
        default_qco=options(plain),
        operator_set=tuple(schema.OperatorsSet(name=n, qc_options=o) for n, o in kinds.items()),
    )


def by_mct(batches, options, learns=True):
    import model_compression_toolkit as mct
    from model_compression_toolkit.core.common.hessian import HessianInfoService
    from model_compression_toolkit.core.common.network_editors import NodeNameFilter

    # By default it takes up to 100 estimates of each image's Hessians, at seconds each for a batch.
    HessianInfoService.__init__.__defaults__ = (4,)
    for bits in (8, 4):
        start = time.perf_counter()
        widths = mct.core.BitWidthConfig()
        widths.set_manual_activation_bit_width(NodeNameFilter(LAST_RELU.replace(".", "_")), 16)
        for name in ("conv1_bn", "fc"):
            widths.set_manual_weights_bit_width(NodeNameFilter(name), 8, "weight")
        given = (resnet(), lambda: ([batch] for batch in batches))
        settings = {
            "core_config": mct.core.CoreConfig(bit_width_config=widths),
            "target_platform_capabilities": mct_target(bits),
        }
        if learns:
            config = mct.gptq.get_pytorch_gptq_config(
                options.eptq_epochs, hessian_batch_size=BATCH_SIZE
            )
            model, _ = mct.gptq.pytorch_gradient_post_training_quantization(
                *given, gptq_config=config, **settings
            )
        else:
            model, _ = mct.ptq.pytorch_post_training_quantization(*given, **settings)
        yield bits, model.eval(), time.perf_counter() - start


PEERS = {"AIMET": by_aimet, "MCT": by_mct, "MCT-PTQ": functools.partial(by_mct, learns=False)}


class Judge:
    """Scores one model's peers against its float logits, on the same pixels."""

    def __init__(self, name, root, folder):
        self.make = resnet if name == "resnet" else lite0
        steps = steps_for(name)
        self.training, self.validation = (ImageFolder(root / s, steps) for s in ("train", "val"))
        known = torch.tensor([self.training.class_to_idx[c] for c in self.validation.classes])
        self.labels = known[self.validation.targets]
        self.floats = kept(folder / f"{name}.pt", lambda: self.logits(self.make()))

    @torch.no_grad()
    def logits(self, run):
        batches = DataLoader(self.validation, BATCH_SIZE)
        return torch.cat([torch.as_tensor(run(images)) for images, _ in batches])

    def score(self, run, seconds):
        logits = self.logits(run)
        top1 = 100 * (logits.argmax(1) == self.labels).double().mean().item()
        return {"int8": top1, "kl": divergence(self.floats, logits), "seconds": seconds}


def four_bit_peers(judge, options):
    order = torch.randperm(len(judge.training), generator=torch.Generator().manual_seed(0))
    images = Subset(judge.training, order[: options.images].tolist())
    batches = [batch for batch, _ in DataLoader(images, BATCH_SIZE)]
    for name, peer in PEERS.items():
        if name not in options.peers:
            continue

        def run(peer=peer):
            return {bits: judge.score(model, s) for bits, model, s in peer(batches, options)}

        for bits, result in kept(options.folder / f"{name}.pt", run).items():
            yield f"resnet-w4a{bits}", name, result


def nncf_at_8_bits(name, judge, folder):
    def run():
        path = exported(judge.make, folder / f"{name}-{SIZE}.onnx", SIZE)
        start = time.perf_counter()
        quantized = by_nncf(path, judge.training, is_transformer=False)
        return judge.score(lambda images: quantized(images.numpy()), time.perf_counter() - start)

    return f"{name}-w8a8", "NNCF", kept(folder / f"NNCF-{name}.pt", run)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--peers", nargs="+", default=[*PEERS, "NNCF"])
    parser.add_argument("--images", type=int, default=128, help="for AIMET and MCT")
    parser.add_argument("--adaround-steps", type=int, default=100, help="for each layer")
    parser.add_argument("--eptq-epochs", type=int, default=10)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    root, folder = options.root.resolve(), options.folder.resolve()
    folder.mkdir(exist_ok=True)
    judges = {name: Judge(name, root, folder) for name in ("resnet", "lite0")}
    results = list(four_bit_peers(judges["resnet"], options))
    if "NNCF" in options.peers:
        results += [nncf_at_8_bits(name, judge, folder) for name, judge in judges.items()]
    rows = sorted({row for row, _, _ in results})
    results += [(row, "qat-train", measure_row(row, root, folder)) for row in rows]
    print_heading("", "Tool", "Top-1", "KL from float", "Seconds")
    for row, tool, got in sorted(results, key=lambda result: result[:2]):
        print_row(row, tool, f"{got['int8']:.2f}", f"{got['kl']:.4f}", f"{got['seconds']:.0f}")


if __name__ == "__main__":
    main()
