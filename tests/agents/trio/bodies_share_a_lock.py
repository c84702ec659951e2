"""Bodies run on the caller's loop, so they can share trio's primitives. [racy]"""

import kit
import trio

import redrive

limiter = trio.CapacityLimiter(3)


@redrive.tool
async def query(number):
    async with limiter:
        return await kit.fetch(number)


async def ask(number):
    print(await query(number))


async def main():
    async with trio.open_nursery() as nursery:
        for number in range(12):
            nursery.start_soon(ask, number)


trio.run(main)
