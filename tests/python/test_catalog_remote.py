"""Inputs on http://, https:// and s3://, all from a server on this machine."""

import json
import os
import ssl
import subprocess
import sys
import threading
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from command_support import BINARY
from remote_server import SECRET, Server

ROWS = 60_000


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
    with Server(tmp_path) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def environment(server):
    """The endpoint is always this server, and nothing of the caller's cloud settings gets through."""
    ours = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    ours |= {"AWS_ENDPOINT_URL": server.url, "AWS_ACCESS_KEY_ID": "example", "AWS_SECRET_ACCESS_KEY": SECRET}
    return ours | {"AWS_EC2_METADATA_DISABLED": "true", "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}


def run(server, *arguments, status=0, **settings):
    command, settings = [BINARY, *arguments], environment(server) | settings
    result = subprocess.run(command, env=settings, capture_output=True, text=True, timeout=120)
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
    no_keys = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}
    assert inspect(server, "s3://bucket/deep", **no_keys) == inspect(server, server.root / "bucket/deep")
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


def test_the_mock_satisfies_the_aws_sdk(server):
    script = f"""
from pyarrow import fs
s3 = fs.S3FileSystem(access_key="example", secret_key="{SECRET}", region="us-east-1", endpoint_override="{server.url}")
print([entry.path for entry in s3.get_file_info(fs.FileSelector("bucket/deep"))])
print(s3.open_input_file("bucket/deep/er/b c.csv").read_at(3, 3))
"""
    server.page_keys = 1
    said = subprocess.check_output([sys.executable, "-c", script], env=environment(server), text=True)
    assert said.splitlines() == ["['bucket/deep/a.parquet', 'bucket/deep/er']", "b'mjd'"]


def test_s3_listings_are_paged_and_keys_signed_as_they_are_written(server):
    server.page_keys = 1
    (server.root / "bucket/deep/er/x=1&y+é.csv").write_text("id,mjd,mag\n98,1,17\n")
    assert inspect(server, "s3://bucket/deep") == inspect(server, server.root / "bucket/deep")
    said = run(server, "inspect", "s3://bucket/deep/", status=1, AWS_SECRET_ACCESS_KEY="wrong").stderr
    assert "403" in said and "AWS_SECRET_ACCESS_KEY" in said


def test_a_bucket_in_another_region_is_followed(server):
    server.region = "eu-west-2"
    assert inspect(server, "s3://bucket/deep/")["objects"] == 11
    assert "/eu-west-2/s3/" in server.requests[-1][2]["Authorization"]


def test_urls_that_differ_in_their_queries_are_different_inputs(server, tmp_path):
    for number in range(3):
        (server.root / f"lc.csv{number}").write_text(f"mjd,mag\n59000,17\n59001,1{number}\n")
    urls = [f"{server.url}/lc.csv?id={number}&token=secret" for number in [0, 1, 2, 1]]
    report = json.loads(run(server, "inspect", "--json", *urls).stdout)
    assert (report["objects"], report["kept_value_sum"]) == (3, 3 * 17 + 10 + 11 + 12)
    said = run(server, "embed", *urls, "-o", tmp_path / "out", "-v").stderr
    assert "3 parts" in said and "secret" not in said
    assert not any(b"secret" in bytes(path) + path.read_bytes() for path in (tmp_path / "out").iterdir())


@pytest.mark.parametrize("quirk", [{"ranges": False, "chunked": True}, {"head_status": 403}, {"head_status": 405}])
def test_only_get_is_needed(server, quirk):
    vars(server).update(quirk)
    assert inspect(server, f"{server.url}/bucket/deep/a.parquet")["kept"] == ROWS
    (server.root / "bucket/deep/er/b c.csv").rename(server.root / "service")
    assert inspect(server, f"{server.url}/service")["kept_value_sum"] == 35


def test_an_empty_file_is_called_empty(server):
    (server.root / "empty.csv").touch()
    assert "0 bytes" in run(server, "inspect", f"{server.url}/empty.csv", status=1).stderr


def test_a_silent_server_is_given_up(server):
    finished = threading.Event()
    server.before = lambda _: finished.wait() and None
    try:
        said = run(server, "inspect", f"{server.url}/any.csv", status=1, LCEMBED_NETWORK_PATIENCE="1").stderr
    finally:
        finished.set()
    assert "the server is silent" in said and "LCEMBED_NETWORK_PATIENCE" in said


def test_a_slow_download_is_not_given_up(server):
    (server.root / "slow.csv").write_text("mjd,mag\n" + f"59000,17.{'5' * 1000}\n" * 3000)
    # Its 47 pieces take longer than the limit on silence. A busy machine only makes it slower, or adds a retry.
    server.ranges, server.piece_pause = False, 0.05
    assert inspect(server, f"{server.url}/slow.csv", LCEMBED_NETWORK_PATIENCE="4")["kept"] == 3000


def test_an_outage_is_waited_out(server):
    server.before = lambda _: 503 if len(server.requests) <= 3 else None
    assert inspect(server, f"{server.url}/bucket/deep/er/b%20c.csv")["kept"] == 2
    assert len(server.requests) == 4


@pytest.mark.parametrize("tags", [True, False])
def test_a_file_that_changes_on_the_server_is_an_error(server, tags):
    path = server.root / "bucket/deep/a.parquet"
    server.tags, server.before = tags, lambda _: os.utime(path, (0, 10**9 + (len(server.requests) > 1)))
    assert "changed while" in run(server, "inspect", f"{server.url}/bucket/deep/a.parquet", status=1).stderr


@pytest.mark.parametrize("status, advice", [(401, "token"), (403, "token"), (503, "run again later")])
@pytest.mark.parametrize("ending", ["", "/"])
def test_a_refused_catalogue_gives_the_status(server, status, advice, ending):
    server.before = lambda _: status
    said = run(server, "inspect", f"{server.url}/sky{ending}", status=1, LCEMBED_NETWORK_PATIENCE="1").stderr
    assert str(status) in said and advice in said and "cannot be listed" not in said


def hats(server, pixels, suffix):
    root = server.root / "bucket/sky"
    for pixel in range(pixels):
        path = root / f"dataset/Norder=3/Dir=0/Npix={pixel}{'/part0.parquet' if suffix == '/' else suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        columns = {"id": [pixel], "ra": [1.0], "dec": [2.0], "mjd": [[59000.0, 59001.0]], "mag": [[17.0, 18.0]]}
        pq.write_table(pa.table(columns), path)
    properties = f"hats_nrows={pixels}\nhats_npix_suffix={suffix}\nhats_col_ra=ra\nhats_col_dec=dec\n"
    (root / "hats.properties").write_text("dataproduct_type=object\n" + properties)
    (root / "partition_info.csv").write_text("Norder,Npix\n" + "".join(f"3,{pixel}\n" for pixel in range(pixels)))
    return root


def test_pixels_take_few_requests_and_several_at_once(server):
    hats(server, 13, ".parquet")
    server.delay = 0.05
    report = json.loads(run(server, "inspect", "--json", "--threads", "1", f"{server.url}/bucket/sky").stdout)
    assert report["objects"] == 13 and len(server.requests) < 13 + 12 and server.most_active >= 4


@pytest.mark.parametrize("sky_fraction", ["", f"moc_sky_fraction={70 / 768:.5f}\n"])
def test_a_cut_list_of_many_pixels_is_found_on_a_web_server(server, tmp_path, sky_fraction):
    root, url = hats(server, 70, ".parquet"), f"{server.url}/bucket/sky"
    (root / "hats.properties").write_text((root / "hats.properties").read_text() + sky_fraction)
    assert "1 part " in run(server, "embed", url, "-o", tmp_path / "out", "--shard", "7/70").stderr
    # The declared share of the sky spares the count.
    assert len({url.path for _, url, _ in server.requests if "Npix" in url.path}) == (2 if sky_fraction else 70)
    (root / "partition_info.csv").write_text((root / "partition_info.csv").read_text().removesuffix("3,69\n"))
    assert "69 rows, but hats_nrows is 70" in run(server, "inspect", url, status=1).stderr


def test_a_shard_lists_only_its_own_pixels(server, tmp_path):
    root = hats(server, 30, "/")
    assert "1 part " in run(server, "embed", "s3://bucket/sky/", "-o", tmp_path / "out", "--shard", "7/30").stderr
    listed = [url.query for _, url, _ in server.requests if "Npix" in url.query]
    # The first pixel shows every shard the columns.
    assert len(listed) <= 2 and any("Npix%3D7%2F" in query for query in listed)
    (root / "partition_info.csv").write_text("Norder,Npix\n3,0\n")
    assert "hats_nrows is 30" in run(server, "inspect", "s3://bucket/sky/", status=1).stderr


@pytest.mark.parametrize("path", ["/lc/7/", "/lc/BD%2B17%2Fa.csv", "/lc//x.csv", "/lc/a+b;c=d.csv"])
def test_a_web_address_is_sent_as_given(server, path):
    # The mock decodes the path and trims its slashes.
    file = server.root / unquote(path).strip("/")
    file.parent.mkdir(parents=True)
    file.write_text("mjd,mag\n59000,17\n")
    assert inspect(server, server.url + path)["kept"] == 1
    assert {url.path for _, url, _ in server.requests if "properties" not in url.path} == {path}
