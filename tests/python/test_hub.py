"""Downloads and the cache, against the hub of hub_mock.py. Where `download` is used, huggingface_hub runs too."""

import os
import pty
import shlex
import shutil
import signal
import ssl
import subprocess
import sys
import termios
from pathlib import Path

import numpy as np
import onnx
import pyarrow.parquet as pq
import pytest
from command_support import BINARY, DATA, run
from hub_mock import CUT_AFTER, Hub, Repository, Storage, sha256, xet_hash

CONTENTS = bytes(range(256)) * 4096
CHECKSUM = sha256(CONTENTS)
COMMIT = "c" * 40
ASTROMER = "light-curve/astromer1", "astromer1.onnx"
BOLT = "amazon/chronos-bolt-tiny", "model.safetensors"
BOLT_CHECKSUM = "75068728d376d2bec670379eeef4bfb4d24c0cfe24d957451f8d19b447030a32"
BOLT_COMMIT = "a0e552de83495b5c28c14c71c374f3e33280b340"
MOMENT = "AutonLab/MOMENT-1-small", "model.safetensors"
MOMENT_COMMIT = "411e288267f82cce86296dbe4d6c8bc533cc162f"
PYTHON_CLIENT = "import sys, huggingface_hub; print(huggingface_hub.hf_hub_download(*sys.argv[1:3]))"


@pytest.fixture
def storage():
    with Storage() as server:
        yield server


@pytest.fixture
def hub(storage):
    with Hub(storage) as server:
        server.publish(*ASTROMER, CONTENTS)
        yield server


@pytest.fixture
def environment(hub, tmp_path):
    def environment(**settings):
        settings = {"HOME": tmp_path / "home", "HF_ENDPOINT": hub.url, "HF_HUB_CACHE": tmp_path / "cache"} | settings
        return {name: str(value) for name, value in settings.items() if value is not None}

    return environment


@pytest.fixture
def start(environment):
    def start(*arguments, program=(BINARY,), stderr=subprocess.PIPE, **settings):
        pipes = {"stdout": subprocess.PIPE, "stderr": stderr}
        return subprocess.Popen([*program, *arguments], env=environment(**settings), text=True, **pipes)

    return start


def finish(process, succeeds):
    out, errors = process.communicate(timeout=120)
    assert process.returncode == (0 if succeeds else 1), errors
    return Path(out.strip()) if succeeds else errors


@pytest.fixture
def fetch(start):
    return lambda model="astromer1", *, succeeds=True, **settings: finish(start("fetch", model, **settings), succeeds)


@pytest.fixture
def said(start):
    """What a successful fetch writes to standard error."""

    def said(model="astromer1", **settings):
        process = start("fetch", model, **settings)
        errors = process.communicate(timeout=120)[1]
        assert process.returncode == 0, errors
        return errors

    return said


@pytest.fixture
def python_fetch(start):
    def python_fetch(*, succeeds=True, **settings):
        # The mock has no Xet server, so the client takes the plain redirect, as lcembed does.
        settings |= {"HF_HUB_DISABLE_XET": 1, "HF_HUB_DISABLE_TELEMETRY": 1}
        return finish(start(*ASTROMER, program=(sys.executable, "-c", PYTHON_CLIENT), **settings), succeeds)

    return python_fetch


@pytest.fixture(params=["fetch", "python_fetch"], ids=["lcembed", "huggingface_hub"])
def download(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def bolt_weights():
    return Path(run("fetch", "chronos-bolt-tiny").stdout.strip()).read_bytes()


def files(folder):
    return {path: path.lstat().st_mtime_ns for path in folder.rglob("*") if not path.is_dir()}


def is_stored_whole(path):
    return path.read_bytes() == CONTENTS and path.resolve().name == CHECKSUM and path.parent.name == COMMIT


# What both clients must make of the hub's answers.


def test_the_redirect_to_storage_is_followed(download, storage):
    assert is_stored_whole(download()) and len(storage.downloads) == 1


def test_a_renamed_repository_is_followed_with_the_token(download, hub):
    hub.publish("light-curve/renamed", ASTROMER[1], CONTENTS).token = "hf_secret"
    hub.repositories[ASTROMER[0]] = Repository(moved_to="light-curve/renamed")
    assert is_stored_whole(download(HF_TOKEN="hf_secret"))


def test_a_mirror_may_answer_at_once(download, hub, storage):
    hub.storage = None
    assert is_stored_whole(download()) and storage.requests == []


@pytest.mark.parametrize("source", ["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH", "HF_HOME"])
def test_the_token_goes_to_the_hub_alone(download, hub, storage, tmp_path, source):
    hub.repositories[ASTROMER[0]].token = "hf_secret"
    (tmp_path / "token").write_text("hf_secret\n")
    value = {"HF_TOKEN_PATH": tmp_path / "token", "HF_HOME": tmp_path}.get(source, "hf_secret")
    assert is_stored_whole(download(**{source: value}))
    assert storage.requests and not any("hf_secret" in str(request) for request in storage.requests)


def test_a_private_repository_is_refused(download, hub):
    hub.repositories[ASTROMER[0]].token = "hf_secret"
    assert "401" in download(succeeds=False)
    assert "401" in download(succeeds=False, HF_TOKEN="hf_secret", HF_HUB_DISABLE_IMPLICIT_TOKEN=1)


def test_a_file_that_main_has_lost_is_not_found(download, hub):
    hub.publish(ASTROMER[0], None, None, commit="d" * 40)
    assert "404" in download(succeeds=False)


@pytest.mark.parametrize("limit", [{"Retry-After": 2}, {"RateLimit": '"resolvers";r=0;t=2'}], ids=str)
def test_a_rate_limit_is_waited_out(download, hub, limit):
    # huggingface_hub asks once more at once, before it starts to wait.
    hub.limits = [limit] * 2
    assert is_stored_whole(download())
    assert hub.requests[2].time - hub.requests[1].time >= 2


def test_a_cut_download_is_completed(download, storage):
    storage.faults = ["cut"]
    assert is_stored_whole(download()) and len(storage.downloads) == 2


def test_each_client_uses_what_the_other_cached(fetch, python_fetch, tmp_path):
    from huggingface_hub import scan_cache_dir

    assert fetch() == python_fetch(HF_HUB_OFFLINE=1)
    assert scan_cache_dir(tmp_path / "cache").warnings == []
    other = tmp_path / "other"
    assert python_fetch(HF_HUB_CACHE=other) == fetch(HF_HUB_CACHE=other, HF_HUB_OFFLINE=1)


# What lcembed promises besides.


def test_the_main_job_runs_from_an_empty_cache(start, hub, bolt_weights, tmp_path):
    hub.publish(*BOLT, bolt_weights)
    finish(start("embed", DATA / "curves/rrlyrae.parquet", "-o", tmp_path / "out.parquet"), succeeds=True)
    assert pq.read_table(tmp_path / "out.parquet")["status"].to_pylist() == ["ok"] * 2415


def test_the_main_job_runs_from_an_empty_cache_and_the_real_hub(tmp_path):
    run("embed", DATA / "curves/rrlyrae.parquet", "-o", tmp_path / "out.parquet", HF_HUB_CACHE=str(tmp_path / "cache"))
    assert pq.read_table(tmp_path / "out.parquet")["status"].to_pylist() == ["ok"] * 2415


@pytest.mark.parametrize("on_main", [None, CONTENTS], ids=["gone", "replaced"])
def test_the_pinned_revision_serves_when_main_has_moved_on(fetch, hub, storage, bolt_weights, tmp_path, on_main):
    hub.publish(*BOLT, bolt_weights, commit=BOLT_COMMIT)
    hub.publish(BOLT[0], on_main and BOLT[1], on_main)
    path = fetch("chronos-bolt-tiny")
    assert (path.parent.name, path.resolve().name, len(storage.downloads)) == (BOLT_COMMIT, BOLT_CHECKSUM, 1)
    assert not list(tmp_path.rglob("refs/main"))


def test_moment_comes_from_its_pinned_revision(fetch, said, hub, tmp_path):
    hub.publish(*MOMENT, CONTENTS[1:])
    for _ in ("downloaded", "cached"):
        assert f"not {MOMENT_COMMIT}" in said("moment1-small", HF_HUB_CACHE=tmp_path / "mirrored")
    hub.publish(*MOMENT, CONTENTS, commit=MOMENT_COMMIT, is_main=False)
    assert "warning" not in said("moment1-small") and fetch("moment1-small").read_bytes() == CONTENTS


@pytest.mark.parametrize("token", [None, "hf_stale"])
def test_a_refusal_names_the_token(fetch, hub, token):
    hub.repositories[ASTROMER[0]].token = "hf_secret"
    message = fetch(succeeds=False, HF_TOKEN=token)
    assert "HF_TOKEN" in message and "hf_stale" not in message and len(hub.requests) == 1


def test_a_mirror_that_redirects_elsewhere_passes_no_token_on(fetch, hub):
    with Hub() as mirror:
        mirror.answer = lambda handler, address: handler.reply(308, {"Location": hub.url + address.path})
        assert is_stored_whole(fetch(HF_ENDPOINT=mirror.url, HF_TOKEN="hf_secret"))
    assert not any("authorization" in request.headers for request in hub.requests)


def test_a_redirect_without_end_is_given_up(fetch, hub):
    hub.repositories[ASTROMER[0]].moved_to = ASTROMER[0]
    assert "redirected more than" in fetch(succeeds=False)


def test_a_wait_is_announced_and_an_endless_one_refused(fetch, said, hub):
    hub.limits = [{"Retry-After": 86400}]
    assert "try again in 86401 s" in fetch(succeeds=False)
    hub.limits = [{"Retry-After": 0}]
    message = said()
    assert all(words in message for words in ("429", "waiting 1 s", "HF_TOKEN"))


@pytest.mark.parametrize("fault", ["cut", "stall"])
def test_a_broken_download_resumes_by_range(fetch, storage, fault):
    storage.faults, storage.signatures_expire = [fault, "cut", 503, "empty"] + ["cut"] * 5, True
    assert is_stored_whole(fetch(HF_HUB_DOWNLOAD_TIMEOUT=2))
    starts = [CUT_AFTER * count for count in (1, 2, 2, 2, 3, 4, 5, 6, 7)]
    assert [request.headers.get("range") for request in storage.downloads] == [None, *map("bytes={}-".format, starts)]


def test_a_server_without_ranges_starts_again(fetch, storage):
    storage.faults, storage.serves_ranges = ["cut", "cut"], False
    assert is_stored_whole(fetch())


def test_a_wrong_download_is_tried_once_more(fetch, storage):
    storage.faults = ["zeroed"]
    assert is_stored_whole(fetch()) and len(storage.downloads) == 2


@pytest.mark.parametrize(
    "fault, words, tries",
    [("empty", "run again later", range(2, 7)), ("zeroed", f"instead of {CHECKSUM}", [2]), (403, "403", [1])],
)
def test_a_download_that_stays_bad_never_enters_the_cache(fetch, storage, tmp_path, fault, words, tries):
    storage.faults = [fault] * 10
    message = fetch(succeeds=False, LCEMBED_NETWORK_PATIENCE=1)
    assert words in message and "astromer1.onnx" in message and "secret" not in message
    assert len(storage.downloads) in tries and files(tmp_path) == {}


def test_a_silent_server_is_given_up(fetch, hub):
    hub.answer = lambda *_: hub.closing.wait(60)
    assert "no answer for 1 s" in fetch(succeeds=False, HF_HUB_DOWNLOAD_TIMEOUT="1")


@pytest.mark.parametrize("flags, is_shown", [((), True), (("--quiet",), False)])
def test_a_terminal_shows_a_progress_bar(start, storage, flags, is_shown):
    storage.faults = ["cut"]
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    process = start("fetch", "astromer1", *flags, stderr=terminal, TERM="xterm")
    os.close(terminal)
    shown = b""
    # Linux ends a terminal's output with an error.
    with pytest.raises(OSError):
        while chunk := os.read(screen, 4096):
            shown += chunk
    os.close(screen)
    assert is_stored_whole(finish(process, succeeds=True)) and (b" of 1.05 MB" in shown) == is_shown


def test_a_log_gets_one_line_and_no_bar(said):
    assert len(said().splitlines()) == 1


@pytest.mark.parametrize(
    "settings, folder",
    [
        ({"HF_HOME": "~/hf"}, "home/hf/hub"),
        ({"HF_HOME": "$HOME/${GROUP}s/$UNSET", "GROUP": "star"}, "home/stars/$UNSET/hub"),
        ({"XDG_CACHE_HOME": "~"}, "home/huggingface/hub"),
        ({}, "home/.cache"),
    ],
    ids=str,
)
def test_the_cache_is_where_python_has_it(fetch, python_fetch, tmp_path, settings, folder):
    path = fetch(HF_HUB_CACHE=None, **settings)
    assert path.is_relative_to(tmp_path / folder)
    assert path == python_fetch(HF_HUB_CACHE=None, HF_HUB_OFFLINE=1, **settings)


def test_a_filled_cache_needs_no_network_and_is_not_written(fetch, hub, tmp_path):
    path, before, requests = fetch(), files(tmp_path), len(hub.requests)
    assert fetch() == fetch(HF_HUB_OFFLINE="1") == path
    assert (files(tmp_path), len(hub.requests)) == (before, requests)


def test_transformers_offline_counts_unless_the_hubs_own_variable_is_set(download, hub):
    download(succeeds=False, TRANSFORMERS_OFFLINE="1")
    assert hub.requests == []
    assert download(TRANSFORMERS_OFFLINE="1", HF_HUB_OFFLINE="0").read_bytes() == CONTENTS


def test_offline_with_an_empty_cache_says_how_to_fetch(fetch, hub, tmp_path):
    message = fetch("chronos-bolt-tiny", succeeds=False, HF_HUB_OFFLINE="true")
    for words in ("amazon/chronos-bolt-tiny/model.safetensors", str(tmp_path / "cache"), "lcembed fetch"):
        assert words in message
    assert hub.requests == []


def test_the_manifests_checksum_outranks_the_hubs(fetch, hub, tmp_path):
    hub.publish(*BOLT, CONTENTS)
    assert f"{CHECKSUM} instead of {BOLT_CHECKSUM}" in fetch("chronos-bolt-tiny", succeeds=False)
    assert any("/resolve/a0e552de" in request.path for request in hub.requests) and files(tmp_path) == {}


def test_a_file_with_no_checksum_at_all_is_refused(fetch, hub):
    hub.stated = "d" * 40
    assert "no SHA-256" in fetch(succeeds=False)


def test_a_damaged_cache_is_repaired_or_reported(fetch):
    path = fetch()
    path.write_bytes(CONTENTS[:-1])
    assert f"instead of {CHECKSUM}" in fetch(succeeds=False, HF_HUB_OFFLINE="1")
    assert fetch().read_bytes() == CONTENTS


def test_a_cache_copied_without_its_links_is_verified_or_said_not_to_be(fetch, said, tmp_path):
    inside, copy = fetch().relative_to(tmp_path / "cache"), tmp_path / "copy"
    shutil.copytree(tmp_path / "cache", copy, symlinks=False)
    assert said(HF_HUB_CACHE=copy, HF_HUB_OFFLINE=1) == ""

    (copy / inside).write_bytes(CONTENTS[::-1])
    assert f"instead of {CHECKSUM}" in fetch(succeeds=False, HF_HUB_CACHE=copy, HF_HUB_OFFLINE=1)
    shutil.rmtree((copy / inside).parents[2] / "blobs")
    assert "cannot be verified" in said(HF_HUB_CACHE=copy, HF_HUB_OFFLINE=1)


def test_external_data_is_read_from_pythons_shared_blobs(tmp_path):
    from huggingface_hub.utils._shared_blobs import publish_blob_to_shared_store

    weights = np.arange(4096, dtype=np.float32)
    value = [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, weights.shape) for name in "xy"]
    add = onnx.helper.make_node("Add", ["x", "w"], ["y"])
    graph = onnx.helper.make_graph([add], "add", value[:1], value[1:], [onnx.numpy_helper.from_array(weights, "w")])
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)])
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location="model.data")

    cache = tmp_path / "cache"
    snapshot = cache / "models--some--model/snapshots" / COMMIT
    for folder in (snapshot, snapshot.parents[1] / "blobs"):
        folder.mkdir(parents=True)
    for name in ("model.onnx", "model.data"):
        contents = (tmp_path / name).read_bytes()
        blob = (tmp_path / name).rename(snapshot.parents[1] / "blobs" / sha256(contents))
        (snapshot / name).symlink_to(Path("../../blobs", blob.name))
        details = {"xet_hash": xet_hash(contents), "cache_dir": cache, "expected_size": len(contents)}
        assert publish_blob_to_shared_store(blob_path=str(blob), **details)
    assert (snapshot / "model.data").resolve().parents[1] == cache / "blobs"

    np.save(tmp_path / "x.npy", np.ones_like(weights))
    run("onnx", "run", snapshot / "model.onnx", "--input", f"x={tmp_path / 'x.npy'}", "-o", tmp_path / "out")
    assert np.array_equal(np.load(tmp_path / "out/y.npy"), weights + 1)

    (tmp_path / "elsewhere").write_bytes(weights.tobytes())
    (snapshot / "model.data").unlink()
    (snapshot / "model.data").symlink_to(tmp_path / "elsewhere")
    assert "outside the model's folder" in run("onnx", "inspect", snapshot / "model.onnx", fails=True).stderr


def test_many_jobs_share_a_cache_and_ignore_its_locks(start, tmp_path):
    import fcntl

    lock = tmp_path / f"cache/.locks/models--light-curve--astromer1/{CHECKSUM}.lock"
    lock.parent.mkdir(parents=True)
    with lock.open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        results = [job.communicate(timeout=60) for job in [start("fetch", "astromer1") for _ in range(6)]]
    assert all(Path(out.strip()).read_bytes() == CONTENTS for out, _ in results)
    assert sorted(path.name for path in files(tmp_path) if path != lock) == sorted([CHECKSUM, "astromer1.onnx", "main"])


@pytest.mark.parametrize("error, succeeds", [("EOPNOTSUPP", True), ("ENOTTY", True), ("ENOSPC", False)])
def test_a_share_that_cannot_sync_is_no_failure_but_a_full_one_is(start, tmp_path, error, succeeds):
    strace = shutil.which("strace"), "-f", "-o", tmp_path / "trace", "-e", "trace=fdatasync", "-e"
    finish(start("fetch", "astromer1", program=(*strace, f"inject=fdatasync:error={error}", BINARY)), succeeds)
    assert "INJECTED" in (tmp_path / "trace").read_text()


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_download_leaves_nothing(start, fetch, storage, tmp_path, stop):
    storage.faults = ["stall"]
    job = start("fetch", "astromer1")
    assert storage.stalled.wait(30)
    job.send_signal(stop)
    job.communicate(timeout=10)
    assert job.returncode != 0 and files(tmp_path) == {}
    assert fetch().read_bytes() == CONTENTS


def test_an_unwritable_cache_is_named(fetch, tmp_path):
    (tmp_path / "file").touch()
    message = fetch(succeeds=False, HF_HUB_CACHE=tmp_path / "file/cache")
    assert "file/cache" in message and "HF_HUB_CACHE" in message


def test_a_proxy_is_used(fetch, hub):
    with Hub() as proxy:
        proxy.publish(*ASTROMER, CONTENTS)
        assert fetch(HTTP_PROXY=proxy.url).read_bytes() == CONTENTS
    assert hub.requests == [] and proxy.requests[0].path.startswith(hub.url)


def test_a_private_authority_is_trusted_only_when_the_system_does(fetch, tmp_path):
    def certificate(name, *options):
        key, file = tmp_path / f"{name}.key", tmp_path / f"{name}.pem"
        command = shlex.split("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1")
        subprocess.run([*command, "-subj", f"/CN={name}", "-keyout", key, "-out", file, *options], check=True)
        return file, key

    authority, authority_key = certificate("authority")
    extensions = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*certificate("hub", "-CA", authority, "-CAkey", authority_key, *extensions))
    with Storage(context) as storage, Hub(storage, context) as hub:
        hub.publish(*ASTROMER, CONTENTS)
        assert "certificate" in fetch(succeeds=False, HF_ENDPOINT=hub.url)
        assert fetch(HF_ENDPOINT=hub.url, SSL_CERT_FILE=authority).read_bytes() == CONTENTS


@pytest.mark.parametrize("model, words", [("astromer1-ztf", "GPL-3.0"), ("atcat", "military")])
def test_a_restrictive_licence_is_shown_on_every_fetch(said, hub, model, words):
    hub.publish("light-curve/astromer1-ztfdr20", "astromer1_ztfdr20.onnx", CONTENTS)
    hub.publish("light-curve/atcat", "atcat_f32.onnx", CONTENTS)
    for _ in range(2):
        assert words in said(model)


def test_models_lists_inputs_size_licence_and_paper(start):
    lines = start("models").communicate(timeout=60)[0].splitlines()
    rows = {line.split()[0]: line for line in lines[1:] if line}
    assert all(words in rows["chronos-bolt-tiny"] for words in ("mag or flux", "14 MB", "Apache-2.0", "2403.07815"))
    assert all(words in rows["atcat"] for words in ("time, flux, error, band", "no military use"))
    assert "Chronos and MOMENT ignore times" in lines[-1]
