"""aiohttp: a redirect, bodies, cookies, timeouts and a cut stream."""

import asyncio
import os

import aiohttp


async def main():
    async with aiohttp.ClientSession(
        os.environ["MOCK_URL"], cookie_jar=aiohttp.CookieJar(unsafe=True)
    ) as session:
        response = await session.get("/redirect")
        print(response.status, response.reason, len(response.history), (await response.json())["path"][:5])
        for options in ({"json": {"a": 1}}, {"data": {"a": "1"}}, {"data": b"bytes"}):
            async with session.post("/echo", **options) as response:
                print((await response.json())["body"])
        async with session.post("/oauth/token?split=9") as response:
            print(sorted(await response.json()), len(session.cookie_jar))
        timeout = aiohttp.ClientTimeout(total=0.5)
        for path in ("/slow?seconds=5", "/stream?chunks=9&gap=2", "/stream?chunks=4&cut=2"):
            try:
                async with session.get(path, timeout=timeout) as response:
                    await response.read()
            except (TimeoutError, aiohttp.ClientError) as error:
                print(type(error).__name__, asyncio.current_task().cancelling())
            await asyncio.sleep(0.001)


asyncio.run(main())
