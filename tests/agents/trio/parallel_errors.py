"""A group lists its errors in the same order. [racy]"""

import kit
import trio


async def fail(number):
    with trio.CancelScope(shield=True):
        await kit.fetch("x")
    raise ValueError(number)


async def main():
    try:
        async with trio.open_nursery() as nursery:
            for number in range(8):
                nursery.start_soon(fail, number)
    except* ValueError as group:
        print(*group.exceptions, sep="\n")


trio.run(main)
