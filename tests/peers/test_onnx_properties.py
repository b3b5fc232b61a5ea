"""Any model that imports computes what ONNX Runtime does, and exports what it simulates.

QAT_ONNX_SEEDS=FIRST:END draws other models, or more.
"""

import os
import platform
import re
from pathlib import Path

import onnx
import pytest
import torch
from drawn_cases import converted
from onnx_models import distance
from peers import onnx_runtime_logits
from support import (
    run_program,
)

SEEDS = range(*map(int, os.environ.get("QAT_ONNX_SEEDS", "0:600").split(":")))
# Just above float32's rounding. GELU's two forms are 1e-4 apart.
FLOAT_ERROR = 2e-5

EXACT = [
    *[{}] * 10,
    {"weights": {"bits": 4}, "activations": {"bits": 5}},
    {"weights": {"per_channel": False}, "activations": {"symmetric": True}},
    {"weights": {"power_of_two": True}, "activations": {"power_of_two": True}},
]
INEXACT = [
    {"full_range_weights": True},
    {"activations": {"bits": 12}},
    {"weights": {"bits": 32}},
    {"activations": {"bits": 32}},
    {"target": "x86"},
    {"target": "academic"},
]
# These hold what no float model has.
NEVER_IMPORTED = {"Constant.sparse_value", "Constant.value_string", "Constant.value_strings"}
# LRN is never exact, and ImageScaler is no longer in ONNX. test_other_exporters.py has both.
NOT_DRAWN = {"ImageScaler", "LRN", "LRN.alpha", "LRN.beta", "LRN.bias", "LRN.size"}
# test_transformer_import.py has these, which only work out a transformer's constants.
OF_TRANSFORMERS = {"ConcatFromSequence", "GreaterOrEqual", "If", "Loop", "Resize"}
OF_TRANSFORMERS |= {"SequenceEmpty", "SequenceInsert"}

on_avx2 = pytest.mark.skipif(
    platform.machine() != "x86_64" or " avx2" not in Path("/proc/cpuinfo").read_text(),
    reason="ONNX Runtime has other kernels on this CPU",
)


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return converted(tmp_path_factory.mktemp("drawn"), SEEDS, EXACT + INEXACT)


@pytest.fixture(scope="module")
def imported(cases):
    return [case for case in cases if not case.refusal]


def seeds_of(cases):
    return [int(case.folder.name) for case in cases]


def test_every_attribute_of_every_operator_was_imported(imported):
    operators = {*run_program("qat-convert-models").stdout.split(), "Softmax", "LogSoftmax"}
    operators -= OF_TRANSFORMERS
    wanted = operators | {
        f"{op}.{name}"
        for op in operators
        for opset in range(7, 26)
        if onnx.defs.has(op, opset)
        for name in onnx.defs.get_schema(op, opset).attributes
    }
    seen = set()
    for case in imported:
        needed = {case.model.graph.output[0].name}
        for node in reversed(case.model.graph.node):
            if needed.intersection(node.output):
                needed.update(node.input)
                seen |= {node.op_type, *(f"{node.op_type}.{a.name}" for a in node.attribute)}
    assert wanted - seen == NEVER_IMPORTED | NOT_DRAWN


def test_few_are_refused_and_those_by_a_nodes_name(cases, imported):
    assert len(imported) > 0.7 * len(cases)
    for case in cases:
        if case.refusal:
            nodes = {(node.op_type, node.name) for node in case.model.graph.node}
            named = re.findall(r"[.;] (\w+) that [^:;]*: '([^']+)'", case.refusal)
            assert named and nodes.issuperset(named), case.refusal


def test_the_import_gives_onnx_runtimes_logits(imported):
    wrong = (c for c in imported if not distance(c.logits["float"], c.wanted) < FLOAT_ERROR)
    assert seeds_of(wrong) == []


def test_an_export_that_must_be_exact_is_at_any_batch_size(imported):
    def is_exact(case):
        logits = case.logits
        singly = onnx_runtime_logits(case.folder / "int8.onnx", case.pixels, 1)
        return all(torch.equal(ours, logits["simulated"]) for ours in (logits["exported"], singly))

    assert seeds_of(c for c in imported if c.logits["runs_exactly"] and not is_exact(c)) == []


def test_any_export_follows_its_simulation_to_within_the_noise_of_quantization(imported):
    def is_close(case):
        exported, simulated = case.logits["exported"], case.logits["simulated"]
        noise = (simulated - case.wanted).norm() + 1e-5 * simulated.norm()
        return (exported - simulated).norm() <= 2 * noise

    # Where products saturate, anything may come out.
    judged = (case for case in imported if "full_range_weights" not in case.quantization)
    assert seeds_of(case for case in judged if not is_close(case)) == []


def test_every_export_is_standard_onnx(imported):
    for case in imported:
        onnx.checker.check_model(case.folder / "int8.onnx", full_check=True)


@on_avx2
def test_the_default_target_must_be_exact_for_nearly_all(imported):
    def has_float_sums(case):
        return any(node.op_type == "LayerNormalization" for node in case.model.graph.node)

    judged = (case for case in imported if case.quantization in EXACT and not has_float_sums(case))
    claims = [int(case.logits["runs_exactly"]) for case in judged]
    assert sum(claims) > 0.9 * len(claims)


@pytest.mark.parametrize("quantization", INEXACT[1:], ids=str)
def test_what_is_not_said_to_be_exact_does_differ(quantization, imported):
    logits = [case.logits for case in imported if case.quantization == quantization]
    assert not any(one["runs_exactly"] for one in logits)
    assert not all(torch.equal(one["exported"], one["simulated"]) for one in logits)
