"""One aiohttp session with two connections, shared by the agent and its tools. [racy]"""

import asyncio
import os

import aiohttp

import redrive


@redrive.tool(effect="read")
async def inside(session):
    async with session.get("/stream?chunks=1") as response:
        return await response.text()


async def work(session, number):
    async with session.get(f"/stream?chunks=3&gzip={number % 2}&gap=0.002") as response:
        async for line in response.content:
            print(number, line)
            if number == 3:
                break
    print(number, await inside(session))


async def main():
    async with aiohttp.ClientSession(
        os.environ["MOCK_URL"], connector=aiohttp.TCPConnector(limit=2)
    ) as session:
        await asyncio.gather(*(work(session, number) for number in range(6)))


asyncio.run(main())
