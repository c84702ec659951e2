"""R2: the sets that `asyncio.wait` returns iterate alike. [racy]"""

import asyncio

import kit


async def main():
    pending = {asyncio.create_task(kit.fetch(number)) for number in range(12)}
    print([task.get_name() for task in pending])
    done, pending = await asyncio.wait(pending, timeout=0.01)
    print([task.result() for task in done])
    while pending:
        done, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
        print([task.result() for task in done])


asyncio.run(main())
