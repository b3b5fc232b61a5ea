"""The same executable under the real mpirun and torchrun, and under Slurm's variables."""

import os
import signal
import sys
from pathlib import Path

import pytest
from jobs import WITH_HANG_UPS, Job, at_step, command, free_port, listening_endpoints
from outcomes import brief, differences, endless, four_phases, progress_of, unbroken
from support import REPOSITORY, train

OPEN_MPI = [
    os.environ.get("QAT_MPIRUN", REPOSITORY / ".env/cpu/bin/mpirun"),
    "--allow-run-as-root",
    "--oversubscribe",
]
MPICH = [os.environ.get("QAT_MPICH_MPIRUN", REPOSITORY / ".env/mpich/bin/mpirun")]
TORCHRUN = [Path(sys.executable).with_name("torchrun"), "--no-python", "--master-addr=127.0.0.1"]
RANK_VARIABLES = {"open_mpi": "OMPI_COMM_WORLD_RANK", "mpich": "PMI_RANK", "torchrun": "RANK"}


def two_ranks(launcher):
    return {
        "supervisor": [],
        "open_mpi": [*OPEN_MPI, "--bind-to", "none", "-n", 2],
        "mpich": [*MPICH, "-n", 2],
        "torchrun": [*TORCHRUN, f"--master-port={free_port()}", "--nproc-per-node=2"],
    }[launcher]


def slurm_task(rank, nodes):
    """What srun sets for a step of two tasks. The job's id decides the port."""
    return {
        "SLURM_JOB_ID": str(os.getpid()),
        "SLURM_STEP_ID": str(nodes),
        "SLURM_STEP_NODELIST": "localhost" if nodes == 1 else "127.0.0.[1-2]",
        "SLURM_STEP_NUM_TASKS": "2",
        "SLURM_STEP_TASKS_PER_NODE": "2" if nodes == 1 else "1(x2)",
        "SLURM_PROCID": str(rank),
        "SLURM_NODEID": str(rank if nodes == 2 else 0),
        "SLURM_LOCALID": str(rank if nodes == 1 else 0),
        "SLURM_CPUS_PER_TASK": "1",
    }


@pytest.mark.parametrize("launcher", RANK_VARIABLES)
def test_a_launcher_gives_the_same_bits_as_nproc(launcher, images, tmp_path, tmp_path_factory):
    with Job([*two_ranks(launcher), *command(tmp_path, four_phases(images))]) as job:
        assert job.finish().count("ranks: 2,") == 1
    assert differences(tmp_path / "run", unbroken(tmp_path_factory, images, 2)) == []


@pytest.mark.parametrize(
    ("launcher", "number"),
    [
        ("open_mpi", signal.SIGUSR1),
        ("mpich", signal.SIGUSR1),
        ("torchrun", signal.SIGTERM),
        ("torchrun", signal.SIGHUP),
    ],
)
def test_a_signal_to_the_launcher_saves(launcher, number, images, tmp_path):
    with Job([*WITH_HANG_UPS, *two_ranks(launcher), *command(tmp_path, endless(images))]) as job:
        job.wait_for(at_step(1))
        job.process.send_signal(number)
        printed = job.finish(None)
    assert job.process.returncode != 0
    assert (
        f"stopped by {number.name} after step {progress_of(tmp_path / 'run')['steps']};" in printed
    )


@pytest.mark.parametrize("launcher", RANK_VARIABLES)
def test_ranks_listen_on_loopback_only_and_end_together(launcher, images, tmp_path):
    with Job([*two_ranks(launcher), *command(tmp_path, endless(images))]) as job:
        job.wait_for(at_step(1))
        ranks = [job.rank(rank, RANK_VARIABLES[launcher]) for rank in (0, 1)]
        # MPICH's mpirun listens everywhere, and leaks that socket to whatever it starts.
        own = listening_endpoints(ranks) - listening_endpoints([job.process.pid])
        assert {address.is_loopback for address, _ in own} == {True}
        os.kill(ranks[1], signal.SIGKILL)
        job.finish(None)
    assert job.process.returncode != 0


def test_nproc_listens_on_loopback_only(images, tmp_path):
    with Job(command(tmp_path, endless(images), "--nproc", 2)) as job:
        job.wait_for(at_step(1))
        endpoints = listening_endpoints(job.processes())
    assert {address.is_loopback for address, _ in endpoints} == {True}


def test_nproc_under_a_launcher_is_refused(images, tmp_path):
    with Job([*two_ranks("mpich"), *command(tmp_path, brief(images), "--nproc", 2)]) as job:
        assert "a launcher has already started 2 ranks" in job.finish(2)


@pytest.mark.parametrize(("binding", "warns"), [("hwthread", True), ("none", False)])
def test_a_rank_pinned_to_too_few_cores_warns(binding, warns, images, tmp_path):
    # One rank, so that any host with two cores has one to spare.
    launcher = [*OPEN_MPI, "-n", 1, "--bind-to", binding]
    with Job([*launcher, *command(tmp_path, brief(images))]) as job:
        printed = job.finish()
    assert ("warning: the launcher pinned rank 0 to 1 core" in printed) == warns
    assert ("--bind-to none" in printed) == warns


@pytest.mark.parametrize("nodes", [1, 2])
def test_slurm_tasks_stop_on_a_signal_and_resume(nodes, images, tmp_path, tmp_path_factory):
    arguments = command(tmp_path, four_phases(images))
    with (
        Job(arguments, at_step(9), slurm_task(0, nodes)) as first,
        Job(arguments, env=slurm_task(1, nodes)) as second,
    ):
        first.wait_for(at_step(9))
        for task in (first, second):
            task.process.send_signal(signal.SIGUSR1)
        first.release()
        # With --kill-on-bad-exit, the first task to exit ends the others.
        second.finish(128 + signal.SIGUSR1)
        assert progress_of(tmp_path / "run")["steps"] > 9
        first.finish(128 + signal.SIGUSR1)
    with (
        Job(arguments, env=slurm_task(0, nodes)) as first,
        Job(arguments, env=slurm_task(1, nodes)) as second,
    ):
        assert "ranks: 2," in first.finish()
        second.finish()
    assert differences(tmp_path / "run", unbroken(tmp_path_factory, images, 2)) == []


def test_a_batch_script_without_srun_is_one_process(images, tmp_path, monkeypatch):
    for name, value in {"SLURM_JOB_ID": "7", "SLURM_PROCID": "0", "SLURM_NTASKS": "8"}.items():
        monkeypatch.setenv(name, value)
    assert "ranks: 1," in train(tmp_path, brief(images)).stderr
