"""Candidates for the default training, each a change to one base. Prints Markdown.

All are scored on training images that are held out, so the validation images decide nothing.
"""

import functools
import random
import re
import tempfile
from pathlib import Path

from head_to_head import (
    argument_parser,
    compare,
    our_logits,
    peer_of,
    pytorch_contestants,
    resolved,
)
from measuring import NO_PASSES

ADAM = "lr: 1e-5, optimizer: {name: adam, weight_decay: 0}, schedule: cosine"


def phases(first, *later):
    rest = "".join(f", {{kind: {kind}, epochs: 1}}" for kind in later)
    return f"phases=[{{kind: {first}, epochs: 1, {ADAM}}}{rest}]"


BASE = [
    phases("freeze_bn"),
    "distillation.share=1",
    *(f"quantization.{key}=false" for key in NO_PASSES),
]
SGD = ["phases.0.optimizer=sgd", "phases.0.lr=1e-4"]
MSE = "quantization.activations.observer=mse"
BALANCED = "quantization.balance_rounding=true"
CANDIDATES = {
    "The base": [],
    "No training": ["phases=[{kind: ptq}]"],
    "Labels only": ["distillation.share=0"],
    "Half labels, half teacher": ["distillation.share=0.5"],
    "Adam at 1e-6": ["phases.0.lr=1e-6"],
    "Adam at 1e-4": ["phases.0.lr=1e-4"],
    "SGD at 1e-4": SGD,
    "Live batch norm in the first half": [phases("qat", "freeze_bn")],
    "Frozen ranges in the second half": [phases("freeze_bn", "freeze_ranges")],
    "The `minmax` observer": ["quantization.activations.observer=minmax"],
    "The `percentile` observer": ["quantization.activations.observer=percentile"],
    "The `mse` observer": [MSE],
    "Balanced rounding": [BALANCED],
    "Balanced, SGD at 1e-4": [BALANCED, *SGD],
    "Balanced, SGD at 1e-4, `mse`": [BALANCED, *SGD, MSE],
    "Balanced, no training, `mse`": [BALANCED, "phases=[{kind: ptq}]", MSE],
}


def hold_out(train, folder, count):
    """Makes folder/train and folder/val out of links to the images in `train`."""
    images = sorted(train.resolve().glob("*/*.*"))
    random.Random(0).shuffle(images)
    for index, image in enumerate(images):
        link = folder / ("val" if index < count else "train") / image.parent.name / image.name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(image)


def main():
    parser = argument_parser(__doc__, seeds=[100])
    parser.add_argument("--held-out", type=int, default=300)
    parser.add_argument("--only", default="", help="a regular expression for the candidates")
    args = parser.parse_args()
    data = resolved(args.recipe, args.set)["data"]
    train = Path(data["root"]) / (data["train"] or "train")
    with tempfile.TemporaryDirectory() as name:
        hold_out(train, Path(name), args.held_out)
        settings = [*BASE, *args.set, f"data.train={name}/train", f"data.val={name}/val"]
        if not data["classes"]:
            # A class may have all its images held out.
            settings.append(f"data.classes={train.resolve()}")
        peer = peer_of(resolved(args.recipe, settings), args.workers)
        contestants = {
            title: functools.partial(
                our_logits, peer, resolved(args.recipe, settings + changes), args.steps
            )
            for title, changes in CANDIDATES.items()
            if re.search(args.only, title)
        }
        contestants |= pytorch_contestants(peer, args.backends, args.steps)
        compare(peer, contestants, args.seeds, args.jobs)


if __name__ == "__main__":
    main()
