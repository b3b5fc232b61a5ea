"""The whole program on one GPU, alone and as two hosts. scripts/gpu-check runs these."""

# ruff: noqa: F811 (the fixtures are imported)

import contextlib
import os
import re
import signal

import pytest
import torch
from conftest import images, uneven  # noqa: F401
from jobs import Job, as_host, at_step, command, free_port
from outcomes import differences, endless, four_phases, progress_of
from support import binary, evaluate, qat_train, read_metrics, train

# Longer than a test waits, so a run that ends has not merely timed out.
NEVER_S = 100_000
W4A4 = {"weights": {"bits": 4}, "activations": {"bits": 4}}


@contextlib.contextmanager
def two_hosts(command_of, hold_at=None):
    """NCCL lets two processes share a GPU if it takes them for two hosts."""
    port = free_port()
    sockets = {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1", "NCCL_MNNVL_ENABLE": "0"}

    def start(host, hold_at):
        arguments = [*command_of(host), *as_host(host, port)]
        return Job(arguments, hold_at, sockets | {"NCCL_HOSTID": f"node{host}"})

    with start(0, hold_at) as first, start(1, None) as second:
        yield first, second


def training_on_two_hosts(folder, recipe, hold_at=None):
    return two_hosts(lambda host: command(folder / str(host), recipe), hold_at)


def train_on_two_hosts(folder, recipe):
    with training_on_two_hosts(folder, recipe) as hosts:
        for host in hosts:
            host.finish()
    return folder / "0" / "run"


def test_doctor_names_the_transport():
    with two_hosts(lambda _: [binary("qat-train"), "doctor"]) as (first, second):
        second.finish()
        report = first.finish()
    assert len(re.findall(r"all-reduce at [\d.]+ GB/s, over NET/Socket$", report, re.M)) == 2


@pytest.mark.parametrize("precision", ["bf16", "fp16", "tf32"])
def test_the_demo_learns_and_is_exact(precision, tmp_path):
    setting = f"runtime.precision={precision}"
    log = qat_train("demo", "--output", tmp_path / "run", "--set", setting).stderr
    assert precision in log
    scores = {row["model"]: row["top1"] for row in read_metrics(tmp_path / "run", event="eval")}
    assert scores["int8"] == scores["simulated"] > 80


@pytest.mark.parametrize("graphs", [False, True])
def test_a_killed_rank_ends_the_other_and_they_resume_to_the_same_bits(graphs, images, tmp_path):
    # Before each save, the ranks check that their states are the same.
    runtime = {"cuda_graph": graphs, "deterministic": True, "checkpoint_every_s": 0}
    recipe = four_phases(images, timeout_s=NEVER_S, **runtime)
    whole = train_on_two_hosts(tmp_path / "whole", recipe)
    with training_on_two_hosts(tmp_path, recipe, hold_at=at_step(10)) as (first, second):
        first.wait_for(at_step(10))
        os.kill(second.rank(1), signal.SIGKILL)
        assert re.match(r"rank 1 .*its process ended without warning", first.error(1))
    assert differences(train_on_two_hosts(tmp_path, recipe), whole) == []


def test_a_stopped_rank_is_named_at_the_time_out(images, tmp_path):
    with training_on_two_hosts(tmp_path, endless(images, timeout_s=20)) as (first, second):
        first.wait_for(at_step(4))
        os.kill(second.rank(1), signal.SIGSTOP)
        assert re.match(r"rank 1 .*no sign of life for 20 s", first.error(1))


def test_the_passes_resume_to_the_same_bits_on_two_ranks(uneven, tmp_path):
    recipe = uneven.recipe(None, reconstruct={"steps": 24}, **W4A4)
    recipe["runtime"]["deterministic"] = True
    whole = train_on_two_hosts(tmp_path / "whole", recipe)
    assert uneven.error(whole) < 0.3
    with training_on_two_hosts(tmp_path, recipe, hold_at="^block 1 of") as hosts:
        hosts[0].wait_for("^block 1 of")
        hosts[0].signal_all(signal.SIGTERM)
        hosts[0].release()
        for host in hosts:
            host.finish(128 + signal.SIGTERM)
    assert not progress_of(tmp_path / "0" / "run")["calibrated"]
    assert differences(train_on_two_hosts(tmp_path, recipe), whole) == []


@pytest.mark.parametrize(
    ("quantization", "most"), [({}, 0.05), (W4A4, 0.15), ({"budget": {"top1_drop": 5}}, 0.05)]
)
def test_the_default_training_is_near_float_and_exact(quantization, most, uneven, tmp_path):
    output = train(tmp_path, uneven.recipe(None, **quantization)).output
    assert uneven.error(output) < most
    files = (output / name for name in ("int8.safetensors", "int8.onnx"))
    assert torch.equal(*(evaluate(file, uneven.root, tmp_path)[1]["logits"] for file in files))
