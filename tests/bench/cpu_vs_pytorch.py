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

from measuring import BUILD, PHASES, bench, print_bandwidths, print_heading, print_row, spread

BATCH_SIZE = 32
MODELS = ["mobilenet_v2", "mobilenet_v3_large", "resnet18"]
EAGER_FLOAT, EAGER_QAT, PT2E = "PyTorch float", "PyTorch eager QAT", "torchao PT2E QAT"
# Each peer runs as the fastest of its variants. The compiler chooses its own layouts.
PEERS = {
    EAGER_FLOAT: ["float-nhwc", "float-nchw"],
    "PyTorch float, `torch.compile`": ["compiled-nhwc"],
    EAGER_QAT: ["qnnpack-nhwc", "qnnpack-nchw", "x86-nhwc", "x86-nchw"],
    PT2E: ["pt2e-nhwc", "pt2e-nchw"],
}
CONVOLUTIONS = "Our convolutions alone"
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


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


def time_in_turns(model, rounds):
    """Each row's milliseconds in each round, the variants that won, and our peak memory."""
    with contextlib.ExitStack() as stack:
        # In one process, the peers would fragment each other's heap.
        processes = {peer: stack.enter_context(new_process()) for peer in PEERS}

        def timed(peer, variant):
            return processes[peer].submit(milliseconds, model, variant).result()

        chosen = {peer: min(PEERS[peer], key=functools.partial(timed, peer)) for peer in PEERS}
        samples = []
        for _ in range(rounds):
            ours = bench(model, BATCH_SIZE, steps=3)
            sample = {f"`{phase}`": ours["step_ms"][phase] for phase in PHASES}
            sample[CONVOLUTIONS] = ours["qat_parts_ms"]["convolution"]
            samples.append(sample | {peer: timed(peer, chosen[peer]) for peer in PEERS})
    times = {row: [sample[row] for sample in samples] for row in samples[0]}
    return times, chosen, ours["peak_rss_mb"]


def peak_mb_of_peer(model, variant):
    warm_step(model, variant)()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def column(model, rounds):
    times, chosen, our_mb = time_in_turns(model, rounds)
    with new_process() as process:
        peer_mb = process.submit(peak_mb_of_peer, model, chosen[EAGER_QAT]).result()
    median = {row: statistics.median(values) for row, values in times.items()}
    qat, peer_qat = median["`qat`"], min(median[EAGER_QAT], median[PT2E])
    return {row: spread(values) for row, values in times.items()} | {
        "The fastest peer's QAT over our `qat`": f"{peer_qat / qat:.2f}",
        "Our `qat` over PyTorch's eager float": f"{qat / median[EAGER_FLOAT]:.2f}",
        "Our `qat` over our `float`": f"{qat / median['`float`']:.2f}",
        "Peak MB, over eager QAT's": f"{our_mb:,.0f} / {peer_mb:,.0f} = {our_mb / peer_mb:.2f}",
        "Variants": ", ".join(chosen.values()),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(BUILD / "inductor"))

    columns = [column(model, args.rounds) for model in args.models]
    print_heading("Milliseconds a step", *args.models)
    for row in columns[0]:
        print_row(row, *(cells[row] for cells in columns))
    print_bandwidths(BUILD / "kernel-bench", "cpu")


if __name__ == "__main__":
    main()
