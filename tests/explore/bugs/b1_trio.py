"""Two parallel tools read a total, sleep, and write it back. [record --open add]"""

import trio
from lag import FIXED, lag

import redrive

basket = {"total": 0}


@redrive.tool
async def add(price, milliseconds):
    await trio.sleep(lag(milliseconds))
    total = basket["total"]
    await trio.sleep(lag(2))
    basket["total"] = (basket["total"] if FIXED else total) + price


@redrive.tool(effect="read")
async def choose(milliseconds):
    await trio.sleep(lag(milliseconds))
    return 10


async def shop(milliseconds):
    await add(await choose(milliseconds), 1)


async def main():
    async with trio.open_nursery() as nursery:
        nursery.start_soon(shop, 5)
        nursery.start_soon(shop, 25)
    assert basket["total"] == 20, basket


trio.run(main)
