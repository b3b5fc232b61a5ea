"""Trains on two hosts that are network namespaces, breaks the run in several ways, and resumes it.

    sudo .env/peers/bin/python tests/soak/two_hosts.py [--timeout 10] [--nproc 2]

It needs root and iproute2. The hosts are joined by one veth pair and reach nothing else. Each has
its own images and output folder.
"""

import argparse
import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "peers"))

from jobs import Job, as_host, at_step, command, until
from outcomes import differences, four_phases, progress_of, resumed_step
from support import write_image_folders

# From the block that is reserved for documentation.
ADDRESSES = ("192.0.2.1", "192.0.2.2")
LINK = "qat0"
PORT = 29500
EPOCHS_A_PHASE = 2
# Beyond the time-out: to tell the other ranks, write the log and exit.
GRACE_S = 3

Jobs = list[Job]


def ip(*arguments: str) -> None:
    subprocess.run(["ip", *arguments], check=True)


@contextlib.contextmanager
def two_namespaces() -> Iterator[list[str]]:
    names = [f"qat-{os.getpid()}-{index}" for index in range(2)]
    with contextlib.ExitStack() as cleanup:
        for name in names:
            ip("netns", "add", name)
            cleanup.callback(ip, "netns", "delete", name)
        ip("-n", names[0], "link", "add", LINK, "type", "veth", "peer", LINK, "netns", names[1])
        for name, address in zip(names, ADDRESSES, strict=True):
            ip("-n", name, "address", "add", f"{address}/24", "dev", LINK)
            ip("-n", name, "link", "set", LINK, "up")
            ip("-n", name, "link", "set", "lo", "up")
        yield names


class Cluster:
    def __init__(self, folder: Path, hosts: list[str], nproc: int, timeout_s: float) -> None:
        self.folder, self.hosts, self.nproc, self.timeout_s = folder, hosts, nproc, timeout_s
        self.images = [write_image_folders(folder / host / "images") for host in hosts]

    def output(self, run: str, index: int = 0) -> Path:
        return self.folder / self.hosts[index] / run / "run"

    @contextlib.contextmanager
    def start(self, run: str, hold_at: str | None = None) -> Iterator[Jobs]:
        def on_host(index: int) -> Job:
            runtime = {"timeout_s": self.timeout_s, "checkpoint_every_s": 0}
            recipe = four_phases(self.images[index], EPOCHS_A_PHASE, **runtime)
            flags = ["--nproc", self.nproc, *as_host(index, PORT, ADDRESSES[0])]
            arguments = command(self.output(run, index).parent, recipe, *flags)
            return Job(["ip", "netns", "exec", self.hosts[index], *arguments], hold_at)

        with on_host(0) as first, on_host(1) as second:
            yield [first, second]

    def train_to_the_end(self, run: str) -> str:
        with self.start(run) as jobs:
            printed = jobs[0].finish()
            jobs[1].finish()
        assert f"ranks: {2 * self.nproc}," in printed, printed
        assert not self.output(run, 1).exists(), "host 1 wrote files"
        return printed

    def set_link(self, state: str) -> None:
        ip("-n", self.hosts[1], "link", "set", LINK, state)

    def break_at(
        self, step: int, what: str, fault: Callable[[Jobs], None], blamed: tuple[int, int]
    ) -> None:
        """`blamed` has the rank that each host must name."""
        output = self.output("broken")
        saved = progress_of(output)["steps"] if output.exists() else None
        with self.start("broken", at_step(step)) as jobs:
            jobs[0].wait_for(at_step(step))
            assert saved is None or resumed_step(jobs[0].output) == saved
            fault(jobs)
            began = time.monotonic()
            jobs[0].release()
            until(lambda: all(job.process.poll() is not None for job in jobs), "both hosts to end")
            seconds = time.monotonic() - began
            print(f"{what} at step {step}: both hosts ended after {seconds:.1f} s")
            for index, job in enumerate(jobs):
                message = job.error(1)
                print(f"  host {index}: {message}", flush=True)
                assert message.startswith(f"rank {blamed[index]} ")
        assert seconds < self.timeout_s + GRACE_S
        self.set_link("up")


def exercise(cluster: Cluster) -> None:
    def signal_rank(rank: int, number: int) -> Callable[[Jobs], None]:
        return lambda jobs: os.kill(jobs[rank // cluster.nproc].rank(rank), number)

    cluster.train_to_the_end("unbroken")
    first_remote, last = cluster.nproc, 2 * cluster.nproc - 1
    # One in each phase.
    cluster.break_at(4, "killed the last rank", signal_rank(last, signal.SIGKILL), (last, last))
    cluster.break_at(11, "cut the link", lambda _: cluster.set_link("down"), (first_remote, 0))
    cluster.break_at(19, "killed rank 0", signal_rank(0, signal.SIGKILL), (0, 0))
    cluster.break_at(27, "stopped the last rank", signal_rank(last, signal.SIGSTOP), (last, last))
    step = resumed_step(cluster.train_to_the_end("broken"))
    found = differences(cluster.output("broken"), cluster.output("unbroken"))
    assert not found, f"{len(found)} differences from the unbroken run: {found[:10]}"
    print(f"resumed after step {step}, and ended bit for bit the same as the unbroken run")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--timeout", type=float, default=10, help="runtime.timeout_s")
    parser.add_argument("--nproc", type=int, choices=[1, 2, 3], default=2, help="ranks a host")
    arguments = parser.parse_args()
    if os.geteuid() != 0 or not shutil.which("ip"):
        parser.error("making network namespaces takes root, and the ip command of iproute2")

    # It stays if a check fails.
    folder = Path(tempfile.mkdtemp(prefix="qat-two-hosts-"))
    with two_namespaces() as hosts:
        exercise(Cluster(folder, hosts, arguments.nproc, arguments.timeout))
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
