"""Starts qat-train in the background, steers it, and looks at its processes."""

import contextlib
import errno
import fcntl
import ipaddress
import os
import re
import secrets
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self, TypeVar

from support import DEVICE, TIMEOUT_S, Recipe, binary, write_recipe

T = TypeVar("T")

# The last line before the first step. By then the images are listed and the folder is locked.
STARTED = r"^(weights: |resuming after)"
# Before a command, it undoes a nohup under which the tests may run.
WITH_HANG_UPS = ["env", "--default-signal=HUP"]
# Without it, ranks that no supervisor has all started would make a file in the real home folder.
SECRET = {"QAT_JOB_SECRET": secrets.token_hex()}


def at_step(step: int) -> str:
    """Matches the training row of a step, which is printed before that step is saved."""
    return rf"step {step} +loss"


def until(condition: Callable[[], T | None], what: str) -> T:
    deadline = time.monotonic() + TIMEOUT_S
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.005)
    return result


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def command(folder: Path, recipe: Recipe, *arguments: object) -> list[object]:
    """The command that support.train() runs, with its output in folder/run."""
    path = write_recipe(folder / "given.yaml", recipe)
    return [binary("qat-train"), path, "--device", DEVICE, "--output", folder / "run", *arguments]


def as_host(index: int, port: int, address: str = "127.0.0.1") -> list[object]:
    return ["--nnodes", 2, "--node-rank", index, "--master-addr", address, "--master-port", port]


def living_processes() -> dict[int, tuple[int, int]]:
    """The parent and the session of each process that is no zombie."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            state, parent, _, session = (folder / "stat").read_text().rpartition(")")[2].split()[:4]
            if state != "Z":
                found[int(folder.name)] = (int(parent), int(session))
    return found


def listening_endpoints(
    pids: Sequence[int],
) -> set[tuple[ipaddress.IPv4Address | ipaddress.IPv6Address, int]]:
    files = set()
    for pid in pids:
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                files.add(str(descriptor.readlink()))
    endpoints = set()
    for table in Path("/proc/net").glob("tcp*"):
        for row in map(str.split, table.read_text().splitlines()[1:]):
            if row[3] == "0A" and f"socket:[{row[9]}]" in files:
                address, port = row[1].split(":")
                words = re.findall(".{8}", address)
                packed = b"".join(int(word, 16).to_bytes(4, sys.byteorder) for word in words)
                endpoints.add((ipaddress.ip_address(packed), int(port, 16)))
    return endpoints


class Job:
    """A command in a session of its own. Leaving the `with` block kills what is left of it.

    With `hold_at`, its output is not read beyond the first line that matches until release(). The
    pipe holds one write, so the job prints one more line and then blocks on the next. That pins
    down where it stands, however slow or fast the machine is.
    """

    def __init__(
        self,
        arguments: Sequence[object],
        hold_at: str | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        self.output = ""
        self._released = threading.Event()
        reading, writing = os.pipe2(os.O_DIRECT | os.O_CLOEXEC)
        fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, 1)
        self.process = subprocess.Popen(
            [str(argument) for argument in arguments],
            stdin=subprocess.DEVNULL,
            stdout=writing,
            stderr=writing,
            env={**os.environ, **SECRET, **(env or {})},
            start_new_session=True,
        )
        os.close(writing)
        self._sessions = {self.process.pid}
        self._reader = threading.Thread(target=self._read, args=(reading, hold_at), daemon=True)
        self._reader.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.signal_all(signal.SIGKILL)
        self.release()
        self.process.wait()

    def _read(self, descriptor: int, hold_at: str | None) -> None:
        while packet := os.read(descriptor, 1 << 16):
            self.output += packet.decode(errors="backslashreplace")
            if hold_at and re.search(hold_at, self.output, re.MULTILINE):
                self._released.wait()
        os.close(descriptor)

    def release(self) -> None:
        self._released.set()

    def wait_for(self, pattern: str) -> re.Match[str]:
        def search() -> re.Match[str] | None:
            more_to_come = self._reader.is_alive()
            found = re.search(pattern, self.output, re.MULTILINE)
            assert found or more_to_come, f"it ended without printing {pattern}:\n{self.output}"
            return found

        return until(search, pattern)

    def processes(self) -> list[int]:
        living = living_processes()
        # Some launchers give each rank a new session.
        while joined := {
            session
            for parent, session in living.values()
            if parent in living and living[parent][1] in self._sessions
        }.difference(self._sessions):
            self._sessions |= joined
        return [pid for pid, (_, session) in living.items() if session in self._sessions]

    def rank(self, rank: int, variable: str = "QAT_RANK") -> int:
        """The process to which the launcher gave that rank."""
        entry = f"{variable}={rank}".encode()
        (pid,) = (
            pid
            for pid in self.processes()
            if entry in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")
        )
        return pid

    def signal_all(self, number: int) -> None:
        for pid in self.processes():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    def freeze(self) -> None:
        """Returns once the first process has stopped."""
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def finish(self, code: int | None = 0) -> str:
        """Requires the exit code `code`, unless that is None, and that no process stays behind."""
        self.release()
        actual = self.process.wait(TIMEOUT_S)
        until(lambda: not self.processes(), "its processes to end")
        self._reader.join()
        assert code in (None, actual), f"exit code {actual}\n{self.output}"
        return self.output

    def kill(self) -> None:
        self.signal_all(signal.SIGKILL)
        self.finish(None)

    def error(self, code: int) -> str:
        """Waits for it to fail with `code`, and returns its one error message."""
        output = self.finish(code)
        errors = re.findall(r"^error: (.*)", output, re.MULTILINE)
        assert len(errors) == 1, output
        return errors[0]


@contextlib.contextmanager
def stalled(image: Path) -> Iterator[Callable[[], None]]:
    """Makes reading `image` hang, as on a dead file server, until the block ends.

    It yields a function that waits until some process is stuck there.
    """
    content = image.read_bytes()
    pipe = image.with_name(".pipe")
    os.mkfifo(pipe)
    pipe.replace(image)
    writers = []

    def has_reader() -> bool:
        try:
            writers.append(os.open(image, os.O_WRONLY | os.O_NONBLOCK))
        except OSError as error:
            if error.errno != errno.ENXIO:
                raise
        return bool(writers)

    try:
        yield lambda: until(has_reader, f"a reader of {image}")
    finally:
        image.unlink()
        image.write_bytes(content)
        for writer in writers:
            with contextlib.suppress(BrokenPipeError):
                os.write(writer, content)
            os.close(writer)
