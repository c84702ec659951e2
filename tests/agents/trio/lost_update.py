"""A race on memory comes out the same way again. [racy]"""

import kit
import trio

total = 0


async def add(amount):
    global total
    await kit.fetch("think")
    seen = total
    await kit.fetch("check")
    total = seen + amount
    print(amount, total)


async def main():
    async with trio.open_nursery() as nursery:
        for amount in range(1, 9):
            nursery.start_soon(add, amount)


trio.run(main)
