"""Output that cannot be written is a failure, and costs a run none of its work."""

import signal
import subprocess

import pytest
from jobs import Job, at_step, command
from outcomes import differences, four_phases, progress_of, resumed_step, unbroken
from support import TIMEOUT_S, binary, train


def in_shell(arguments, redirection):
    script = f'set -o pipefail; "$@" {redirection}'
    words = ["bash", "-c", script, "-", *map(str, arguments)]
    return subprocess.run(words, capture_output=True, text=True, timeout=TIMEOUT_S, check=False)


@pytest.mark.parametrize(
    "words",
    [
        "--version",
        "--help",
        "--help-recipe",
        "completion",
        "check-data {images} --json",
        "{run}/recipe.yaml --dry-run --device cpu",
        "eval {run}/int8.onnx --data {images} --json --device cpu",
        "eval {run}/int8.onnx --data {images} --json --device cpu --nproc 2",
    ],
)
def test_a_result_that_cannot_be_printed_is_a_failure(words, images, run):
    arguments = [word.format(images=images, run=run.output) for word in words.split()]
    result = in_shell([binary("qat-train"), *arguments], "> /dev/full")
    assert result.returncode == 1
    assert result.stderr.count("error: ") == 1
    assert "standard output: cannot write" in result.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("redirection", "ranks"),
    [("2> /dev/full", 1), ("2>&-", 1), ("2>&1 | true", 1), ("2>&1 | true", 2)],
)
def test_a_run_that_has_lost_its_console_finishes_and_then_fails(
    redirection, ranks, images, tmp_path, tmp_path_factory
):
    result = in_shell(command(tmp_path, four_phases(images), "--nproc", ranks), redirection)
    assert result.returncode == 1
    assert differences(tmp_path / "run", unbroken(tmp_path_factory, images, ranks)) == []
    last_line = (tmp_path / "run" / "train.log").read_text().splitlines()[-1]
    assert "standard error: cannot write" in last_line


@pytest.mark.parametrize(
    ("log", "ranks"),
    [("train.log", 1), ("train.log", 2), ("metrics.jsonl", 1), ("*/events.out.*", 1)],
)
def test_a_log_that_cannot_be_written_ends_the_run_saved(
    log, ranks, images, tmp_path, tmp_path_factory
):
    recipe = four_phases(images)
    arguments = command(tmp_path, recipe, "--nproc", ranks)
    with Job(arguments, hold_at=at_step(5)) as job:
        job.wait_for(at_step(5))
        job.signal_all(signal.SIGTERM)
        job.finish(128 + signal.SIGTERM)
    before = progress_of(tmp_path / "run")["steps"]
    (path,) = (tmp_path / "run").glob(log)
    kept = path.rename(tmp_path / "kept")
    path.symlink_to("/dev/full")
    with Job(arguments) as job:
        assert f"{path}: cannot write: No space left" in job.error(1)
    saved = progress_of(tmp_path / "run")["steps"]
    assert saved >= before
    assert f"after step {saved}; the same command resumes" in job.output

    kept.replace(path)
    run = train(tmp_path, recipe, "--nproc", ranks)
    assert resumed_step(run.stderr) == saved
    found = differences(run.output, unbroken(tmp_path_factory, images, ranks))
    # Only rows that never reached metrics.jsonl are lost.
    assert all(log == "metrics.jsonl" and name.startswith("metrics row") for name in found)
