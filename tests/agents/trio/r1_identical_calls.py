"""R1: parallel calls with the same arguments each get their own answer. [racy]"""

import kit
import trio


async def ask(number):
    print(number, await kit.fetch("same"))


async def main():
    async with trio.open_nursery() as nursery:
        for number in range(8):
            nursery.start_soon(ask, number)


trio.run(main)
