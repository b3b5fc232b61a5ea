"""The ONNX files that onnx_fuzzer.cpp starts from."""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from onnx import external_data_helper, helper, numpy_helper

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "peers"))

from onnx_samples import ATTENTION, SAMPLES, model_of

# Folding that only the importer has to get through, so the values need not make sense.
CONSTANTS = """
    sizes = Constant <value_ints = [6, 1, 1, 1]> ()
    a = ConstantOfShape <value = float[1] {2}> (sizes)
    b = Less (a, w3x1x1)
    c = Where (b, a, w6x3x1x1)
    d = Transpose <perm = [1, 0, 2, 3]> (c)
    e = ReduceMean <axes = [0]> (d)
    f = BatchNormalization <training_mode = 1> (e, v6, w6, w6, v6)
    g = Mod (sizes, sizes)
    h = Cast <to = 7> (g)
    pads = Concat <axis = 0> (h, h)
    i = Pad (x, pads)
    j = Conv (i, c)
    k = Mul (j, f)
    l = GlobalAveragePool (k)
    y = Softmax (l)"""


def onnx_files() -> Iterator[bytes]:
    for opset, nodes in (*SAMPLES.values(), ATTENTION, (17, CONSTANTS)):
        model = model_of(opset, nodes)
        yield model.SerializeToString()
        # Short files, in which most edits hit the graph. The harness provides the data.
        for tensor in model.graph.initializer:
            external_data_helper.set_external_data(tensor, "data", 8, len(tensor.raw_data))
            tensor.ClearField("raw_data")
        yield model.SerializeToString()
    model = model_of(*SAMPLES["old_attributes"])
    for tensor, kind in zip(model.graph.initializer, "efdefd", strict=False):
        values = numpy_helper.to_array(tensor).astype(kind)
        code = helper.np_dtype_to_tensor_dtype(np.dtype(kind))
        tensor.CopyFrom(helper.make_tensor(tensor.name, code, values.shape, values))
    yield model.SerializeToString()
