"""Small ONNX models, written by hand, with the spellings that PyTorch's exporters seldom use.

They take images of 8 pixels and give 6 logits. The fuzzer starts from them too.
"""

import re

import numpy as np
import onnx
from onnx import numpy_helper

SIZE = 8

# An opset, and the nodes from x to y. A name such as w4x3x1x1 stands for random weights.
SAMPLES = {
    "old_attributes": (
        9,
        """a = Pad <pads = [0, 0, 0, 1, 0, 0, 1, 0]> (x)
        b = Conv <strides = [2, 1], dilations = [1, 2]> (a, w4x3x3x2, w4)
        c = BatchNormalization <epsilon = 0.01> (b, v4, w4, w4, v4)
        d = Clip <min = -0.5, max = 1.5> (c)
        e = Slice <starts = [2], ends = [9], axes = [1]> (d)
        f, g = Split <axis = 1> (d)
        h = Sum (e, f, g)
        i = AveragePool <kernel_shape = [2, 3], pads = [1, 1, 1, 1], strides = [2, 4]> (h)
        j = Flatten (i)
        y = Gemm <alpha = 0.5, beta = 2.0> (j, w12x6, w6)""",
    ),
    "automatic_padding": (
        13,
        """a = Sub (x, w3x1x1)
        b = Conv <auto_pad = "SAME_UPPER", strides = [2, 2]> (a, w4x3x3x3)
        c = HardSigmoid (b)
        d = Conv <auto_pad = "SAME_LOWER", group = 2> (c, w4x2x2x2)
        e = MaxPool <kernel_shape = [2, 2], dilations = [2, 1]> (d)
        f = Transpose <perm = [0, 2, 3, 1]> (e)
        g = MatMul (f, w4x6)
        h = Add (w6, g)
        i = LeakyRelu <alpha = 0.2> (h)
        j = ReduceMax <axes = [1], keepdims = 0> (i)
        y = ReduceMean <axes = [-2], keepdims = 0> (j)""",
    ),
    "computed_shapes": (
        18,
        """a = Conv <pads = [1, 1, 1, 1]> (x, w6x3x3x3, w6)
        zero = Constant <value = int64 {0}> ()
        two = Constant <value = int64 {2}> ()
        ones = Constant <value_ints = [1, 1]> ()
        shape = Shape (a)
        batch = Shape <end = 1> (a)
        sides = Shape <start = -2> (a)
        open = Constant <value_ints = [2, -1]> ()
        grouped = Concat <axis = 0> (batch, open, sides)
        b = Reshape (a, grouped)
        c = Transpose <perm = [0, 2, 1, 3, 4]> (b)
        d = Reshape (c, shape)
        halves = SplitToSequence <axis = 1> (d, two)
        e = SequenceAt (halves, two)
        six = Gather (shape, ones)
        end = Gather (six, zero)
        picks = Range (zero, end, two)
        f = Gather <axis = 1> (d, picks)
        g = Concat <axis = -3> (e, f)
        h = GlobalAveragePool (g)
        i = Sigmoid (h)
        sizes = Shape (g)
        j = Expand (i, sizes)
        k = Mul (j, g)
        half = Constant <value_float = 0.5> ()
        l = Min (half, k)
        m = GlobalMaxPool (l)
        axes = Constant <value_ints = [2, 3]> ()
        n = Squeeze (m, axes)
        o = Dropout (n)
        p = Add (h, m)
        q = Flatten (p)
        r = Sub (q, o)
        y = Gemm <transB = 1> (r, w6x5)""",
    ),
    "overhanging_pools": (
        19,
        """a = Conv <pads = [1, 1, 1, 1]> (x, w4x3x3x3, w4)
        b = AveragePool <kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1> (a)
        c = AveragePool <kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1,
                         pads = [1, 1, 1, 1], count_include_pad = 1> (b)
        d = Flatten (c)
        y = Gemm (d, w36x6, w6)""",
    ),
    "spelt_out_activations": (
        17,
        """a = Conv (x, w4x3x3x3, w4)
        one = Constant <value_float = 1.0> ()
        three = Constant <value_float = 3.0> ()
        six = Add (three, three)
        zero = Sub (one, one)
        b = Add (a, three)
        c = Clip (b, zero, six)
        d = Mul (a, c)
        e = Div (d, six)
        two = Sub (three, one)
        root = Sqrt (two)
        f = Div (e, root)
        g = Erf (f)
        h = Add (one, g)
        i = Mul (h, e)
        j = Div (i, two)
        k = Neg (j)
        l = Tanh (k)
        m = Mul (l, l)
        n = Conv (m, w6x4x1x1)
        o = BatchNormalization (n, v6, w6, w6, v6)
        p = Relu (o)
        q = GlobalAveragePool (p)
        y = Flatten (q)""",
    ),
}

# With what PyTorch's exporters write only for some models, or never. It is not exact in int8.
ATTENTION = (
    19,
    """a = Conv <strides = [2, 2]> (x, w4x3x2x2, w4)
    flat = Constant <value_ints = [0, 4, 16]> ()
    b = Reshape (a, flat)
    c = Transpose <perm = [0, 2, 1]> (b)
    batch = Shape <end = 1> (x)
    none = SequenceEmpty <dtype = 7> ()
    start = SequenceInsert (none, batch)
    turns = Constant <value_int = 2> ()
    lists = Loop (turns, "", start) <body = turn (int64 i, bool go, seq(int64[1]) before)
                                                 => (bool on, seq(int64[1]) after) {
        on = GreaterOrEqual (turns, i)
        extent = If (on) <then_branch = yes () => (int64[1] one) <int64[1] given = {1}> {
                              one = Identity (given) },
                          else_branch = no () => (int64[1] same) { same = Identity (batch) }>
        after = SequenceInsert (before, extent)
    }>
    repeats = ConcatFromSequence <axis = 0> (lists)
    token = Expand (w1x1x4, repeats)
    d = Concat <axis = 1> (token, c)
    factors = Constant <value_floats = [1.0, 1.0, 3.42, 0.8]> ()
    resized = Resize <mode = "cubic", cubic_coeff_a = -0.5> (w1x1x5x5, "", factors)
    rows = Constant <value_ints = [17, 4]> ()
    positions = Reshape (resized, rows)
    e = Add (positions, d)
    f = LayerNormalization (e, v4, w4)
    g = MatMul (f, w4x12)
    keys, values, queries = Split <axis = 2, num_outputs = 3> (g)
    turned = Transpose <perm = [0, 2, 1]> (keys)
    scores = MatMul (queries, turned)
    two = Constant <value_float = 2.0> ()
    scaled = Div (scores, two)
    shares = Softmax <axis = -1> (scaled)
    h = MatMul (shares, values)
    j = Add (e, h)
    picks = Constant <value_ints = [0, 1]> ()
    k = Gather <axis = 1> (j, picks)
    tokens = Constant <value_ints = [1]> ()
    l = ReduceMean <keepdims = 0> (k, tokens)
    y = Gemm (l, w4x6)""",
)


def model_of(opset: int, nodes: str) -> onnx.ModelProto:
    """Weights whose name starts with v are positive."""
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["": {opset}]>'
        f"g (float[N, 3, {SIZE}, {SIZE}] x) => (float[N, 6] y) {{ {nodes} }}"
    )
    random = np.random.default_rng(0)
    for name in sorted(set(re.findall(r"\b[vw]\d[\dx]*", nodes))):
        shape = [int(extent) for extent in name[1:].split("x")]
        values = random.uniform(0.5, 1, shape) if name[0] == "v" else random.normal(0, 0.4, shape)
        model.graph.initializer.append(numpy_helper.from_array(values.astype(np.float32), name))
    return model
