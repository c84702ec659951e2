"""R6: a stream that is gzipped, abandoned half way, or cut off. [erratic]"""

import os

import httpx2
import trio


async def read(client, query, stop_at=None):
    try:
        async with client.stream("GET", f"/stream?chunks=6&gap=0.002&{query}") as response:
            count = 0
            async for line in response.aiter_lines():
                print(query, line)
                if (count := count + 1) == stop_at:
                    break
    except httpx2.RemoteProtocolError as error:
        print(query, repr(error))


async def main():
    async with httpx2.AsyncClient(base_url=os.environ["MOCK_URL"]) as client, trio.open_nursery() as nursery:
        nursery.start_soon(read, client, "gzip=1")
        nursery.start_soon(read, client, "abandon=1", 2)
        nursery.start_soon(read, client, "cut=3")


trio.run(main)
