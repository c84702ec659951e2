"""Reads a stream of each kind, whose sender goes on only once a piece has been answered."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import urllib.request

import aiohttp
import httpx
import requests
import trio

import redrive

URL = os.environ["URL"]
SIZES = json.loads(os.environ["SIZES"])
CHILD = (
    "import json, os\nfor each in json.load(open('pieces.json')): os.read(0, 1); os.write(1, each.encode())"
)
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}


@redrive.tool
def words():
    with open("pieces.json") as file:
        yield from json.load(file)


class Reader:
    def __init__(self, name):
        self.url, self.got = f"{URL}/next/pieces/{name}", []
        self.name = name

    def go(self):
        urllib.request.urlopen(f"{URL}/go/pieces/{self.name}/{len(self.got)}").read()

    def take(self, piece):
        self.got.append(piece if isinstance(piece, str) else bytes(piece).decode())
        if sys.argv[1:] == ["killed", self.name]:
            refund(self.got[0])
        return piece


@redrive.tool
def refund(text):
    os.kill(os.getpid(), signal.SIGKILL)


def over_http(reader, pieces):
    reader.go()
    for piece in pieces:
        reader.take(piece)
        reader.go()


def with_httpx(reader):
    with httpx.stream("GET", reader.url, verify=False) as response:
        over_http(reader, response.iter_bytes())


def with_requests(reader):
    over_http(reader, requests.get(reader.url, stream=True).iter_content(None))


def with_urllib(reader):
    over_http(reader, iter(urllib.request.urlopen(reader.url).read1, b""))


async def with_aiohttp(reader):
    async with aiohttp.ClientSession() as session, session.get(reader.url) as response:
        reader.go()
        async for piece in response.content.iter_any():
            reader.take(piece)
            reader.go()


def with_popen(reader):
    with subprocess.Popen([sys.executable, "-c", CHILD], **PIPES) as child:
        for _ in range(len(SIZES)):
            child.stdin.write(b".")
            child.stdin.flush()
            reader.take(child.stdout.read1())


async def with_asyncio(reader):
    child = await asyncio.create_subprocess_exec(sys.executable, "-c", CHILD, **PIPES)
    for _ in range(len(SIZES) - 1):
        child.stdin.write(b".")
        reader.take(await child.stdout.read(999))
    reader.take((await child.communicate(b"."))[0])


async def with_trio(reader):
    child = await trio.lowlevel.open_process([sys.executable, "-c", CHILD], **PIPES)
    for _ in range(len(SIZES)):
        await child.stdin.send_all(b".")
        reader.take(await child.stdout.receive_some())
    await child.wait()


def with_stdin(reader):
    for size in SIZES:
        reader.take(sys.stdin.read(size))


def with_generator(reader):
    for word in words():
        reader.take(word)


KINDS = {name.removeprefix("with_"): each for name, each in globals().items() if name.startswith("with_")}
for name in sys.argv[2:] or KINDS:
    reader = Reader(name)
    if name == "trio":
        trio.run(with_trio, reader)
    elif coroutine := KINDS[name](reader):
        asyncio.run(coroutine)
    print(name, json.dumps([reader.got[0], len(reader.got), reader.got[-2:], "".join(reader.got)]))
