"""Exports PaddlePaddle's models with paddle2onnx, for other_exporters.py.

    pip install paddlepaddle==2.6.2 paddle2onnx==1.3.1 setuptools packaging
    python tests/soak/export_paddle.py FOLDER [MODEL]...

The name `small` gives the model in tests/peers/exported.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import paddle
from paddle import nn

MODELS = "resnet18 mobilenet_v1 mobilenet_v3_small shufflenet_v2_x0_25 squeezenet1_1"
CLASSES = 6


class Small(nn.Layer):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2D(3, 8, 3, 2, "SAME"), nn.BatchNorm2D(8), nn.Hardswish())
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2D(1), nn.Conv2D(8, 8, 1), nn.Hardsigmoid())
        end = [nn.AdaptiveAvgPool2D(2), nn.Dropout(0.2, mode="downscale_in_infer"), nn.Flatten()]
        self.head = nn.Sequential(*end, nn.Linear(32, CLASSES), nn.Softmax())

    def forward(self, images):
        features = self.stem(images)
        return self.head(features * self.gate(features))


def settle(model, shape):
    """Varies batch norm as training would, and fits it to normalized images."""
    for layer in model.sublayers():
        if isinstance(layer, nn.BatchNorm2D):
            layer._momentum = 0.0
            layer.weight.set_value(paddle.uniform(layer.weight.shape, min=0.3, max=0.7))
            layer.bias.set_value(paddle.uniform(layer.bias.shape, min=0.2, max=1.2))
    model(paddle.randn([8, 3, 1, 1]) + 0.3 * paddle.randn([8, *shape]))
    model.eval()


def main():
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for turn, name in enumerate(sys.argv[2:] or MODELS.split()):
        paddle.seed(0)
        is_small = name == "small"
        model = Small() if is_small else getattr(paddle.vision.models, name)(num_classes=CLASSES)
        shape = [3, 16, 16] if is_small else [3, 96, 96]
        settle(model, shape)
        images = paddle.static.InputSpec([None, *shape], "float32", "x")
        opset = (11, 9, 14)[turn % 3]
        with tempfile.TemporaryDirectory() as saved:
            paddle.jit.save(model, f"{saved}/model", [images])
            files = ["--model_filename=model.pdmodel", "--params_filename=model.pdiparams"]
            result = [f"--save_file={folder}/paddle_{name}.onnx", f"--opset_version={opset}"]
            converter = Path(sys.executable).with_name("paddle2onnx")
            subprocess.run([converter, f"--model_dir={saved}", *files, *result], check=True)


if __name__ == "__main__":
    main()
