"""Inputs on http://, https:// and s3://, all from a server on this machine."""

import json
import os
import re
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from command_support import BINARY

ROWS = 60_000


class Files(BaseHTTPRequestHandler):
    """Serves a folder by range, and lists it as S3 would."""

    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in (
            {"Content_Length": len(body), "Last_Modified": "Sat, 01 Feb 2020 12:00:00 GMT"} | headers
        ).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command == "GET":
            self.server.sent += len(body)
            self.wfile.write(body)

    def listing(self, bucket, prefix):
        entries = sorted((bucket / prefix).iterdir()) if (bucket / prefix).is_dir() else []
        file = "<Contents><Key>{}</Key><Size>1</Size><LastModified>2020-02-01T12:00:00Z</LastModified></Contents>"
        folder = "<CommonPrefixes><Prefix>{}/</Prefix></CommonPrefixes>"
        items = "".join((file if entry.is_file() else folder).format(entry.relative_to(bucket)) for entry in entries)
        self.answer(200, f"<ListBucketResult>{items}</ListBucketResult>".encode())

    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        server.requests.append((self.command, url, self.headers))
        path = server.root / unquote(url.path).strip("/")
        if server.flaky and len(server.requests) % 2:
            return self.answer(503)
        if "list-type" in url.query:
            return self.listing(path, parse_qs(url.query).get("prefix", [""])[0])
        if not path.is_file():
            return self.answer(404)
        body, tag = path.read_bytes(), f'"{path.stat().st_mtime_ns}"'
        if not (server.ranges and (asked := re.match(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")))):
            return self.answer(200, body, ETag=tag)
        first, last = int(asked[1]), min(int(asked[2]), len(body) - 1)
        self.answer(206, body[first : last + 1], ETag=tag, Content_Range=f"bytes {first}-{last}/{len(body)}")

    do_HEAD = do_GET


@pytest.fixture
def server(tmp_path):
    draw = np.random.default_rng(0)
    (tmp_path / "bucket/deep/er").mkdir(parents=True)
    stamps = pa.FixedSizeBinaryArray.from_buffers(pa.binary(200), ROWS, [None, pa.py_buffer(draw.bytes(200 * ROWS))])
    table = pa.table(
        {"id": np.arange(ROWS) // 6000, "mjd": draw.random(ROWS), "stamp": stamps, "mag": draw.random(ROWS)}
    )
    pq.write_table(table, tmp_path / "bucket/deep/a.parquet", row_group_size=ROWS // 3)
    (tmp_path / "bucket/deep/er/b c.csv").write_text("id,mjd,mag\n99,1,17\n99,2,18\n")
    with ThreadingHTTPServer(("127.0.0.1", 0), Files) as server:
        server.root, server.requests, server.sent, server.flaky, server.ranges = tmp_path, [], 0, False, True
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def run(server, *arguments, status=0, **settings):
    """The endpoint is always this server, and nothing of the caller's cloud settings gets through."""
    ours = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    ours |= {"AWS_ENDPOINT_URL": server.url, "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
    result = subprocess.run([BINARY, *arguments], env=ours | settings, capture_output=True, text=True, timeout=120)
    assert result.returncode == status, result.stderr
    return result


def inspect(server, name, **settings):
    return json.loads(run(server, "inspect", "--json", name, **settings).stdout)


def test_parquet_is_read_by_range_and_only_where_needed(server):
    path = server.root / "bucket/deep/a.parquet"
    assert inspect(server, f"{server.url}/bucket/deep/a.parquet?token=1") == inspect(server, path)
    assert server.sent < path.stat().st_size / 5 and len(server.requests) < 40
    assert {url.query for _, url, _ in server.requests} == {"token=1"}


@pytest.mark.parametrize("quirk", [{"flaky": True}, {"ranges": False}])
def test_failures_are_retried_and_ranges_are_optional(server, quirk):
    vars(server).update(quirk)
    assert inspect(server, f"{server.url}/bucket/deep/a.parquet")["kept"] == ROWS
    assert inspect(server, f"{server.url}/bucket/deep/er/b%20c.csv")["kept_value_sum"] == 35


def test_a_missing_file_is_named_without_its_secrets(server):
    said = run(server, "inspect", f"{server.url}/bucket/absent.parquet?token=secret", status=1).stderr
    assert "absent.parquet" in said and "no such file" in said and "secret" not in said
    assert "cannot be listed" in run(server, "inspect", f"{server.url}/bucket/", status=1).stderr


def test_https_checks_the_certificate(server, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    extensions = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=critical,CA:FALSE"]
    request = [
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-subj",
        "/CN=test",
        "-keyout",
        key,
        "-out",
        certificate,
    ]
    subprocess.run(["openssl", *request, *extensions], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    url = f"https://127.0.0.1:{server.server_port}/bucket/deep/a.parquet"
    assert "certificate" in run(server, "inspect", url, status=1).stderr
    assert inspect(server, url, SSL_CERT_FILE=str(certificate))["kept"] == ROWS


def test_s3_is_anonymous_unless_keys_are_given(server):
    assert inspect(server, "s3://bucket/deep") == inspect(server, server.root / "bucket/deep")
    assert not any("Authorization" in headers for *_, headers in server.requests)
    server.requests.clear()
    assert (
        inspect(server, "s3://bucket/", AWS_ACCESS_KEY_ID="example", AWS_SECRET_ACCESS_KEY="example")["objects"] == 11
    )
    assert all("Credential=example/" in headers["Authorization"] for *_, headers in server.requests)


def test_a_job_on_s3_resumes_and_sees_a_change(server):
    job = ["embed", "s3://bucket/deep/", "-o", server.root / "out"]
    assert "2 parts (0 already" in run(server, *job).stderr
    assert "0 parts (2 already" in run(server, *job).stderr
    (server.root / "bucket/deep/er/b c.csv").write_text("id,mjd,mag\n99,1,17\n99,2,19\n")
    assert "has changed" in run(server, *job, status=1).stderr


@pytest.mark.parametrize("scheme", ["http", "s3"])
def test_a_hats_catalogue_needs_no_listing(server, scheme):
    root = server.root / "bucket/sky"
    (root / "dataset/Norder=5/Dir=10000").mkdir(parents=True)
    (server.root / "bucket/deep/a.parquet").rename(root / "dataset/Norder=5/Dir=10000/Npix=12000.parquet")
    (root / "hats.properties").write_text("dataproduct_type=object\n")
    (root / "partition_info.csv").write_text("Norder,Npix\n5,12000\n")
    assert inspect(server, f"{server.url}/bucket/sky" if scheme == "http" else "s3://bucket/sky")["kept"] == ROWS
    assert not any("list-type" in url.query for _, url, _ in server.requests)
