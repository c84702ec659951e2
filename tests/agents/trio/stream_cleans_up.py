"""What a stream's body does on closing comes before the agent goes on."""

import contextlib

import kit
import trio

import redrive


@redrive.tool
async def rows():
    kit.touch()
    try:
        yield 1
        yield 2
    finally:
        await trio.sleep(0.02)
        kit.touch("paid on closing")
        print("closed")


async def main():
    async with contextlib.aclosing(rows()) as stream:
        print(await anext(stream))
    print(kit.payments())


trio.run(main)
