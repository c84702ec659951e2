"""The winner cancels the others, whose clean-up runs in a fixed order. [racy]"""

import kit
import trio


async def race(number, nursery):
    try:
        print("won", number, await kit.fetch("x"))
        nursery.cancel_scope.cancel()
    finally:
        print("left", number)


async def main():
    for _ in range(4):
        async with trio.open_nursery() as nursery:
            for number in range(8):
                nursery.start_soon(race, number, nursery)


trio.run(main)
