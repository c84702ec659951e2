"""`to_thread`, executors and anyio's workers, for the agent and for bodies at once. [racy]"""

import asyncio

import anyio
import kit

import redrive


@redrive.tool(effect="read")
async def in_threads():
    return await asyncio.to_thread(kit.token), await anyio.to_thread.run_sync(kit.token)


async def work(number):
    print(number, await asyncio.to_thread(kit.lookup, "a"), await in_threads())
    print(number, await anyio.to_thread.run_sync(kit.lookup, "b"))
    print(number, await asyncio.get_running_loop().run_in_executor(None, kit.lookup, "c"))


async def main():
    await asyncio.gather(*map(work, range(6)))


asyncio.run(main())
