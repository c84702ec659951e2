"""A websocket server, to which a tool sends a greeting and then a key, which it is given backwards."""

import asyncio
import sys

import websockets

import redrive


@redrive.tool
async def visit(port):
    async with websockets.connect(f"ws://127.0.0.1:{port}", compression=sys.argv[1] or None) as line:
        for message in ("hello", f"take {sys.argv[2][::-1]}"):
            await line.send(message)
            await line.recv()


async def hear(line):
    print(await line.recv())
    await line.send("go on")
    print(len((await line.recv()).split()))
    await line.send("thanks")


async def main():
    async with websockets.serve(hear, "127.0.0.1", 0) as server:
        await visit(server.sockets[0].getsockname()[1])


asyncio.run(main())
