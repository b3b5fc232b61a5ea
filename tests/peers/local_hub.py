"""A model hub on loopback, which answers as Hugging Face's does and fails on request."""

import collections
import contextlib
import hashlib
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

REPOSITORY = "owner/name"
LARGE_FILE_BYTES = 10_000


@dataclass
class Reply:
    status: int
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""
    sent_bytes: int | None = None  # The connection closes after that many.


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    token: str | None
    start: int


Fault = Callable[[Reply], Reply]


@contextlib.contextmanager
def serving(answer: Callable[[Request], Reply]) -> Iterator[str]:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            start = int(self.headers.get("Range", "0").removeprefix("bytes=").rstrip("-"))
            reply = answer(Request(self.command, self.path, self.headers["Authorization"], start))
            with contextlib.suppress(ConnectionError):
                self.send_response_only(reply.status)
                for name, value in ({"Content-Length": len(reply.body)} | reply.headers).items():
                    self.send_header(name, str(value))
                self.end_headers()
                if self.command == "GET":
                    self.wfile.write(reply.body[: reply.sent_bytes])

        do_HEAD = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def error(status: int, **headers: str) -> Fault:
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return lambda _: Reply(status, named, b"an error page")


class LocalHub:
    """Large files come from a second server. A fault changes one reply of its server."""

    def __init__(self, files: dict[str, bytes]) -> None:
        self.files = files
        self.hub_faults: collections.deque[Fault] = collections.deque()
        self.storage_faults: collections.deque[Fault] = collections.deque()
        self.hub_requests: list[Request] = []
        self.storage_requests: list[Request] = []
        self.url = self.storage_url = ""

    @property
    def commit(self) -> str:
        return hashlib.sha1(b"".join(self.files.values())).hexdigest()

    @contextlib.contextmanager
    def running(self) -> Iterator["LocalHub"]:
        with serving(self.as_hub) as self.url, serving(self.as_storage) as storage_url:
            # huggingface_hub tells the storage from the hub by its name.
            self.storage_url = storage_url.replace("127.0.0.1", "localhost")
            yield self

    def as_hub(self, request: Request) -> Reply:
        self.hub_requests.append(request)
        reply = self.resolve(request)
        return self.hub_faults.popleft()(reply) if self.hub_faults else reply

    def as_storage(self, request: Request) -> Reply:
        self.storage_requests.append(request)
        content = self.files[request.path[1:]]
        reply = Reply(206 if request.start else 200, body=content[request.start :])
        return self.storage_faults.popleft()(reply) if self.storage_faults else reply

    def resolve(self, request: Request) -> Reply:
        if request.path.startswith("/api/"):
            return Reply(404)
        _, owner, name, route, revision, file = request.path.split("/", 5)
        if f"{owner}/{name}" == "owner/renamed":
            return Reply(307, {"Location": f"/{REPOSITORY}/{route}/{revision}/{file}"})
        if f"{owner}/{name}" != REPOSITORY:
            return Reply(401, {"X-Error-Code": "RepoNotFound"})
        if revision not in ("main", "v1", "refs%2Fpr%2F3", "my%2Fbranch", self.commit):
            return Reply(404, {"X-Error-Code": "RevisionNotFound"})
        headers = {"X-Repo-Commit": self.commit}
        if file not in self.files:
            return Reply(404, headers | {"X-Error-Code": "EntryNotFound"})
        content = self.files[file]
        if len(content) >= LARGE_FILE_BYTES:
            headers["X-Linked-Etag"] = f'"{hashlib.sha256(content).hexdigest()}"'
            headers["X-Linked-Size"] = str(len(content))
            return Reply(302, headers | {"Location": f"{self.storage_url}/{file}"})
        if route == "resolve":
            return Reply(307, headers | {"Location": f"/{REPOSITORY}/cached/{self.commit}/{file}"})
        git_hash = hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
        return Reply(200, headers | {"ETag": f'W/"{git_hash}"'}, content)
