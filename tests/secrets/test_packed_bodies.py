"""Compressed bodies and output, to and from a server of the test's own."""

import bz2
import gzip
import http.server
import io
import random
import threading
import zipfile
import zlib

import brotli
import pytest
import zstandard

import redrive
from support.commands import Project
from support.leaks import leaks
from support.unpacked import unpacked_texts

KEY = "Cn4ry" + "0123456789abcdefXYZ"
ENV = {"SHOP_API_KEY": KEY}
NOISE = "".join(f"{number:07}\n" for number in random.Random(0).sample(range(10**7), 30_000)).encode()
CODINGS = {
    "gzip": gzip.compress,
    "deflate": lambda data: zlib.compress(data, wbits=-15),
    "br": lambda data: brotli.compress(data, quality=1),
    "zstd": zstandard.compress,
    "backwards": lambda data: b"\xff" + data[::-1],
}


def zipped(data):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("text", data)
    return stream.getvalue()


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def do_GET(self):
        _, kind, how = self.path.split("/")
        body = NOISE + (KEY.encode() if kind == "secret" else b"harmless") + b"\n" + NOISE[:800]
        self.send_response(200)
        if how == "b.zip":
            self.send_header("Content-Encoding", "gzip")
            body = gzip.compress(zipped(body))
        elif files := {"a.gz": gzip.compress, "a.zip": zipped, "a.bz2": bz2.compress}.get(how):
            body = files(body)
        else:
            self.send_header("Content-Encoding", how)
            for name in how.split(","):
                body = CODINGS[name](body)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for at in (*range(0, len(body), 9000), len(body)):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(piece := body[at : at + 9000]), piece))

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        while "chunked" in self.headers.get("Transfer-Encoding", ""):
            body += self.rfile.read((size := int(self.rfile.readline(), 16)) + 2)[:size]
            if not size:
                break
        self.server.bodies.append(body)
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_PUT = do_POST

    def log_message(self, *args):
        pass


@pytest.fixture(scope="module")
def server():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.bodies, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


AGENT = r"""
import asyncio, base64, bz2, gzip, hashlib, io, os, subprocess, sys, tarfile, urllib.request, zipfile, zlib
import aiohttp, botocore.httpchecksum, brotli, httpx, redrive, requests, zstandard

url, text = sys.argv[1], f"some words, {os.environ['SHOP_API_KEY']} and more words".encode() * 3

up = f"{url}/up"

def headers(coding, body):
    check = base64.b64encode(hashlib.md5(body).digest()).decode()
    return {"Content-Encoding": coding, "Content-MD5": check, "x-amz-checksum-crc32": str(zlib.crc32(body))}

def halves(body):
    yield from (body[:20], body[20:])

raw, br = zlib.compress(text, wbits=-15), brotli.compress(text)
httpx.post(up, content=halves(raw), headers=headers("deflate", raw))
httpx.post(up, content=(body := gzip.compress(br, mtime=0)), headers=headers("br, gzip", body))
requests.post(up, data=io.BytesIO(br), headers=headers("br", br))
requests.post(up, files={"file": ("a.z", zlib.compress(text))})
body = zstandard.compress(text)
urllib.request.urlopen(urllib.request.Request(up, body, headers("zstd", body))).read()
crc = botocore.httpchecksum.Crc32Checksum
body = botocore.httpchecksum.AwsChunkedWrapper(io.BytesIO(text), crc, "x-amz-checksum-crc32", 20).read()
length = {"X-Amz-Decoded-Content-Length": str(len(text))}
requests.put(up, body, headers={"Content-Encoding": "aws-chunked", **length})

def show(data):
    print(data.count(b"\n"), data[-9:])

async def with_aiohttp():
    async with aiohttp.ClientSession(auto_decompress=False) as session:
        (await session.post(up, data=br, headers=headers("br", br))).release()
        async with session.get(f"{url}/secret/br") as response:
            show(brotli.decompress(await response.read()))

asyncio.run(with_aiohttp())
show(zlib.decompress(urllib.request.urlopen(f"{url}/secret/deflate").read(), -15))
show(brotli.decompress(gzip.decompress(urllib.request.urlopen(f"{url}/secret/br,gzip").read())))
show(httpx.get(f"{url}/secret/gzip,br").content)
show(bz2.decompress(httpx.get(f"{url}/secret/a.bz2").content))
show(zipfile.ZipFile(io.BytesIO(requests.get(f"{url}/secret/a.zip").content)).read("text"))
body = gzip.decompress(urllib.request.urlopen(f"{url}/secret/b.zip").read())
show(zipfile.ZipFile(io.BytesIO(body)).read("text"))
print(hashlib.md5(requests.get(f"{url}/harmless/a.zip").content).hexdigest())
with requests.get(f"{url}/secret/a.gz", stream=True) as response, open("a.gz", "wb") as file:
    file.writelines(response.iter_content(4096))

with subprocess.Popen(["cat", "a.gz"], stdout=subprocess.PIPE) as process:
    first = process.stdout.read(1)
    show(gzip.decompress(first + b"".join(iter(lambda: process.stdout.read(30_000), b""))))

with subprocess.Popen(["wc", "-c"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
    for piece in halves(gzip.compress(b"harmless" * 9, mtime=0)):
        process.stdin.write(piece)
    print(process.communicate()[0])

@redrive.tool(effect="read")
def download():
    with open("a.gz", "rb") as file:
        yield from iter(lambda: file.read(30_000), b"")

show(gzip.decompress(b"".join(download())))
"""


@pytest.fixture(scope="module")
def recorded(tmp_path_factory, server):
    project = Project(tmp_path_factory.mktemp("bodies")).hurried()
    project.write("agent.py", AGENT)
    project.recording = project.redrive("record", "agent.py", server.url, env=ENV)
    return project


def test_no_secret_is_logged(recorded):
    assert "not fully replayable" not in recorded.recording.stderr
    assert leaks(recorded.store, KEY) == []
    texts = unpacked_texts(recorded)
    assert not any(KEY.encode() in text for text in texts)
    calls = redrive.load("last", store=recorded.store).calls()
    bodies = [call.args["body"] for call in calls if call.name in ("POST /up", "PUT /up")]
    for text in (
        zlib.decompress(bodies[0], -15),
        brotli.decompress(gzip.decompress(bodies[1])),
        brotli.decompress(bodies[2]),
        zstandard.decompress(bodies[4]),
        bodies[5],
        brotli.decompress(bodies[6]),
    ):
        assert text == b"some words, __secret_SHOP_API_KEY__ and more words" * 3
    responses = {
        call.name: b"".join(call.chunks[1:]) for call in calls if call.name.startswith("GET /secret")
    }
    for text in (
        brotli.decompress(responses["GET /secret/br"]),
        zlib.decompress(responses["GET /secret/deflate"], -15),
        brotli.decompress(gzip.decompress(responses["GET /secret/br,gzip"])),
    ):
        assert text == NOISE + b"__secret_SHOP_API_KEY__\n" + NOISE[:800]


def test_the_server_and_the_agent_get_the_real_bytes(recorded, server):
    text = f"some words, {KEY} and more words".encode() * 3
    assert server.bodies[0] == zlib.compress(text, wbits=-15) and server.bodies[2] == brotli.compress(text)
    assert KEY.encode() in gzip.decompress((recorded.folder / "a.gz").read_bytes())


def test_the_replay_is_faithful_and_another_body_diverges(recorded):
    replay = recorded.redrive("replay", "last", "--strict")
    assert replay.stdout == recorded.recording.stdout and "faithfully" in replay.stderr
    recorded.edit("agent.py", "some words", "other words")
    assert "POST /up was called with other arguments" in recorded.redrive("replay", "last", expect=1).stderr


def test_a_coding_that_cannot_be_searched_is_left_out(project, server):
    project.write(
        "agent.py",
        """
        import os, sys, urllib.request

        body = b"\\xff" + os.environ["SHOP_API_KEY"].encode()[::-1]
        request = urllib.request.Request(sys.argv[1], body, {"Content-Encoding": "backwards"})
        urllib.request.urlopen(request).read()
        print(len(urllib.request.urlopen(f"{sys.argv[1]}/secret/backwards").read()))
        """,
    )
    recording = project.redrive("record", "agent.py", server.url, env=ENV)
    assert recording.stdout == "240826\n" and "its coding backwards cannot be searched" in recording.stderr
    assert leaks(project.store, KEY[::-1]) == []


@pytest.mark.parametrize("kind", ["harmless", "secret"])
def test_a_download_too_large_to_hold_is_left_out_only_if_it_has_a_secret(project, server, kind):
    project.write(
        "agent.py",
        """
        import sys, urllib.request, zlib
        from redrive.engine.secrets.packed import unpacking as packed

        packed.MOST_HELD = 20_000
        print(zlib.crc32(urllib.request.urlopen(sys.argv[1]).read()))
        """,
    )
    recording = project.redrive("record", "agent.py", f"{server.url}/{kind}/a.gz", env=ENV)
    assert ("is not logged" in recording.stderr) == (kind == "secret")
    assert not any(KEY.encode() in text for text in unpacked_texts(project))
    project.redrive("replay", "last", expect=int(kind == "secret"))
