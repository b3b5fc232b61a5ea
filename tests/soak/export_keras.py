"""Exports Keras models with tf2onnx, for other_exporters.py.

    pip install tensorflow-cpu==2.16.2 tf-keras==2.16.0 tf2onnx 'onnx<1.17'
    python tests/soak/export_keras.py FOLDER [APPLICATION]...

The names `colour` and `grey` give the small models in tests/peers/exported.
"""

import sys
from pathlib import Path

import numpy as np
import tf2onnx
import tf_keras as keras
from tf_keras import layers

APPLICATIONS = "MobileNetV2 MobileNetV3Small EfficientNetB0 ResNet50 ResNet50V2 DenseNet121"
CLASSES = 6


def colour():
    """Takes RGB levels, and turns them into BGR as ResNet50's preprocess_input does."""
    images = keras.Input((20, 28, 3))
    x = keras.applications.resnet50.preprocess_input(images)
    x = layers.Conv2D(8, 3, 2)(layers.ZeroPadding2D(((0, 1), (1, 2)))(x))
    x = layers.MaxPool2D(3, 2)(layers.ZeroPadding2D(1)(layers.BatchNormalization()(x)))
    branch = layers.SeparableConv2D(8, 3, padding="same", activation="swish")(x)
    gate = layers.Dense(8, "sigmoid")(layers.GlobalAveragePooling2D(keepdims=True)(branch))
    x = layers.AveragePooling2D(2, padding="same")(x + branch * gate)
    x = layers.Dense(12, "relu")(layers.Dropout(0.5)(layers.Flatten()(x)))
    return keras.Model(images, layers.Dense(CLASSES, "softmax")(x))


def grey():
    stack = [layers.Rescaling(1 / 127.5, -1), layers.Reshape((14, 18, 1)), layers.ZeroPadding2D(1)]
    stack += [layers.Conv2D(4, 3, activation="relu"), layers.MaxPool2D(), layers.Flatten()]
    return keras.Sequential([keras.Input((14, 18)), *stack, layers.Dense(CLASSES, "softmax")])


def build(name):
    if name in ("colour", "grey"):
        return {"colour": colour, "grey": grey}[name]()
    return getattr(keras.applications, name)(weights=None, classes=CLASSES, input_shape=(96, 96, 3))


def settle(model, random):
    """Varies the weights as training would, and fits batch norm to the model's usual inputs."""
    for layer in model.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0.0
            layer.gamma.assign(random.uniform(0.3, 0.7, layer.gamma.shape))
            layer.beta.assign(random.uniform(0.2, 1.2, layer.beta.shape))
        elif getattr(layer, "bias", None) is not None:
            layer.bias.assign(random.uniform(0, 0.2, layer.bias.shape))
    shape = model.input_shape[1:]
    shares = random.uniform(0, 0.7, (8, 1, 1, *shape[2:])) + random.uniform(0, 0.3, (8, *shape))
    rescales = any("rescaling" in layer.name or "bias_add" in layer.name for layer in model.layers)
    model(255 * shares if rescales else (shares - 0.45) / 0.225, training=True)


def main():
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for turn, name in enumerate(sys.argv[2:] or APPLICATIONS.split()):
        keras.utils.set_random_seed(0)
        model = build(name)
        settle(model, np.random.default_rng(0))
        opset = (15, 11, 13, 17)[turn % 4]
        tf2onnx.convert.from_keras(model, opset=opset, output_path=folder / f"keras_{name}.onnx")


if __name__ == "__main__":
    main()
