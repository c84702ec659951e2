"""anyio's task groups, timeouts and threads. [racy]"""

import anyio
import kit


async def work(number):
    with anyio.move_on_after(0.015):
        await kit.fetch("a")
    print(number, await anyio.to_thread.run_sync(kit.lookup, "b"))


async def main():
    async with anyio.create_task_group() as group:
        for number in range(8):
            group.start_soon(work, number)


anyio.run(main, backend="trio")
