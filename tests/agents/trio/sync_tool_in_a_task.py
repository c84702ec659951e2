"""A blocking tool holds up the loop, while answers and timers pile up. [racy]"""

import kit
import trio


async def work(number):
    with trio.move_on_after(0.03):
        await kit.fetch("a")
        print(number, kit.lookup("b"))
        await kit.fetch("c")
        print(number, "finished")
    print(number, "left")


async def main():
    async with trio.open_nursery() as nursery:
        for number in range(8):
            nursery.start_soon(work, number)


trio.run(main)
