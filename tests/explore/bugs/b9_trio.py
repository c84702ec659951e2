"""A reader gets between two locked stages of a writer, among a hundred other tasks."""

import trio
from lag import FIXED, lag

import redrive


@redrive.tool(effect="read")
async def fetch(what, milliseconds):
    await trio.sleep(lag(milliseconds))
    return 1


async def writer(lock, data):
    one = await fetch("figures", 5)
    async with lock:
        data[0] = one
        if FIXED:
            data[1] = one + 1
    async with lock:
        data[1] = one + 1


async def reader(lock, data):
    await fetch("question", 40)
    async with lock:
        assert data != [1, 0]


async def main():
    shared = trio.Lock(), [0, 0]
    async with trio.open_nursery() as nursery:
        nursery.start_soon(writer, *shared)
        for number in range(100):
            nursery.start_soon(fetch, number, 20)
        nursery.start_soon(reader, *shared)


trio.run(main)
