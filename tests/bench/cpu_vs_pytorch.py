"""Our steps on the CPU beside PyTorch's, in turns. Prints Markdown. Run it on an idle machine."""

import argparse
import contextlib
import ctypes
import functools
import multiprocessing
import os
import resource
import statistics
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from measuring import (
    BUILD,
    PHASES,
    bench,
    print_bandwidths,
    print_heading,
    print_row,
    run_json,
    spread,
)

BATCH_SIZE = 32
MODELS = ["mobilenet_v2", "mobilenet_v3_large", "resnet18"]
EAGER_FLOAT, EAGER_QAT, PT2E = "PyTorch float", "PyTorch eager QAT", "torchao PT2E QAT"
# Each peer runs as the fastest of its variants. The compiler chooses its own layouts.
FLOAT_PEERS = {
    EAGER_FLOAT: ["float-nhwc", "float-nchw"],
    "PyTorch float, `torch.compile`": ["compiled-nhwc"],
}
# Where bf16 is not native, it is many times slower than fp32.
if "avx512_bf16" in Path("/proc/cpuinfo").read_text():
    FLOAT_PEERS["PyTorch bf16"] = ["float-nhwc-bf16"]
    FLOAT_PEERS["PyTorch bf16, `torch.compile`"] = ["compiled-nhwc-bf16"]
QAT_PEERS = {
    EAGER_QAT: ["qnnpack-nhwc", "qnnpack-nchw", "x86-nhwc", "x86-nchw"],
    PT2E: ["pt2e-nhwc", "pt2e-nchw"],
}
CONVOLUTIONS = "Our convolutions alone"
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
# For each value of a convolution's output. It is written (4), read and written as a step (6), and
# read by the next layer (2). Backward, that reads it again and writes its gradient (6), batch norm
# takes two passes (20), and the convolution reads the result (4).
BYTES_A_VALUE = 42


def new_process():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


@functools.cache
def warm_step(model, variant):
    # Only the processes that run a peer load PyTorch.
    from pytorch_steps import make_step

    warnings.simplefilter("ignore")
    step = make_step(model, BATCH_SIZE, "cpu", variant)
    step()
    return step


def milliseconds(model, variant):
    # Without these, page faults can double PyTorch's step.
    ctypes.CDLL(None).mallopt(M_MMAP_MAX, 0)
    ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, -1)
    step = warm_step(model, variant)
    start = time.perf_counter()
    step()
    return 1000 * (time.perf_counter() - start)


def time_in_turns(model, peers, rounds):
    """Each row's milliseconds in each round, the variants that won, and our peak memory."""
    with contextlib.ExitStack() as stack:
        # In one process, the peers would fragment each other's heap.
        processes = {peer: stack.enter_context(new_process()) for peer in peers}

        def timed(peer, variant, steps=1):
            return statistics.median(
                processes[peer].submit(milliseconds, model, variant).result() for _ in range(steps)
            )

        chosen = {peer: min(peers[peer], key=functools.partial(timed, peer)) for peer in peers}
        samples = []
        for _ in range(rounds):
            ours = bench(model, BATCH_SIZE, steps=3)
            sample = {f"`{phase}`": ours["step_ms"][phase] for phase in PHASES}
            sample[CONVOLUTIONS] = ours["qat_parts_ms"]["convolution"]
            for peer in peers:
                sample[peer] = timed(peer, chosen[peer], 3 if peer in FLOAT_PEERS else 1)
            samples.append(sample)
    times = {row: [sample[row] for sample in samples] for row in samples[0]}
    return times, chosen, ours["peak_rss_mb"]


def peak_mb_of_peer(model, variant):
    warm_step(model, variant)()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def limits_ms(model, rates):
    """The time of a step's multiplications alone, and of its bytes alone."""
    import torch
    from pytorch_steps import float_model

    seconds = [0, 0]

    def count(layer, _, output):
        products = output.numel() * layer.weight[0].numel()
        if isinstance(layer, torch.nn.Linear):
            layer = torch.nn.Conv2d(1, 1, 1)  # It is multiplied in the same way.
        passes = 2 if layer.in_channels == 3 else 3
        if rates["amx"] and layer.groups == 1:
            # Forward, in bytes, takes half the time.
            seconds[0] += products * (passes - 0.5) / rates["amx"]
        elif (layer.kernel_size, layer.stride, layer.groups) == ((3, 3), (1, 1), 1):
            seconds[0] += products * passes * 4 / 9 / rates["int16"]  # By Winograd's method.
        else:
            seconds[0] += products * passes / rates["int16" if layer.groups == 1 else "fp32"]
        seconds[1] += output.numel() * BYTES_A_VALUE / rates["bytes"]

    network = float_model(model).eval()
    for layer in network.modules():
        if isinstance(layer, torch.nn.Conv2d | torch.nn.Linear):
            layer.register_forward_hook(count)
    network(torch.zeros(1, 3, 224, 224))
    return [1000 * BATCH_SIZE * each for each in seconds]


def column(model, peers, rounds, rates):
    times, chosen, our_mb = time_in_turns(model, peers, rounds)
    median = {row: statistics.median(values) for row, values in times.items()}
    qat = median["`qat`"]
    with new_process() as process:
        limits = process.submit(limits_ms, model, rates).result()
    rows = {row: spread(values) for row, values in times.items()} | {
        "Our `qat` over PyTorch's eager fp32": f"{qat / median[EAGER_FLOAT]:.2f}",
        "Over its fastest float step": f"{qat / min(median[peer] for peer in FLOAT_PEERS):.2f}",
        "The limit that multiplications set, and bytes": "{:.0f}, {:.0f}".format(*limits),
        "Our `qat` over the higher of those": f"{qat / max(limits):.2f}",
        "Variants": ", ".join(chosen.values()),
    }
    if EAGER_QAT not in peers:
        return rows
    with new_process() as process:
        peer_mb = process.submit(peak_mb_of_peer, model, chosen[EAGER_QAT]).result()
    return rows | {
        "The fastest peer's QAT over our `qat`": f"{min(median[p] for p in QAT_PEERS) / qat:.2f}",
        "Peak MB, over eager QAT's": f"{our_mb:,.0f} / {peer_mb:,.0f} = {our_mb / peer_mb:.2f}",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--float-only", action="store_true", help="leaves out PyTorch's slow QAT")
    args = parser.parse_args()
    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(BUILD / "inductor"))

    rates = run_json(BUILD / "cpu-limits")
    print(", ".join(f"{name}: {rate / 1e9:.0f} G a second" for name, rate in rates.items()))
    peers = FLOAT_PEERS | ({} if args.float_only else QAT_PEERS)
    columns = [column(model, peers, args.rounds, rates) for model in args.models]
    print_heading("Milliseconds a step", *args.models)
    for row in columns[0]:
        print_row(row, *(cells[row] for cells in columns))
    print_bandwidths(BUILD / "kernel-bench", "cpu")


if __name__ == "__main__":
    main()
