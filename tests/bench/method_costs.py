"""The `qat` step of each 8-bit target, of LSQ and of a histogram observer, over the default's."""

import argparse
import statistics

from measuring import bench, print_heading, print_row

TARGETS = "x86 qnnpack tensorrt openvino snpe vitis tidl tengine ppl_cuda academic custom".split()
SETTINGS = {target: {"target": target} for target in TARGETS} | {
    "lsq": {"quantizer": "lsq"},
    "percentile": {"activations": {"observer": "percentile"}},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("settings", nargs="*", default=list(SETTINGS))
    parser.add_argument("--model", default="mobilenet_v2")
    parser.add_argument("--steps", type=int, default=3)
    args = parser.parse_args()

    def step_ms(quantization):
        return bench(args.model, steps=args.steps, quantization=quantization)["step_ms"]["qat"]

    # The default runs before and after each few settings, since a machine's speed drifts.
    print_heading("Setting", "ms a step", "Over the default")
    before = step_ms({})
    for first in range(0, len(args.settings), 4):
        times = {name: step_ms(SETTINGS[name]) for name in args.settings[first : first + 4]}
        after = step_ms({})
        for name, ms in times.items():
            print_row(f"`{name}`", f"{ms:,.0f}", f"{ms / statistics.mean([before, after]):.2f}")
        before = after


if __name__ == "__main__":
    main()
