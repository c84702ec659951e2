"""A stream that is closed, dropped, timed out or broken."""

import contextlib

import kit
import trio

import redrive


@redrive.tool(effect="read")
async def count(fail_at=None, stall_at=None):
    kit.touch()
    try:
        for number in range(5):
            await trio.sleep(3600 if number == stall_at else 0.001)
            if number == fail_at:
                raise EOFError("cut")
            yield number
    finally:
        kit.touch("closed")


async def main():
    async with contextlib.aclosing(count()) as numbers:
        print(await anext(numbers))
    async for number in count():
        print(number)
        break
    with trio.move_on_after(0.3):
        async for number in count(stall_at=2):
            print(number)
    try:
        async for number in count(fail_at=2):
            print(number)
    except EOFError as error:
        print(repr(error))


trio.run(main)
