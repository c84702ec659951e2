"""Timeouts about as long as the calls that they guard. [racy]"""

import kit
import trio


async def attempt(number):
    with trio.move_on_after(0.01):
        print(number, await kit.fetch("x"))
        return
    print(number, "timed out", await kit.fetch("y"))


async def main():
    async with trio.open_nursery() as nursery:
        for number in range(12):
            nursery.start_soon(attempt, number)


trio.run(main)
