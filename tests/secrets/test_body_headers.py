"""A body that had a secret must pass the checks that its client makes of its length and checksums."""

import base64
import hashlib
import http.server
import json
import os
import threading
import zlib

import botocore.session
import httpx
import pytest
import requests

import redrive
from redrive.engine.run.divergence import changed_fields
from redrive.engine.secrets import body_headers
from redrive.engine.secrets.scrubber import Secrets
from redrive.store import codec
from support.exports import redrive as command
from support.leaks import leaks

TOKEN, PLAIN = "ghp_" + os.urandom(18).hex(), os.urandom(16).hex()
BODIES = {"/files/known": f"a {TOKEN}\n".encode(), "/files/late": f"a {PLAIN}\n".encode()}
world = {}


def in_base64(digest):
    return base64.b64encode(digest).decode()


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = BODIES.get(self.path) or json.dumps({"Item": {"note": {"S": TOKEN}}}).encode()
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", f'"{hashlib.md5(body).hexdigest()}"')
        self.send_header("Content-Digest", f"sha-256=:{in_base64(hashlib.sha256(body).digest())}:")
        self.send_header("x-amz-checksum-crc32", in_base64(zlib.crc32(body).to_bytes(4)))
        self.send_header("x-amz-crc32", str(zlib.crc32(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        world["url"] = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield
        server.shutdown()


@redrive.tool
def save(**fields):
    pass


def download():
    for path in BODIES:
        for get in (requests.get, httpx.get):
            response = get(world["url"] + path)
            body, headers = response.content, response.headers
            assert len(body) == int(headers["Content-Length"])
            assert in_base64(hashlib.sha256(body).digest()) in headers["Content-Digest"]
            print(len(body), "bytes")
            save(size=len(body), version=headers["ETag"])
    save(api_key=body.split()[1].decode())
    return hashlib.md5(body).hexdigest() in headers["ETag"]


def test_they_fit_though_the_secret_was_recognised_late():
    redrive.record(download, id="new")
    assert leaks(".redrive", TOKEN, PLAIN) == []
    assert redrive.replay("new", agent=download, in_process=True, strict=True).result
    rerun = redrive.rerun("new", agent=download, in_process=True)
    assert (rerun.outcome, rerun.result) == ("ok", False)


def test_they_fit_after_an_export(monkeypatch):
    with monkeypatch.context() as patch:
        for name in ("scrub", "scrub_text"):
            patch.setattr(Secrets, name, lambda self, value: value)
        patch.setattr(Secrets, "safe_length", lambda self, before, piece: len(piece))
        redrive.record(download, id="old")
    command("export", "old", "-o", "a.redrive")
    assert leaks("a.redrive", TOKEN, PLAIN) == []
    redrive.replay("a.redrive", agent=download, in_process=True, strict=True)


def test_botocore_accepts_them():
    keys = {"aws_access_key_id": "a", "aws_secret_access_key": "b", "region_name": "us-east-1"}
    session = botocore.session.Session()
    s3, table = (
        session.create_client(name, endpoint_url=world["url"], **keys) for name in ("s3", "dynamodb")
    )

    def agent():
        item = table.get_item(TableName="notes", Key={"id": {"S": "1"}})["Item"]
        return s3.get_object(Bucket="files", Key="known")["Body"].read().decode(), item["note"]["S"]

    redrive.record(agent, id="new")
    text, note = redrive.replay("new", agent=agent, in_process=True).result
    assert note.startswith("__secret_") and text == f"a {note}\n"


@pytest.mark.parametrize(("name", "check"), [("crc32c", "e3069283"), ("crc64nvme", "ae8b14860a799888")])
def test_the_checksums_that_python_lacks(name, check):
    old = in_base64(bytes(len(check) // 2))
    new = body_headers.fitted(f"x-amz-checksum-{name}", old, b"123456789", lambda old, new: new)
    assert base64.b64decode(new).hex() == check


def test_an_earlier_releases_checksums_count_unless_the_body_had_a_secret():
    def put(body, check, size=9):
        framed = b"%x\r\n%b\r\n0\r\nx-amz-checksum-crc32:%b\r\n\r\n" % (size, body, check.encode())
        headers = {"x-amz-checksum-crc32": check}
        return codec.encode({"method": "PUT", "url": "/", "body": framed, "headers": headers})

    alike, recorded = Secrets().alike, put(b"a __secret_key__", "AAAAAA==")
    assert not changed_fields(recorded, put(b"a __secret_key__", "BBBBBB==", 16), alike)
    assert changed_fields(recorded, put(b"b __secret_key__", "BBBBBB==", 16), alike)
    assert changed_fields(put(b"a", "AAAAAA=="), put(b"a", "BBBBBB=="), alike)
