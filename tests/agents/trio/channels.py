"""Producers and consumers on a bounded channel. [racy]"""

import kit
import trio


async def produce(name, channel):
    async with channel:
        for _ in range(3):
            await channel.send(await kit.fetch(name))


async def consume(name, channel):
    async for item in channel:
        print(name, item, await kit.fetch("ack"))


async def main():
    send, receive = trio.open_memory_channel(1)
    async with trio.open_nursery() as nursery, send:
        for name in "abc":
            nursery.start_soon(produce, name, send.clone())
        for name in "xy":
            nursery.start_soon(consume, name, receive)


trio.run(main)
