"""Streams that are read to the end, dropped, or left open. [racy]"""

import asyncio

import kit

import redrive


@redrive.model("tiny")
async def complete(prompt):
    kit.touch()
    try:
        for number in range(4):
            await asyncio.sleep(kit.latency())
            yield f"{prompt}{number}"
    finally:
        await asyncio.sleep(0.001)


async def show(prompt):
    async for word in complete(prompt):
        print(word)
        if word == "a1":
            break


left_open = complete("z")


async def main():
    await anext(left_open)
    await asyncio.gather(*map(show, "abcdef"))


asyncio.run(main())
