"""Resources are opened once, by the first tool that needs them."""

import asyncio
import io

from kit import touch

import redrive


def open_notes():
    touch("opened")
    return io.StringIO()


async def open_queue():
    touch("opened")
    await asyncio.sleep(0.01)
    return asyncio.Queue()


notes, queue = redrive.resource(open_notes), redrive.resource(open_queue)


@redrive.tool
async def note(word):
    (await queue).put_nowait(word)
    notes.write(word)


@redrive.tool(effect="read")
async def summary():
    return sorted(notes().getvalue()), queue.qsize()


async def main():
    await asyncio.gather(*map(note, "abc"))
    print(await summary())
    notes.close()


asyncio.run(main())
