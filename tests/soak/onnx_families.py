"""Imports whole models from ONNX, takes a few QAT steps, and compares with ONNX Runtime.

    .env/peers/bin/python tests/soak/onnx_families.py [NAME]...

A name is torchvision's, or timm/NAME. Each model goes through both of PyTorch's exporters, and the
models take turns at the opsets, at folding, and at a fixed batch size.
"""

import argparse
import logging
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "peers"))

from onnx_models import FLOAT_ROUNDING, Export, build, export, settle, through_qat
from peers import pillow_images
from support import write_image_folders

FAMILIES = """
    efficientnet_b0 shufflenet_v2_x0_5 googlenet densenet121 squeezenet1_1 mnasnet0_5
    regnet_y_400mf inception_v3 alexnet timm/ghostnet_050 timm/mixnet_s timm/rexnet_100
    timm/dla46_c timm/dpn48b timm/res2net50_48w_2s timm/seresnet18 timm/resnetv2_50 timm/repvgg_a0
    timm/ese_vovnet19b_slim timm/cs3darknet_focus_s timm/xception41 timm/lcnet_035
    timm/mobilenetv4_conv_small timm/hgnetv2_b0 timm/fasternet_t0 timm/starnet_s050
    timm/tf_efficientnet_lite0 timm/nf_regnet_b0
"""
SIZES = {"inception_v3": 107, "alexnet": 224}
USUAL_SIZE = 64
# As a share of the logits' spread over the images.
FLOAT_ERROR = 1e-3


def exports(turn: int) -> list[Export]:
    return [
        Export(False, 11 + turn % 10, folds=turn % 2 == 0, batch=(None, 1, 3)[turn % 3]),
        Export(True, 18 + turn % 4, folds=turn % 2 == 1, batch=(1, 3, None)[turn % 3]),
    ]


def passes(name: str, how: Export, images: Path) -> bool:
    size = SIZES.get(name, USUAL_SIZE)
    model = settle(build(name), pillow_images(images / "train", size)[0])
    with tempfile.TemporaryDirectory() as folder:
        path = export(model, Path(folder, "model.onnx"), size, how)
        found = through_qat(path, images, size, how.batch, Path(folder))
    good = found.imported < FLOAT_ERROR and found.unrounded < FLOAT_ERROR
    good = good and found.simulated < FLOAT_ROUNDING and not found.misfits
    print(
        f"{name:28} {how!s:26} float {found.imported:.0e}  unrounded {found.unrounded:.0e}  "
        f"simulation {found.simulated:.2g}  misfits {found.misfits}  {'ok' if good else 'FAILED'}",
        flush=True,
    )
    return good


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=FAMILIES.split())
    names = parser.parse_args().names
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        images = write_image_folders(Path(folder), train=4, val=2)
        results = [
            passes(name, how, images) for turn, name in enumerate(names) for how in exports(turn)
        ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
