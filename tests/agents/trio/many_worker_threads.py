"""The agent and its tools want more workers than trio's limiter has, and tools call back. [racy]"""

import time

import kit
import trio

import redrive


@redrive.tool(effect="read")
async def query():
    await trio.to_thread.run_sync(time.sleep, kit.latency())


@redrive.tool(effect="read")
def call_back():
    trio.from_thread.run(trio.sleep, kit.latency())
    return kit.token()


async def work(number):
    await query()
    print(number, await trio.to_thread.run_sync(call_back))


async def main():
    async with trio.open_nursery() as nursery:
        for number in range(60):
            nursery.start_soon(work, number)


trio.run(main)
