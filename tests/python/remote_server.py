"""A folder served on the loopback address: as a web server by RFC 9110, and as S3's GetObject and ListObjectsV2.

S3 requests are path-style. A signature is checked by AWS Signature Version 4 against `SECRET`.
"""

import hashlib
import hmac
import re
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, unquote, urlsplit
from xml.sax.saxutils import escape

SECRET = "example"


class Server(ThreadingHTTPServer):
    request_queue_size = 64
    # The quirks.
    flaky, ranges, tags, chunked, head_status = False, True, True, False, None
    region, page_keys, delay, piece_pause = "us-east-1", 1000, 0.0, 0.0

    def __init__(self, root):
        super().__init__(("127.0.0.1", 0), Handler)
        self.root, self.url = root, f"http://127.0.0.1:{self.server_port}"
        self.requests, self.sent, self.active, self.most_active, self.lock = [], 0, 0, 0, threading.Lock()

    def before(self, handler):
        """A test's own step before each answer. A status that it returns is the answer."""

    def handle_error(self, *_):
        """A client may hang up on a body that it does not need."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", **headers):
        chunked = self.server.chunked and status == 200
        self.send_response(status)
        for name, value in ({"Transfer_Encoding": "chunked"} if chunked else {"Content_Length": len(body)}).items():
            self.send_header(name.replace("_", "-"), str(value))
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command == "HEAD":
            return
        self.server.sent += len(body)
        for start in range(0, len(body), 1 << 16):
            piece = body[start : start + (1 << 16)]
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece) if chunked else piece)
            time.sleep(self.server.piece_pause)
        self.wfile.write(b"0\r\n\r\n" * chunked)

    def s3_error(self, status, code):
        self.answer(status, f"<Error><Code>{code}</Code></Error>".encode(), x_amz_bucket_region=self.server.region)

    def signed_region(self, url):
        """The region in a request's signature, or None if the signature is wrong."""
        scope, names, signature = re.fullmatch(
            r"AWS4-HMAC-SHA256 Credential=[^/]+/(\S+), ?SignedHeaders=(\S+), ?Signature=(\w+)",
            self.headers["Authorization"],
        ).groups()
        pairs = sorted((quote(k, safe=""), quote(v, safe="")) for k, v in parse_qsl(url.query, keep_blank_values=True))
        canonical = [
            self.command,
            quote(unquote(url.path)),
            "&".join(map("=".join, pairs)),
            "".join(f"{name}:{self.headers[name].strip()}\n" for name in names.split(";")),
            names,
            self.headers["x-amz-content-sha256"],
        ]
        digest = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
        key = f"AWS4{SECRET}".encode()
        for text in [*scope.split("/"), "\n".join(["AWS4-HMAC-SHA256", self.headers["x-amz-date"], scope, digest])]:
            key = hmac.digest(key, text.encode(), "sha256")
        return scope.split("/")[1] if key.hex() == signature else None

    def listing(self, bucket, query):
        prefix, entries = query.get("prefix", ""), set()
        for key in (str(path.relative_to(bucket)) for path in bucket.rglob("*") if path.is_file()):
            if key.startswith(prefix):
                name, delimiter, _ = key.removeprefix(prefix).partition(query.get("delimiter", "\0"))
                entries.add(prefix + name + delimiter)
        rest = sorted(key for key in entries if key > bytes.fromhex(query.get("continuation-token", "")).decode())
        page, is_truncated = rest[: self.server.page_keys], len(rest) > self.server.page_keys
        text = f"<Name>{bucket.name}</Name><Prefix>{escape(prefix)}</Prefix><KeyCount>{len(page)}</KeyCount>"
        text += f"<IsTruncated>{str(is_truncated).lower()}</IsTruncated>"
        if is_truncated:
            text += f"<NextContinuationToken>{page[-1].encode().hex()}</NextContinuationToken>"
        for key in (key for key in page if not key.endswith("/")):
            text += f"<Contents><Key>{escape(key)}</Key><LastModified>2020-02-01T12:00:00.000Z</LastModified>"
            text += f"<ETag>&quot;1&quot;</ETag><Size>{(bucket / key).stat().st_size}</Size></Contents>"
        for key in (key for key in page if key.endswith("/")):
            text += f"<CommonPrefixes><Prefix>{escape(key)}</Prefix></CommonPrefixes>"
        text = f'<ListBucketResult xmlns="http://s3.amazonaws.com/doc/2006-03-01/">{text}</ListBucketResult>'
        self.answer(200, f'<?xml version="1.0" encoding="UTF-8"?>\n{text}'.encode())

    def file(self, path):
        body, headers = path.read_bytes(), {"Last_Modified": formatdate(path.stat().st_mtime, usegmt=True)}
        if self.server.tags:
            headers["ETag"] = f'"{path.stat().st_mtime_ns}"'
        if not (self.server.ranges and (asked := re.match(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")))):
            return self.answer(200, body, **headers)
        first, last = int(asked[1]), min(int(asked[2]), len(body) - 1)
        if first > last:
            return self.answer(416, Content_Range=f"bytes */{len(body)}")
        self.answer(206, body[first : last + 1], Content_Range=f"bytes {first}-{last}/{len(body)}", **headers)

    def respond(self, url, number):
        server, query = self.server, dict(parse_qsl(url.query))
        # A service that picks the file by its query.
        path = server.root / (unquote(url.path).strip("/") + query.get("id", ""))
        if status := server.before(self) or (server.head_status if self.command == "HEAD" else None):
            return self.answer(status)
        if server.flaky and number % 2:
            return self.answer(503)
        if "Authorization" in self.headers:
            if (region := self.signed_region(url)) is None:
                return self.s3_error(403, "SignatureDoesNotMatch")
            if region != server.region:
                return self.s3_error(301, "PermanentRedirect")
        if "list-type" in query:
            return self.listing(path, query)
        return self.file(path) if path.is_file() else self.answer(404)

    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        with server.lock:
            server.requests.append((self.command, url, self.headers))
            number, server.active = len(server.requests), server.active + 1
            server.most_active = max(server.most_active, server.active)
        time.sleep(server.delay)
        with server.lock:
            server.active -= 1
        self.respond(url, number)

    do_HEAD = do_GET
