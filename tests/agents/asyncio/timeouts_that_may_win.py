"""Timeouts about as long as the calls that they guard. [racy]"""

import asyncio

import anyio
import kit


async def attempt(number):
    try:
        async with asyncio.timeout(0.01):
            print(number, await kit.fetch("x"))
            await asyncio.sleep(0.002)
    except TimeoutError:
        print(number, "timed out")
    with anyio.move_on_after(0.012):
        print(number, await kit.fetch("y"), await kit.fetch("z"))
    print(number, asyncio.current_task().cancelling())


async def main():
    await asyncio.gather(*map(attempt, range(12)))


asyncio.run(main())
