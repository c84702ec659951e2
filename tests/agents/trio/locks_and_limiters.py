"""Lock, Semaphore and CapacityLimiter, held across calls. [racy]"""

import kit
import trio

lock, semaphore, limiter = trio.Lock(), trio.Semaphore(4), trio.CapacityLimiter(3)


async def work(number):
    async with semaphore:
        await kit.fetch("a")
        async with limiter:
            await kit.fetch("b")
    async with lock:
        print(number, await kit.fetch("c"), lock.statistics().tasks_waiting)


async def main():
    async with trio.open_nursery() as nursery:
        for number in range(10):
            nursery.start_soon(work, number)


trio.run(main)
