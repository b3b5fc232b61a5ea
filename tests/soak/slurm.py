"""Trains under a real Slurm, with two nodes on the loopback address.

    sudo .env/peers/bin/python tests/soak/slurm.py

It needs root, and Debian's slurmctld, slurmd, slurm-client and munge. It starts its own daemons,
with their own configuration, and ends them. The nodes' names are not those of hosts.
"""

import contextlib
import os
import pty
import re
import secrets
import shlex
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "peers"))

from jobs import command, free_port, until
from outcomes import brief, differences, four_phases, progress_of
from support import REPOSITORY, TIMEOUT_S, write_image_folders

# Slurm looks at time limits twice a minute, so the job must last longer than that.
LONG_RUN_S = 50


def configuration(folder):
    node = "NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=2 State=UNKNOWN"
    return f"""
        ClusterName=test
        SlurmctldHost={socket.gethostname().partition(".")[0]}(127.0.0.1)
        SlurmctldPort={free_port()}
        SlurmUser=root
        AuthInfo=socket={folder}/munge.socket,cred_expire=10
        CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
        StateSaveLocation={folder}/state
        SlurmdSpoolDir={folder}/spool-%n
        SlurmctldPidFile={folder}/slurmctld.pid
        SlurmdPidFile={folder}/slurmd-%n.pid
        SlurmdParameters=config_overrides
        SchedulerParameters=sched_interval=2
        LaunchParameters=use_interactive_step
        ProctrackType=proctrack/linuxproc
        TaskPlugin=task/none
        SelectType=select/cons_tres
        SelectTypeParameters=CR_CPU
        MpiDefault=none
        MailProg=/bin/true
        NodeName=n1 Port={free_port()} {node}
        NodeName=n2 Port={free_port()} {node}
        PartitionName=all Nodes=n[1-2] Default=YES State=UP
    """


def output_of(*arguments):
    words = [str(argument) for argument in arguments]
    result = subprocess.run(
        words,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=TIMEOUT_S,
        check=False,
    )
    assert result.returncode == 0, f"{shlex.join(words)}\n{result.stdout}{result.stderr}"
    return result.stdout + result.stderr


@contextlib.contextmanager
def cluster(folder):
    (folder / "slurm.conf").write_text(re.sub(r"\n +", "\n", configuration(folder)))
    (folder / "munge.key").write_bytes(secrets.token_bytes(128))
    (folder / "munge.key").chmod(0o600)
    # The tasks find their secret in a shared home folder, as on a cluster.
    os.environ |= {"SLURM_CONF": str(folder / "slurm.conf"), "HOME": str(folder), "TERM": "dumb"}
    os.environ |= {"SHELL": "/bin/bash", "OMP_WAIT_POLICY": "passive"}
    with contextlib.ExitStack() as cleanup:

        def start(name, *arguments):
            log = cleanup.enter_context((folder / f"{name}.log").open("a"))
            daemon = subprocess.Popen([name, *arguments], stdout=log, stderr=log, cwd=folder)
            cleanup.enter_context(daemon)
            cleanup.callback(daemon.terminate)

        files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        start("munged", "-Ff", *(f"--{k}={folder}/munge.{v}" for k, v in files.items()))
        until((folder / "munge.socket").exists, "munged")
        start("slurmctld", "-D")
        for node in ("n1", "n2"):
            start("slurmd", "-D", "-N", node)
        until(lambda: output_of("sinfo", "-ho", "%t %D").strip() == "idle 2", "the nodes")
        cleanup.callback(output_of, "scancel", "--partition=all")
        yield


def typed_into(shell, line):
    """What a terminal shows when `line` is typed into the shell that `shell` starts."""
    child, screen = pty.fork()
    if child == 0:
        os.execvp(shell[0], shell)
    shown = b""
    # Linux reports the end of a terminal's output as an error.
    with contextlib.suppress(OSError):
        while not shown.endswith(b"# "):
            shown += os.read(screen, 4096)
        os.write(screen, f'{line}; echo "exit code $?"; exit\n'.encode())
        while chunk := os.read(screen, 4096):
            shown += chunk
    os.close(screen)
    os.waitpid(child, 0)
    assert b"exit code 0" in shown, shown.decode()
    return shown.decode()


def manuals_script(training, **options):
    """With our command, and on two tasks without GPUs."""
    manual = (REPOSITORY / "docs/distributed.md").read_text()
    script = re.search(r"```sh\n(#!/bin/bash\n#SBATCH.*?)```", manual, re.DOTALL)[1]
    script = re.sub(r"#SBATCH --gpus.*\n", "", script)
    for name, value in ({"ntasks-per-node": 1, "cpus-per-task": 1} | options).items():
        script, count = re.subn(rf"(#SBATCH --{name}=).*", rf"\g<1>{value}", script)
        assert count == 1, name
    return re.sub(r"build-cuda/qat-train .*", training, script)


def submit(folder, script):
    (folder / "job.sh").write_text(script)
    log = folder / "job.log"
    job = output_of("sbatch", "--parsable", f"--output={log}", folder / "job.sh").strip()
    while output_of("squeue", "--noheader", "--jobs", job):
        time.sleep(1)
    record = output_of("scontrol", "show", "job", job)
    assert "JobState=COMPLETED" in record, record + log.read_text()
    return log.read_text()


def line_for(folder, recipe):
    return shlex.join(map(str, command(folder, recipe)))


def check_ways_to_start(folder, images):
    four = ["--nodes=2", "--ntasks=4"]
    shell = ["srun", *four, "--pty", "bash"]

    def run(*launcher):
        return lambda line: output_of(*launcher, *shlex.split(line))

    def typed(shell, form="{}"):
        return lambda line: typed_into(shell, form.format(line))

    def batch_from_shell(line):
        own = f"sbatch -N1 -n1 --wait -o {folder}/batch.log --wrap {shlex.quote(line)}"
        typed_into(["srun", "--pty", "bash"], own)
        return (folder / "batch.log").read_text()

    ways = {
        "srun": (4, run("srun", *four)),
        "srun of a wrapper": (4, run("srun", *four, "sh", "-c", '"$@"; exit', "sh")),
        "salloc with srun": (4, run("salloc", *four, "srun")),
        "salloc's shell": (1, typed(["salloc", *four])),
        "salloc's shell, with --nproc": (2, typed(["salloc", *four], "{} --nproc 2")),
        "salloc's shell, with srun": (4, typed(["salloc", *four], "srun {}")),
        "srun --pty bash, of one task": (1, typed(["srun", "--pty", "bash"])),
        "srun --pty bash, of four": (1, typed(shell)),
        "srun --pty bash, with --nproc": (2, typed(shell, "{} --nproc 2")),
        "srun --pty bash, with srun": (4, typed(shell, "srun --overlap {}")),
        "srun --pty of the program": (4, typed(["bash"], f"srun {shlex.join(four)} --pty {{}}")),
        "sbatch from the shell of a step": (1, batch_from_shell),
    }
    for index, (name, (ranks, start)) in enumerate(ways.items()):
        own = folder / f"way-{index}"
        printed = start(line_for(own, brief(images, runtime={"timeout_s": 60})))
        assert f"ranks: {ranks}," in printed, printed
        assert progress_of(own / "run")["steps"] == 2
        print(f"{name}: trained on {ranks}", flush=True)


def check_requeue(folder, images):
    def job(name, epochs, **options):
        start = time.monotonic()
        recipe = four_phases(images, epochs)
        log = submit(folder / name, manuals_script(line_for(folder / name, recipe), **options))
        return log, time.monotonic() - start

    epochs = 3
    while (seconds := job(f"alone-{epochs}", epochs)[1]) < LONG_RUN_S:
        epochs = int(epochs * 1.3 * LONG_RUN_S / seconds) + 1
    print(f"the manual's script: trained for {seconds:.0f} s", flush=True)
    log, _ = job("warned", epochs, time="3:00", signal="USR1@180")
    stops = re.findall(r"stopped by SIGUSR1 after step (\d+)", log)
    assert stops, log
    assert re.findall(r"resuming after step (\d+)", log) == stops
    differing = differences(folder / "warned/run", folder / f"alone-{epochs}/run")
    assert not differing, differing
    print(f"requeued after steps {', '.join(stops)}: the same bits")


def main():
    print(output_of("slurmd", "-V"), end="")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        images = write_image_folders(folder / "images")
        with cluster(folder):
            check_ways_to_start(folder, images)
            check_requeue(folder, images)


if __name__ == "__main__":
    main()
