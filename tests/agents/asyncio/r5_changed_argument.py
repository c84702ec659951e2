"""R5: a divergence unwinds the other tasks. [erratic] [edit echo(5) -> echo(500)]"""

import asyncio
import contextlib

import kit


async def stubborn():
    while True:
        with contextlib.suppress(Exception):
            await kit.fetch("x")


async def main():
    others = [asyncio.create_task(stubborn()), asyncio.create_task(asyncio.sleep(3600))]
    await asyncio.sleep(0.02)
    print(await kit.echo(5), len(others))


asyncio.run(main())
