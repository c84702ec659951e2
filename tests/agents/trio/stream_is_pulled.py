"""A chunk is made only when the agent asks for it."""

import kit
import trio

import redrive


@redrive.tool
async def instalments():
    for number in range(3):
        kit.touch("paid")
        await trio.sleep(0)
        yield number


async def main():
    async for number in instalments():
        await trio.sleep(0.01)
        print(number, kit.payments())


trio.run(main)
