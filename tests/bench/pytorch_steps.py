"""PyTorch's training steps, as the benchmarks' peers."""

import statistics
import time

import torch
import torchvision
from torch.ao import quantization

IMAGE_SIZE = 224
LAYOUTS = {"nchw": torch.contiguous_format, "nhwc": torch.channels_last}


def prepared_for_pt2e(model, images):
    # A GPU host need not have torchao.
    from torchao.quantization.pt2e.quantize_pt2e import prepare_qat_pt2e
    from torchao.quantization.pt2e.quantizer import x86_inductor_quantizer as x86

    # The quantizer fails on a ReLU module that is called twice.
    for module in list(model.modules()):
        if isinstance(module, torchvision.models.resnet.BasicBlock):
            del module.relu
            module.relu = torch.nn.functional.relu
    quantizer = x86.X86InductorQuantizer()
    quantizer.set_global(x86.get_default_x86_inductor_quantization_config(is_qat=True))
    return prepare_qat_pt2e(torch.export.export(model, (images,)).module(), quantizer)


def float_model(name):
    if not name.startswith(("vit", "deit", "convnext")):
        return getattr(torchvision.models, name)()
    import timm  # A GPU host need not have it.

    return timm.create_model(name)


def make_model(name, kind, images, device):
    if kind in ("x86", "qnnpack"):
        model = getattr(torchvision.models.quantization, name)(quantize=False)
        model.fuse_model(is_qat=True)
        model.qconfig = quantization.get_default_qat_qconfig(kind)
        return quantization.prepare_qat(model.train())
    model = float_model(name)
    if kind == "pt2e":
        return prepared_for_pt2e(model, images)
    if kind == "compiled" and device == "cuda":
        return torch.compile(model)
    if kind == "compiled":
        # conda-forge's PyTorch keeps Sleef in a library of its own, which fails the compiler's
        # probe for vector instructions. It would then write scalar code, several times slower.
        return torch.compile(model, options={"cpp.vec_isa_ok": True})
    return model


def make_step(name, batch_size, device, variant):
    """`variant` joins with '-': float|compiled|x86|qnnpack|pt2e, a layout, maybe bf16 and graph."""
    kind, layout, *options = variant.split("-")
    images = torch.randn(batch_size, 3, IMAGE_SIZE, IMAGE_SIZE)
    model = make_model(name, kind, images, device)
    if "bf16" in options:
        # The fused observer refuses a bf16 tensor while its ranges are fp32.
        for module in model.modules():
            if isinstance(module, quantization.FakeQuantizeBase):
                module.register_forward_pre_hook(lambda _, inputs: inputs[0].float())
    model.to(device, memory_format=LAYOUTS[layout])
    optimizer = torch.optim.SGD(model.parameters(), 1e-6, 0.9, weight_decay=1e-4, fused=True)
    images = images.to(device, memory_format=LAYOUTS[layout])
    labels = torch.randint(1000, (batch_size,), device=device)

    def step():
        optimizer.zero_grad()
        with torch.autocast(device, torch.bfloat16, "bf16" in options, cache_enabled=False):
            loss = torch.nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()

    return captured(step) if "graph" in options else step


def captured(step):
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    # The graph uses the memory of the tensors that `step` holds.
    return lambda keep=step: graph.replay()


def median_ms(step, device, samples):
    """On a GPU a sample is several steps, so that the host can run ahead as it does in training."""
    steps = 4 if device == "cuda" else 1
    milliseconds = []
    for _ in range(2 + samples):
        start = time.perf_counter()
        for _ in range(steps):
            step()
        if device == "cuda":
            torch.cuda.synchronize()
        milliseconds.append(1000 * (time.perf_counter() - start) / steps)
    return statistics.median(milliseconds[2:])
