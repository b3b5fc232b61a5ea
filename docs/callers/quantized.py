"""Loads int8.pt into one of torchvision's quantized models."""

import torch
from torchvision.models import quantization


def load(path: str, name: str, classes: int, target: str) -> torch.nn.Module:
    model: torch.nn.Module = getattr(quantization, name)(num_classes=classes).eval()
    quantization.utils.quantize_model(model, "qnnpack" if target == "qnnpack" else "fbgemm")
    torch.backends.quantized.engine = target
    model.load_state_dict(torch.load(path))
    if name == "mobilenet_v2" and target != "qnnpack":
        # torchvision has made each ReLU6 a ReLU, and a 7-bit range does not clip in its place.
        for unit in model.modules():
            if type(unit).__name__ == "Conv2dNormActivation":
                unit.add_module("2", torch.nn.ReLU6())
    return model
