"""R2: `as_completed`, on bare coroutines and on tasks. [racy]"""

import asyncio

import kit


async def main():
    for start in (lambda coroutine: coroutine, asyncio.create_task):
        for answer in asyncio.as_completed([start(kit.fetch(number)) for number in range(8)]):
            print(await answer)


asyncio.run(main())
