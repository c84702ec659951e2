"""So many tasks that answers come while the agent is still busy. [racy]"""

import kit
import trio


async def ask(number):
    await trio.sleep(0)
    print(number, await kit.fetch("x"))


async def main():
    async with trio.open_nursery() as nursery:
        for number in range(1000):
            nursery.start_soon(ask, number)


trio.run(main)
