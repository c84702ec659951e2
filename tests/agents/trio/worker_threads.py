"""Blocking tools and sleeps in trio's worker threads. [racy]"""

import random
import time

import kit
import trio


def job(number):
    time.sleep(random.uniform(0, 0.01))
    return number, kit.lookup("x"), random.random()


async def ask(number):
    print(*await trio.to_thread.run_sync(job, number))


async def main():
    async with trio.open_nursery() as nursery:
        for number in range(8):
            nursery.start_soon(ask, number)


trio.run(main)
