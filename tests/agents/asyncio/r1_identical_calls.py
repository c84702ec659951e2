"""R1: parallel calls with the same arguments each get their own answer. [racy]"""

import asyncio

import kit


async def ask(number):
    print(number, await kit.fetch("same"))


async def main():
    await asyncio.gather(*map(ask, range(8)))


asyncio.run(main())
