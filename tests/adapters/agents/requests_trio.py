"""Requests, streams, cancellation and a small pool, on trio."""

import gzip
import importlib
import os
import socket
import sys

import trio

import redrive

httpx = importlib.import_module(sys.argv[1])
URL = os.environ["MOCK_URL"]


@redrive.tool(effect="read")
def closed_port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        return unused.getsockname()[1]


async def failure(request):
    try:
        (await request).raise_for_status()
    except httpx.HTTPError as error:
        print(type(error), type(error.__cause__), error.request.url.path)
        print("~", repr(error))


async def upload():
    for word in (b"up", b"load"):
        await trio.sleep(0.001)
        yield word


async def requests(client):
    reply = await client.post("/echo", json={"a": 1})
    print(reply, reply.json()["body"], "\n~", reply.text, reply.elapsed)
    print((await client.get("/redirect", follow_redirects=True)).history)
    print("~", (await client.post("/echo", files={"file": ("a.txt", b"one")})).text)
    print((await client.put("/echo", content=upload())).json()["body"])
    await failure(client.get(f"http://127.0.0.1:{closed_port()}/nobody"))
    await failure(client.get("/slow?seconds=60", timeout=0.05))
    await failure(client.get("/missing"))
    await failure(client.get("/stream?chunks=5&cut=2&gzip=1"))
    await client.post("/oauth/token")
    print(list(client.cookies))


async def streams(client):
    for packed in (0, 1):
        # The server sends a line only once the agent has seen the one before.
        async with client.stream("GET", f"/stream?chunks=3&gzip={packed}&gate={packed}") as reply:
            async for line in reply.aiter_lines():
                print("a line\n~", line, await client.get(f"/open?gate={packed}"))
    async with client.stream("GET", "/stream?chunks=4&gzip=1") as reply:
        print(gzip.decompress(b"".join([raw async for raw in reply.aiter_raw()])).count(b"\n"))
    async with client.stream("GET", "/stream?chunks=4&gate=closed") as reply:
        async for line in reply.aiter_lines():
            print("~", line)
            break
    reply = await client.send(client.build_request("GET", "/stream?chunks=4&gate=left"), stream=True)
    print("~", await anext(reply.aiter_lines()))
    print(await client.get("/echo"))


async def cancellations(client):
    """The pool has one connection, so each must give it back."""
    with trio.move_on_after(0.05) as scope:
        await client.post("/slow?seconds=60")
    print("mid-request", scope.cancelled_caught)
    with trio.CancelScope() as scope:
        async with client.stream("GET", "/stream?chunks=4&gate=never") as reply:
            async for line in reply.aiter_lines():
                print("~", line)
                scope.deadline = trio.current_time() + 0.02
    print("waiting for a chunk", scope.cancelled_caught, reply.is_closed)
    with trio.CancelScope() as scope:
        async with client.stream("GET", "/stream?chunks=4&gate=never") as reply:
            scope.cancel()
            await trio.sleep(1)
    print("between chunks", scope.cancelled_caught, reply.is_closed)
    with trio.CancelScope() as scope:
        scope.cancel()
        await client.get("/echo")
    print("before the request", scope.cancelled_caught)
    async with client.stream("GET", "/stream?chunks=4&gate=never"):
        await failure(client.get("/echo", timeout=httpx.Timeout(20, pool=0.02)))
    reply = await client.send(client.build_request("GET", "/stream?chunks=4&gate=never"), stream=True)
    async for line in reply.aiter_lines():
        print("~ dropped, not closed, after", line)
        break
    print(await client.get("/echo"))


async def worker(client, name):
    for turn in range(2):
        reply = await client.post("/echo", content=f"{name} {turn}")
        assert reply.json()["body"] == f"{name} {turn}"
        async with client.stream("GET", "/stream?chunks=3") as reply:
            async for line in reply.aiter_lines():
                print("~", name, line)
                if turn:
                    break


def pooled(size):
    return httpx.AsyncClient(base_url=URL, timeout=20, limits=httpx.Limits(max_connections=size))


async def main():
    async with pooled(10) as client:
        await requests(client)
        await streams(client)
    async with pooled(1) as client:
        await cancellations(client)
    for size in (1, 2):
        async with pooled(size) as client, trio.open_nursery() as nursery:
            for name in "abcde":
                nursery.start_soon(worker, client, name)
        print("pool of", size)


trio.run(main)
