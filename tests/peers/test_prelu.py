"""PReLU, from an ONNX file to an exported one."""

import pytest
import torch
from learned_operators import EXPORTS, Checked, around
from torch import nn


def prelu(slopes):
    layer = nn.PReLU(slopes)
    with torch.no_grad():
        layer.weight.uniform_(-0.5, 1.5)
    return layer


@pytest.fixture(scope="module")
def checked(images):
    torch.manual_seed(0)
    return Checked(around(prelu(3), prelu(8), prelu(1), prelu(10)), images)


@pytest.mark.parametrize("how", EXPORTS, ids=str)
def test_it_imports_and_its_export_is_its_simulation(how, checked, tmp_path):
    assert checked.export_distance(how, tmp_path) == 0


def test_its_gradients_are_pytorchs(checked, tmp_path):
    checked.compare_float_gradients(tmp_path)


def test_its_gradients_in_qat_are_by_real_values(checked, tmp_path):
    checked.compare_quantized_gradients(tmp_path)


def test_two_ranks_that_accumulate_get_the_gradients_of_one(checked, tmp_path):
    checked.compare_ranks(tmp_path)
