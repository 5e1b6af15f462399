"""Downloads and the cache, against a hub that the tests serve on the loopback address."""

import hashlib
import signal
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from command_support import BINARY

CONTENTS = bytes(range(256)) * 4096
CHECKSUM = hashlib.sha256(CONTENTS).hexdigest()
COMMIT = "c" * 40
BOLT_CHECKSUM = "75068728d376d2bec670379eeef4bfb4d24c0cfe24d957451f8d19b447030a32"


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_HEAD(self):
        self.server.paths.append(self.path)
        self.send_response(200 if "/resolve/main/" in self.path else 404)
        self.send_header("ETag", f'"{self.server.stated}"')
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("Content-Length", str(len(CONTENTS)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.server.downloads += 1
        fault = self.server.faults.pop(0) if self.server.faults else None
        self.wfile.write({None: CONTENTS, "zeroed": bytes(65536) + CONTENTS[65536:]}.get(fault, CONTENTS[:5000]))
        if fault == "stall":
            self.server.stalled.set()
            self.server.closing.wait(30)


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.paths, self.faults, self.downloads, self.stated = [], [], 0, CHECKSUM
        self.stalled, self.closing = threading.Event(), threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


@pytest.fixture
def hub():
    with Hub() as server:
        yield server


@pytest.fixture
def start(hub, tmp_path):
    def start(*arguments, **settings):
        environment = {"HOME": tmp_path / "home", "HF_ENDPOINT": hub.url, "HF_HUB_CACHE": tmp_path / "cache"} | settings
        environment = {name: str(value) for name, value in environment.items() if value is not None}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([BINARY, *arguments], env=environment, text=True, **pipes)

    return start


@pytest.fixture
def fetch(start):
    def fetch(model="astromer1", *, succeeds=True, **settings):
        process = start("fetch", model, **settings)
        out, errors = process.communicate(timeout=60)
        assert process.returncode == (0 if succeeds else 1), errors
        return Path(out.strip()) if succeeds else errors

    return fetch


def files(folder):
    return {path: path.lstat().st_mtime_ns for path in folder.rglob("*") if not path.is_dir()}


def test_a_download_enters_the_standard_layout(fetch, tmp_path):
    from huggingface_hub import scan_cache_dir, try_to_load_from_cache

    path = fetch()
    assert path.read_bytes() == CONTENTS and path.resolve().name == CHECKSUM
    assert try_to_load_from_cache("light-curve/astromer1", "astromer1.onnx", tmp_path / "cache") == str(path)
    assert scan_cache_dir(tmp_path / "cache").warnings == []


@pytest.mark.parametrize("home, folder", [("hf", "hf/hub"), (None, "home/.cache/huggingface/hub")])
def test_the_cache_follows_hf_home(fetch, tmp_path, home, folder):
    assert fetch(HF_HUB_CACHE=None, HF_HOME=home and tmp_path / home).is_relative_to(tmp_path / folder)


def test_a_filled_cache_needs_no_network_and_is_not_written(fetch, hub, tmp_path):
    path, before, requests = fetch(), files(tmp_path), len(hub.paths)
    assert fetch() == fetch(HF_HUB_OFFLINE="1") == path
    assert (files(tmp_path), len(hub.paths)) == (before, requests)


def test_offline_with_an_empty_cache_says_how_to_fetch(fetch, hub, tmp_path):
    message = fetch("chronos-bolt-tiny", succeeds=False, HF_HUB_OFFLINE="true")
    for words in ("amazon/chronos-bolt-tiny/model.safetensors", str(tmp_path / "cache"), "lcembed fetch"):
        assert words in message
    assert hub.paths == []


@pytest.mark.parametrize("fault", ["truncated", "zeroed"])
def test_a_bad_download_is_tried_once_more(fetch, hub, fault):
    hub.faults = [fault]
    assert fetch().read_bytes() == CONTENTS and hub.downloads == 2


@pytest.mark.parametrize("fault, words", [("truncated", "cannot download"), ("zeroed", f"instead of {CHECKSUM}")])
def test_a_download_that_stays_bad_never_enters_the_cache(fetch, hub, tmp_path, fault, words):
    hub.faults = [fault] * 5
    message = fetch(succeeds=False)
    assert words in message and "astromer1.onnx" in message
    assert hub.downloads == 2 and files(tmp_path) == {}


def test_the_manifests_checksum_outranks_the_hubs(fetch, hub, tmp_path):
    assert f"{CHECKSUM} instead of {BOLT_CHECKSUM}" in fetch("chronos-bolt-tiny", succeeds=False)
    assert any("/resolve/a0e552de" in path for path in hub.paths) and files(tmp_path) == {}


def test_a_file_with_no_checksum_at_all_is_refused(fetch, hub):
    hub.stated = "d" * 40
    assert "no SHA-256" in fetch(succeeds=False)


def test_a_damaged_cache_is_repaired_or_reported(fetch):
    path = fetch()
    path.write_bytes(CONTENTS[:-1])
    assert f"instead of {CHECKSUM}" in fetch(succeeds=False, HF_HUB_OFFLINE="1")
    assert fetch().read_bytes() == CONTENTS


def test_many_jobs_share_a_cache_and_ignore_its_locks(start, tmp_path):
    import fcntl

    lock = tmp_path / f"cache/.locks/models--light-curve--astromer1/{CHECKSUM}.lock"
    lock.parent.mkdir(parents=True)
    with lock.open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        results = [job.communicate(timeout=60) for job in [start("fetch", "astromer1") for _ in range(6)]]
    assert all(Path(out.strip()).read_bytes() == CONTENTS for out, _ in results)
    assert sorted(path.name for path in files(tmp_path) if path != lock) == sorted([CHECKSUM, "astromer1.onnx", "main"])


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_download_leaves_nothing(start, fetch, hub, tmp_path, stop):
    hub.faults = ["stall"]
    job = start("fetch", "astromer1")
    assert hub.stalled.wait(30)
    job.send_signal(stop)
    job.communicate(timeout=10)
    assert job.returncode != 0 and files(tmp_path) == {}
    assert fetch().read_bytes() == CONTENTS


def test_a_silent_server_is_given_up(fetch, hub):
    hub.faults = ["stall", "stall"]
    assert "no answer for 1 s" in fetch(succeeds=False, HF_HUB_DOWNLOAD_TIMEOUT="1")


def test_an_unwritable_cache_is_named(fetch, tmp_path):
    (tmp_path / "file").touch()
    message = fetch(succeeds=False, HF_HUB_CACHE=tmp_path / "file/cache")
    assert "file/cache" in message and "HF_HUB_CACHE" in message


def test_a_proxy_is_used(fetch, hub):
    with Hub() as proxy:
        assert fetch(HTTP_PROXY=proxy.url).read_bytes() == CONTENTS
    assert hub.paths == [] and proxy.paths[0].startswith(hub.url)


def test_a_private_authority_is_trusted_only_when_the_system_does(fetch, tmp_path):
    def certificate(name, *options):
        key, file = tmp_path / f"{name}.key", tmp_path / f"{name}.pem"
        command = [
            "openssl",
            "req",
            "-x509",
            "-newkey",
            "ec",
            "-pkeyopt",
            "ec_paramgen_curve:P-256",
            "-nodes",
            "-days",
            "1",
        ]
        subprocess.run([*command, "-subj", f"/CN={name}", "-keyout", key, "-out", file, *options], check=True)
        return file, key

    authority, authority_key = certificate("authority")
    extensions = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*certificate("hub", "-CA", authority, "-CAkey", authority_key, *extensions))
    hub = Hub()
    hub.socket = context.wrap_socket(hub.socket, server_side=True)
    with hub:
        endpoint = hub.url.replace("http", "https")
        assert "certificate" in fetch(succeeds=False, HF_ENDPOINT=endpoint)
        assert fetch(HF_ENDPOINT=endpoint, SSL_CERT_FILE=authority).read_bytes() == CONTENTS


@pytest.mark.parametrize("model, words", [("astromer1-ztf", "GPL-3.0"), ("atcat", "military")])
def test_a_restrictive_licence_is_shown_on_every_fetch(start, model, words):
    for _ in range(2):
        assert words in start("fetch", model).communicate(timeout=60)[1]


def test_models_lists_inputs_size_licence_and_paper(start):
    lines = start("models").communicate(timeout=60)[0].splitlines()
    rows = {line.split()[0]: line for line in lines[1:] if line}
    assert all(words in rows["chronos-bolt-tiny"] for words in ("mag or flux", "14 MB", "Apache-2.0", "2403.07815"))
    assert all(words in rows["atcat"] for words in ("time, flux, error, band", "no military use"))
