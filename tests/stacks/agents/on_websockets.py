"""Parallel work on websockets, by the client that the argument names."""

import asyncio
import os
import ssl
import sys
from concurrent.futures import ThreadPoolExecutor

URL = os.environ["WS_URL"]
HEADERS = {"Authorization": f"Bearer {os.environ['CHAT_TOKEN']}"}
context = ssl.create_default_context(cafile=os.environ["AUTHORITY"])


async def with_websockets(name):
    import websockets

    async with websockets.connect(URL, ssl=context, additional_headers=HEADERS) as line:
        await asyncio.gather(line.send(name), line.send(b"\0\xff"), line.send(iter(["in ", "parts"])))
        print(name, [await line.recv() for _ in range(3)], line.state, line.response.headers["Upgrade"])
        print(type(await (await line.ping())), isinstance(line, websockets.ClientConnection), line.id)
        await line.send("hang")
        try:
            await asyncio.wait_for(line.recv(), 0.02)
        except TimeoutError:
            await line.send("drop" if name == "a" else "bye")
        try:
            print([message async for message in line], line.close_code)
        except websockets.ConnectionClosedError as error:
            print(name, error, error.rcvd)
    try:
        await websockets.connect(URL, ssl=context)
    except websockets.InvalidStatus as error:
        print(error, error.response.status_code, error.response.body)


def with_threads(name):
    from websockets import ConnectionClosedError
    from websockets.sync.client import connect

    # Under TLS 1.3 this client loses about one handshake in a hundred, recorded or not.
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    with connect(URL, ssl=context, additional_headers=HEADERS) as line:
        line.send(name)
        print(line.recv(), line.ping().wait(10))
        line.send("hang")
        try:
            line.recv(0.02)
        except TimeoutError:
            line.send("drop" if name == "a" else "bye")
        try:
            print(list(line))
        except ConnectionClosedError as error:
            print(name, error)


async def with_aiohttp(name):
    import aiohttp

    async with (
        aiohttp.ClientSession(headers=HEADERS) as session,
        session.ws_connect(URL, ssl=context) as line,
    ):
        await line.send_str(name)
        await line.send_json({"name": name})
        print(await line.receive_str(), await line.receive())
        await line.send_str("hang")
        try:
            await line.receive(timeout=0.02)
        except TimeoutError:
            await line.send_str("drop" if name == "a" else "bye")
        print([message.data async for message in line], line.closed, line.close_code)


async def together(work):
    await asyncio.gather(*map(work, "abc"))


if sys.argv[1] == "threads":
    with ThreadPoolExecutor() as pool:
        list(pool.map(with_threads, "abc"))
else:
    asyncio.run(together(globals()[f"with_{sys.argv[1]}"]))
