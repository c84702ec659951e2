"""A task that spins on sleep(0) does not starve the world. [varies]"""

import asyncio

import kit


async def main():
    task, polls = asyncio.create_task(kit.fetch("x")), 0
    while not task.done():
        polls += 1
        await asyncio.sleep(0)
    print(polls, task.result())


asyncio.run(main())
