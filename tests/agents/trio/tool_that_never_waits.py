"""Unrecorded, no other task runs during such a tool, and the agent may count on that."""

import kit
import trio

import redrive

total = 0


@redrive.tool
async def note(text):
    kit.touch()
    return len(text)


async def add():
    global total
    for _ in range(5):
        seen = total
        await note("adding")
        total = seen + 1
        await trio.sleep(0)


async def main():
    async with trio.open_nursery() as nursery:
        for _ in range(4):
            nursery.start_soon(add)
    print(total)


trio.run(main)
