"""Twenty bodies are all running at once, or none would end."""

import itertools
import threading

import kit
import trio

import redrive

arrivals, everyone = itertools.count(1), trio.Event()
barrier = threading.Barrier(20)


@redrive.tool
async def meet():
    kit.touch()
    if next(arrivals) == 20:
        everyone.set()
    await everyone.wait()


@redrive.tool
def meet_blocking():
    barrier.wait()


async def main():
    async with trio.open_nursery() as nursery:
        for _ in range(20):
            nursery.start_soon(meet)
            nursery.start_soon(trio.to_thread.run_sync, meet_blocking)
    print("met")


trio.run(main)
