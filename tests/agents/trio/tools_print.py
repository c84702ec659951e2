"""What bodies print comes again, in its place among the agent's lines. [racy]"""

import kit
import trio

import redrive


@redrive.tool
async def work(number):
    kit.touch()
    print(number, "begins")
    await trio.sleep(kit.latency())
    print(number, "goes on", end=" ... ")
    await trio.to_thread.run_sync(print, "in a thread")
    return number


async def ask(number):
    print(number, "asks")
    print(await work(number), "is done")


async def main():
    async with trio.open_nursery() as nursery:
        for number in range(6):
            nursery.start_soon(ask, number)


trio.run(main)
