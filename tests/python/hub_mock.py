"""huggingface.co on the loopback address, as its documentation and huggingface_hub's source describe it.

The hub answers for a large file with a 302 to a storage host, and only that answer has the commit, the checksum and the
size. The storage wants a signed address and no token, has an ETag that is no SHA-256, and serves ranges. test_hub.py
runs huggingface_hub against all of this, so that the mock answers to a real client.
"""

import hashlib
import re
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

CUT_AFTER = 5000
RESOLVE = re.compile(r"/(?P<repository>[^/]+/[^/]+)/resolve/(?P<revision>[^/]+)/(?P<file>.+)")


def sha256(contents):
    return hashlib.sha256(contents).hexdigest()


def xet_hash(contents):
    return hashlib.blake2s(contents).hexdigest()


@dataclass
class Request:
    method: str
    path: str
    headers: dict
    time: float


@dataclass
class Repository:
    # The files of each commit, by name.
    commits: dict = field(default_factory=dict)
    main: str = ""
    token: str | None = None
    moved_to: str | None = None


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def do_GET(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.requests.append(Request(self.command, self.path, headers, time.monotonic()))
        # A proxy is sent the whole address.
        self.server.answer(self, urlsplit(self.path))

    do_HEAD = do_GET

    def start(self, status, headers, length):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": length}).items():
            self.send_header(name, str(value))
        self.end_headers()

    def reply(self, status, headers, body=b""):
        self.start(status, headers, len(body))
        if self.command == "GET":
            self.wfile.write(body)

    def refuse(self, status, message, code=None, **headers):
        headers |= {"X-Error-Message": message} | ({"X-Error-Code": code} if code else {})
        self.reply(status, headers, message.encode())


class Server(ThreadingHTTPServer):
    """Each download takes one of `faults`: "cut", "stall", "zeroed", "empty", or a status."""

    daemon_threads = True

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.requests, self.faults, self.serves_ranges = [], [], True
        self.stalled, self.closing = threading.Event(), threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Clients hang up on purpose here."""

    @property
    def downloads(self):
        return [request for request in self.requests if request.method == "GET"]

    def send_file(self, handler, contents, headers):
        fault = self.faults.pop(0) if self.faults and handler.command == "GET" else None
        if isinstance(fault, int):
            return handler.reply(fault, {})
        if fault == "zeroed":
            contents = bytes(65536) + contents[65536:]
        status, start = 200, 0
        if self.serves_ranges:
            headers = headers | {"Accept-Ranges": "bytes"}
            if asked := re.fullmatch(r"bytes=(\d+)-", handler.headers.get("Range", "")):
                status, start = 206, int(asked[1])
                if start >= len(contents):
                    return handler.reply(416, {"Content-Range": f"bytes */{len(contents)}"})
                headers["Content-Range"] = f"bytes {start}-{len(contents) - 1}/{len(contents)}"
        body = contents[start:]
        if fault in (None, "zeroed"):
            return handler.reply(status, headers, body)
        handler.start(status, headers, len(body))
        handler.wfile.write(body[: CUT_AFTER if fault != "empty" else 0])
        handler.close_connection = True
        if fault == "stall":
            self.stalled.set()
            self.closing.wait(60)


class Storage(Server):
    """The other host. With `signatures_expire`, a signature serves for one request."""

    def __init__(self, tls=None):
        super().__init__(tls)
        self.signed, self.signatures_expire = {}, False

    def sign(self, contents):
        signature = f"secret{len(self.requests)}x{len(self.signed)}"
        self.signed[signature] = contents
        return f"{self.url}/xet-bridge-us/{xet_hash(contents)}?X-Amz-Signature={signature}"

    def answer(self, handler, address):
        signature = parse_qs(address.query).get("X-Amz-Signature", [""])[0]
        if "Authorization" in handler.headers:
            return handler.reply(400, {}, b"Only one auth mechanism allowed")
        if signature not in self.signed:
            return handler.reply(403, {}, b"Request has expired")
        contents = self.signed.pop(signature) if self.signatures_expire else self.signed[signature]
        self.send_file(handler, contents, {"ETag": f'"{xet_hash(contents)}"'})


class Hub(Server):
    """Without a `storage` it is a mirror, which answers 200 at once."""

    def __init__(self, storage=None, tls=None):
        super().__init__(tls)
        self.storage, self.repositories = storage, {}
        # The headers of each 429 to come.
        self.limits = []
        self.stated = None

    def publish(self, repository, file, contents, commit="c" * 40, is_main=True):
        repository = self.repositories.setdefault(repository, Repository())
        repository.commits.setdefault(commit, {}).update({file: contents} if file else {})
        if is_main:
            repository.main = commit
        return repository

    def answer(self, handler, address):
        if self.limits:
            return handler.refuse(429, "We had to rate limit you.", **self.limits.pop(0))
        asked = RESOLVE.fullmatch(address.path)
        repository = self.repositories.get(asked["repository"]) if asked else None
        token = handler.headers.get("Authorization", "").removeprefix("Bearer ")
        # A private repository and one that does not exist look alike.
        if repository is None or repository.token not in (None, token):
            return handler.refuse(401, "Invalid username or password.")
        if repository.moved_to:
            location = address.path.replace(asked["repository"], repository.moved_to)
            return handler.reply(307, {"Location": location}, b"Temporary Redirect")
        commit = repository.main if asked["revision"] == "main" else asked["revision"]
        if commit not in repository.commits:
            return handler.refuse(404, f"Invalid rev id: {commit}", "RevisionNotFound")
        contents = repository.commits[commit].get(asked["file"])
        if contents is None:
            return handler.refuse(404, "Entry not found", "EntryNotFound", **{"X-Repo-Commit": commit})

        etag = f'"{self.stated or sha256(contents)}"'
        if self.storage is None:
            return self.send_file(handler, contents, {"X-Repo-Commit": commit, "ETag": etag})
        headers = {
            "Location": self.storage.sign(contents),
            "X-Repo-Commit": commit,
            "X-Linked-Etag": etag,
            "X-Linked-Size": len(contents),
            "X-Xet-Hash": xet_hash(contents),
            "Accept-Ranges": "bytes",
            "RateLimit": '"resolvers";r=2999;t=120',
        }
        handler.reply(302, headers, b"Found. Redirecting to " + headers["Location"].encode())
