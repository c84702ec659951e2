"""trio's files, from tasks that race. [erratic]"""

import trio
from kit import fetch


async def note(name):
    async with await trio.open_file("notes.txt", "a") as file:
        await file.write(await fetch(name) + "\n")


async def main():
    async with trio.open_nursery() as nursery:
        for name in "abc":
            nursery.start_soon(note, name)
    path = trio.Path("notes.txt")
    print(await path.read_text(), await path.exists(), await trio.Path().glob("*.txt") is not None)
    await path.unlink()


trio.run(main)
