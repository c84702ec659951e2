"""aiohttp with classes of the user's own, bodies that can be read only once, and failures to connect."""

import asyncio
import io
import os

import aiohttp

URL = os.environ["MOCK_URL"]


class Connector(aiohttp.TCPConnector):
    async def connect(self, req, traces, timeout):
        connection = await super().connect(req, traces, timeout)
        req.headers["X-Peer"] = connection.transport.get_extra_info("peername")[0]
        return connection


class Request(aiohttp.ClientRequest):
    async def send(self, conn):
        self.headers["X-Signed"] = conn.transport.get_extra_info("peername")[0]
        return await super().send(conn)


async def pieces():
    yield b"in "
    yield b"pieces"


async def twice(request, handler):
    await (await handler(request)).read()
    return await handler(request)


async def attempt(session, url, **limits):
    try:
        async with session.get(url, timeout=aiohttp.ClientTimeout(**limits)) as response:
            print(response.status, len(await response.read()) > 0)
    except aiohttp.ClientError as error:
        print(type(error).__name__, str(error).split(" to host")[0])


async def main():
    async with aiohttp.ClientSession(connector=Connector(limit=1), request_class=Request) as session:
        form = aiohttp.MultipartWriter("form-data", boundary="edge")
        form.append(io.BytesIO(b"a part"))
        for data in (pieces(), io.BytesIO(b"a file"), form, "café"):
            async with session.post(f"{URL}/echo", data=data) as response:
                echo = await response.json()
                print(repr(echo["body"]), echo["headers"]["x-peer"], echo["headers"]["x-signed"])
        async with session.head(f"{URL}/echo") as response:
            print(response.status, await response.read())
        # A connection is at hand, and the limit on connecting does not apply to the answer.
        await attempt(session, f"{URL}/slow?seconds=0.2", connect=0.1)
        await attempt(session, os.environ["DEAF_URL"] + "/refused")
        await attempt(session, f"{URL}/slow?seconds=5", sock_read=0.1)
        async with session.get(f"{URL}/stream?chunks=2&gap=5"):
            # The only connection is taken.
            await attempt(session, f"{URL}/echo", connect=0.1)
    if hasattr(aiohttp, "ClientMiddlewareType"):
        async with aiohttp.request("POST", f"{URL}/echo", data=b"again", middlewares=[twice]) as response:
            print((await response.json())["body"])


asyncio.run(main())
