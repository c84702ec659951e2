"""Unrecorded, no other task runs during such a tool."""

import asyncio

import kit

import redrive

seen = []


@redrive.tool
async def note():
    kit.touch()


async def work(name):
    for _ in range(2):
        seen.append(name)
        await note()
        seen.append(name)
        await asyncio.sleep(0)


async def main():
    await asyncio.gather(work("a"), work("b"))
    print(seen)


asyncio.run(main())
