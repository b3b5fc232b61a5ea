"""Callers that lack the run's secret, on every port that a run of this test has opened."""

import contextlib
import random
import signal
import socket

from jobs import Job, as_host, at_step, command, free_port, listening_endpoints, until
from outcomes import endless, progress_of
from support import TIMEOUT_S

NOISE = random.Random(0).randbytes(1 << 20)
# As a rank without a proof would claim a place, and end the run.
CLAIMS = [
    b'qat-train/1 0 1 2 "stranger" "127.0.0.1" 0\0qat-train/1 4 1 "the end" 1\0',
    b'qat-train/2 2 1 2 "stranger" "127.0.0.1" 0\0qat-train/2 7 1 "the end" 1\0',
    b'qat-train/2 1 "" ""\0qat-train/2 2 1 2 "stranger" "127.0.0.1" 0\0',
    b'["qat-train/3",2,1,2,"stranger","127.0.0.1",false]\0["qat-train/3",7,1,"the end",true]\0',
    b'["qat-train/3",1,"",""]\0["qat-train/3",2,1,2,"stranger","127.0.0.1",false]\0',
]


def call(port, words):
    caller = socket.create_connection(("127.0.0.1", port), timeout=1)
    with contextlib.suppress(OSError):
        caller.sendall(words)
    return caller


def heard_until_dropped(caller):
    caller.settimeout(TIMEOUT_S)
    heard = b""
    with caller, contextlib.suppress(ConnectionResetError):
        while piece := caller.recv(4096):
            heard += piece
            assert len(heard) < 128, heard
    return heard


def ports_of(job):
    return [port for _, port in listening_endpoints(job.processes())]


def test_strangers_neither_join_nor_end_a_run(images, tmp_path):
    port = free_port()
    hosts = [command(tmp_path, endless(images), *as_host(index, port)) for index in (0, 1)]
    with Job(hosts[0]) as first, contextlib.ExitStack() as open_calls:
        assert until(lambda: ports_of(first), "rank 0's port").count(port)
        for words in [*CLAIMS, NOISE, b"x" * len(NOISE)]:
            assert socket.gethostname().encode() not in heard_until_dropped(call(port, words))
        assert ports_of(first) == [port]
        for words in (b"", b'["qat-train/3",1'):
            open_calls.enter_context(call(port, words))
        with Job(hosts[1]) as second:
            first.wait_for(at_step(1))
            # Gloo's is all that is left: neither the coordinator nor a store listens.
            for job in (first, second):
                (gloo,) = ports_of(job)
                for words in (b"", b"\1", bytes(8), NOISE):
                    open_calls.enter_context(call(gloo, words))
            first.wait_for(at_step(first.output.count("loss") + 3))
            second.process.terminate()
            second.finish(128 + signal.SIGTERM)
            assert "error" not in first.finish(128 + signal.SIGTERM)
    assert progress_of(tmp_path / "run")["steps"] > 3
