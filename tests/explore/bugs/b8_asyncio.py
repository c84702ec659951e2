"""A wake-up is sent before anyone waits."""

import asyncio

from lag import FIXED, lag

import redrive


@redrive.tool(effect="read")
async def work(what, milliseconds):
    await asyncio.sleep(lag(milliseconds))
    return what


async def write(ready, drafts):
    drafts.append(await work("draft", 20))
    async with ready:
        ready.notify()


async def review(ready, drafts):
    await work("guidelines", 5)
    async with ready:
        await (ready.wait_for(lambda: drafts) if FIXED else ready.wait())


async def main():
    shared = asyncio.Condition(), []
    await asyncio.gather(write(*shared), review(*shared))


asyncio.run(main())
