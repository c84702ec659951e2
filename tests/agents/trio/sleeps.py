"""Random sleeps, and trio's clock. [racy]"""

import random

import trio


async def nap(number):
    await trio.sleep(random.uniform(0, 0.02))
    print(number, trio.current_time())


async def main():
    async with trio.open_nursery() as nursery:
        for number in range(10):
            nursery.start_soon(nap, number)


trio.run(main)
