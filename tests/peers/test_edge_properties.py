"""Any model that LiteRT, Micro or ExecuTorch takes gives there the logits that we simulate.

QAT_EDGE_SEEDS=FIRST:END draws other models, or more.
"""

import os
import re

import pytest
import torch
from drawn_cases import converted
from edge_runtimes import FILES, operators_of, real_logits, unpacked
from onnx_models import distance

SEEDS = range(*map(int, os.environ.get("QAT_EDGE_SEEDS", "0:400").split(":")))
QUANTIZATIONS = [
    *[{"target": "litert"}, {"target": "litert_micro"}, {"target": "executorch"}] * 2,
    {"target": "litert", "weights": {"per_channel": False}, "activations": {"symmetric": True}},
    {"target": "litert", "activations": {"power_of_two": True}},
    {"target": "litert_micro", "weights": {"bits": 4}},
    {"target": "litert_micro", "activations": {"bits": 16}},
]
LACKS = "transformer's operators|GELU|dilated pool|leaves out such padding|leaky|no such activation"


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return converted(tmp_path_factory.mktemp("edge"), SEEDS, QUANTIZATIONS)


def taken_by(target, cases, exact=True):
    taken = (case for case in cases if case.quantization["target"] == target and not case.refusal)
    return [case for case in taken if case.logits["runs_exactly"] == exact]


@pytest.mark.parametrize("target", FILES)
def test_the_runtime_gives_the_simulated_logits(target, cases):
    taken = taken_by(target, cases)
    assert len(taken) > len(SEEDS) / 12
    wrong = [
        case.folder.name
        for case in taken
        if not torch.equal(real_logits(target, case.folder, case.images), case.logits["simulated"])
        or not torch.equal(case.logits["exported"], case.logits["simulated"])
    ]
    assert wrong == []


@pytest.mark.parametrize("target", FILES)
def test_the_simulation_is_near_the_float_model(target, cases):
    distances = {
        case.folder.name: distance(case.logits["simulated"], case.wanted)
        for case in taken_by(target, cases)
        if case.quantization.get("weights") is None
    }
    assert sorted(distances.values())[len(distances) // 2] < 0.03
    assert {seed: far for seed, far in distances.items() if far > 0.5} == {}


def test_litert_follows_the_simulation_through_float_parts(cases):
    taken = taken_by("litert", cases, exact=False)
    assert taken
    for case in taken:
        assert "LayerNormalization" in {node.op_type for node in case.model.graph.node}
        simulated = case.logits["simulated"]
        noise = max(distance(simulated, case.wanted), 0.01)
        assert distance(case.logits["exported"], simulated) < noise, case.folder.name
        assert distance(real_logits("litert", case.folder, case.images), simulated) < 2 * noise, (
            case.folder.name
        )


def test_refusals_name_what_the_runtime_lacks(cases):
    ours = [case.refusal for case in cases if (case.refusal or "").startswith("layer '")]
    assert ours
    assert [refusal for refusal in ours if not re.search(LACKS, refusal)] == []


def test_the_models_have_every_operator(cases):
    taken = taken_by("litert", cases) + taken_by("litert_micro", cases)
    used = {name for case in taken for name in operators_of(unpacked(case.folder / "int8.tflite"))}
    assert used == {
        *("ADD", "AVERAGE_POOL_2D", "CONCATENATION", "CONV_2D", "DEPTHWISE_CONV_2D", "GATHER"),
        *("GELU", "HARD_SWISH", "LOGISTIC", "MAX_POOL_2D", "MEAN", "MUL", "PAD", "PADV2"),
        *("PRELU", "RESHAPE", "SLICE", "TANH"),
    }
