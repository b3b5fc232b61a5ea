"""ONNX files from Keras, Paddle, MXNet, Caffe2 and CNTK.

Those in exported/ come from tests/soak/export_keras.py and export_paddle.py.
"""

from pathlib import Path

import onnx
import pytest
import torch
from foreign_files import findings_for
from learned_operators import Checked, around
from onnx_models import onnx_recipe
from onnx_samples import SIZE, model_of
from support import read_tensors, refusal, train, write_recipe
from torch import nn

EXPORTED = Path(__file__).with_name("exported")
LEVELS = {"mean": [0, 0, 0], "std": [1 / 255] * 3}
SHARES = {"mean": [0, 0, 0], "std": [1, 1, 1]}
HEAD = "p = GlobalAveragePool (c)\n f = Flatten (p)\n y = MatMul (f, w4x6)"


def check(path, images, folder, **options):
    found = findings_for(path, images, folder, **options)
    assert found.relative < 1e-5
    assert found.imported < 1e-4
    assert found.quantized < 0.5
    return found


def saved(path, opset, nodes, shape=None, element=onnx.TensorProto.FLOAT):
    model = model_of(opset, nodes)
    if shape:
        model.graph.input[0].CopyFrom(
            onnx.helper.make_tensor_value_info("x", element, ["N", *shape])
        )
    model.graph.output[0].type.tensor_type.ClearField("shape")
    onnx.save(model, path)
    return path


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("keras_colour", LEVELS | {"image_size": [20, 28]}),
        ("keras_grey", LEVELS | {"image_size": [14, 18], "channels": "grey"}),
        ("paddle_small", {"image_size": 16, "mean": [0.485, 0.456, 0.406]}),
    ],
)
def test_an_exporters_own_file_imports_and_exports_what_it_simulates(
    name, expected, images, tmp_path
):
    found = check(EXPORTED / f"{name}.onnx", images, tmp_path, training={"freeze_bn": True})
    assert found.simulated == 0
    assert {key: found.steps[key] for key in expected} == expected


# What the file has, the shape that it takes, and what that says of its images.
SPELLINGS = {
    "softmax_among_reshapes": (
        9,
        """a = Conv (x, w6x3x1x1)
        b = Dropout <ratio = 0.5> (a)
        c = GlobalAveragePool (b)
        d = Softmax (c)
        e = Flatten (d)
        y = Identity (e)""",
        None,
        {},
    ),
    "cntk": (
        7,
        """half = Constant <value = float {127.5}> ()
        a = Sub (x, half)
        b = Div (a, half)
        c = Conv <auto_pad = "SAME_UPPER"> (b, w4x1x2x2)
        d = Add (c, w4x1x1)
        e = MaxPool <kernel_shape = [3, 3], strides = [3, 3], auto_pad = "VALID"> (d)
        row = Constant <value = int64[2] {1, 16}> ()
        matrix = Constant <value = int64[2] {16, 6}> ()
        f = Reshape (e, row)
        g = Reshape (w4x2x2x6, matrix)
        h = MatMul (f, g)
        y = Add (h, w1x6)""",
        [1, SIZE, SIZE],
        LEVELS | {"channels": "grey"},
    ),
    "normalized_shares": (
        13,
        """mean = Constant <value = float[3,1,1] {0.5, 0.4, 0.3}> ()
        std = Constant <value = float[3,1,1] {0.2, 0.25, 0.3}> ()
        a = Sub (x, mean)
        b = Div (a, std)
        c = Conv <pads = [1, 1, 1, 1]> (b, w4x3x3x3)
        """
        + HEAD,
        None,
        SHARES,
    ),
    "image_scaler": (
        7,
        """a = ImageScaler <scale = 0.02, bias = [-2.0, -2.5, -3.0]> (x)
        c = Conv <pads = [1, 1, 1, 1]> (a, w4x3x3x3)
        """
        + HEAD,
        None,
        LEVELS,
    ),
    "grey_made_colour": (
        13,
        """thrice = Constant <value = int64[4] {1, 3, 1, 1}> ()
        a = Tile (x, thrice)
        c = Conv (a, w4x3x3x3)
        """
        + HEAD,
        [1, SIZE, SIZE],
        {"channels": "grey", "mean": [0.449] * 3},
    ),
    "grey_copies_normalized_apart": (
        13,
        """mean = Constant <value = float[3,1,1] {120, 110, 100}> ()
        std = Constant <value = float[3,1,1] {50, 60, 70}> ()
        a = Concat <axis = 1> (x, x, x)
        b = Sub (a, mean)
        d = Div (b, std)
        c = Conv <pads = [1, 1, 1, 1]> (d, w4x3x3x3)
        """
        + HEAD,
        [1, SIZE, SIZE],
        LEVELS | {"channels": "grey"},
    ),
    "colours_shifted_one_by_one": (
        11,
        """red = Constant <value = float {123.7}> ()
        blue = Constant <value = float {103.9}> ()
        r, g, b = Split <axis = 1> (x)
        r0 = Sub (r, red)
        g0 = Sub (g, red)
        b0 = Sub (b, blue)
        a = Concat <axis = 1> (b0, g0, r0)
        c = Conv <pads = [1, 1, 1, 1]> (a, w4x3x3x3)
        """
        + HEAD,
        None,
        LEVELS,
    ),
    "rescaled_without_convolutions": (
        13,
        f"""white = Constant <value = float {{255}}> ()
        a = Div (x, white)
        f = Flatten (a)
        y = MatMul (f, w{SIZE * SIZE}x6)""",
        [1, SIZE, SIZE],
        LEVELS | {"channels": "grey"},
    ),
    "pool_larger_than_its_map": (
        9,
        """a = Conv (x, w4x3x3x3)
        c = AveragePool <kernel_shape = [7, 7], pads = [0, 0, 1, 1]> (a)
        f = Flatten (c)
        y = MatMul (f, w4x6)""",
        None,
        {},
    ),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_usual_spelling_imports(name, images, tmp_path):
    opset, nodes, shape, expected = SPELLINGS[name]
    found = check(saved(tmp_path / "m.onnx", opset, nodes, shape), images, tmp_path)
    assert found.simulated < 1e-5
    assert {key: found.steps[key] for key in expected} == expected


@pytest.mark.parametrize("opset", [1, 3, 6])
def test_an_old_opset_means_what_a_new_one_spells_out(opset, images, tmp_path):
    old = """a = Conv (x, w4x3x3x3)
        b = Mul <broadcast = 1, axis = 1> (a, v4)
        c = PRelu (b, w4)
        d = Concat <axis = 1> (c, a)
        e = Pad <pads = [0, 0, 1, 0, 0, 0, 0, 1]> (d)
        f = MaxPool <kernel_shape = [4, 4], strides = [3, 3]> (e)
        y = Gemm <transB = 1, broadcast = 1> (f, w6x32, w6)"""
    new = """a = Conv (x, w4x3x3x3)
        scales = Unsqueeze <axes = [1, 2]> (v4)
        slopes = Unsqueeze <axes = [1, 2]> (w4)
        b = Mul (a, scales)
        c = PRelu (b, slopes)
        d = Concat <axis = 1> (c, a)
        e = Pad <pads = [0, 0, 1, 0, 0, 0, 0, 1]> (d)
        f = MaxPool <kernel_shape = [4, 4], strides = [3, 3]> (e)
        g = Flatten (f)
        y = Gemm <transB = 1> (g, w6x32, w6)"""
    if opset == 1:
        old = old.replace("pads", "paddings").replace("Concat <axis = 1>", "Concat")
    reference = saved(tmp_path / "new.onnx", 9, new)
    check(saved(tmp_path / "old.onnx", opset, old), images, tmp_path, reference=reference)


def test_a_file_that_takes_bytes_gets_them(images, tmp_path):
    nodes = "a = Cast <to = 1> (x)\n b = Transpose <perm = [0, 3, 1, 2]> (a)\n"
    nodes += "c = Conv (b, w4x3x3x3)\n" + HEAD
    path = saved(tmp_path / "m.onnx", 13, nodes, [SIZE, SIZE, 3], onnx.TensorProto.UINT8)
    assert check(path, images, tmp_path).simulated == 0
    recipe = write_recipe(tmp_path / "r.yaml", onnx_recipe(path, images, SIZE, data={"mean": 0.5}))
    assert "takes uint8 pixels as they are. Remove data.mean" in refusal(recipe, "--dry-run")


def test_a_normalization_within_the_file_is_neither_trained_nor_lost(images, tmp_path):
    recipe = onnx_recipe(EXPORTED / "keras_colour.onnx", images, [20, 28])
    recipe["phases"] = [{"kind": "float", "steps": 2, "lr": 0.01, "optimizer": "adam"}]
    first = train(tmp_path / "first", recipe).output / "float.safetensors"
    assert all(tensor.shape != (3, 1, 1, 1) for tensor in read_tensors(first).values())
    # Its own file is enough to go on from.
    recipe |= {"model": {"weights": first}, "phases": [{"kind": "ptq"}]}
    log = train(tmp_path / "second", recipe).output / "float.safetensors"
    assert log.read_bytes().count(b"input_shifts") == 1


def test_an_input_of_four_channels_is_refused_by_its_shape(images, tmp_path):
    path = saved(tmp_path / "m.onnx", 13, "c = Conv (x, w4x4x1x1)\n" + HEAD, [4, SIZE, SIZE])
    recipe = write_recipe(tmp_path / "r.yaml", onnx_recipe(path, images, SIZE))
    assert "of shape [?, 4, 8, 8]" in refusal(recipe, "--dry-run")


def test_local_response_normalization_imports(images, tmp_path):
    nodes = "a = Conv (x, w4x3x3x3)\n c = LRN <size = 3, alpha = 0.7, beta = 0.6, bias = 2.0> (a)\n"
    found = check(saved(tmp_path / "m.onnx", 9, nodes + HEAD), images, tmp_path)
    assert found.simulated < 0.02


class ResponseNorm(torch.autograd.Function):
    """PyTorch would export its own as a dozen nodes."""

    @staticmethod
    def forward(_, x):
        return x.clone()

    @staticmethod
    def symbolic(graph, x):
        return graph.op("LRN", x, size_i=5, alpha_f=0.7, beta_f=0.6, bias_f=2.0)


class ExportedAsLrn(nn.LocalResponseNorm):
    def forward(self, x):
        return ResponseNorm.apply(x) if torch.jit.is_tracing() else super().forward(x)


def test_local_response_normalization_has_pytorchs_gradients(images, tmp_path):
    torch.manual_seed(0)
    norms = [ExportedAsLrn(5, 0.7, 0.6, 2.0) for _ in range(3)]
    checked = Checked(around(*norms, nn.Identity()), images)
    checked.compare_float_gradients(tmp_path)
    checked.compare_quantized_gradients(tmp_path)
