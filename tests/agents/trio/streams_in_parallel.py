"""Chunks of several streams, printed with no newline between them. [racy]"""

import kit
import trio

import redrive


@redrive.model("tiny")
async def complete(prompt):
    kit.touch()
    for number in range(5):
        await trio.sleep(kit.latency())
        yield f"{prompt}{number}"


async def show(prompt):
    async for word in complete(prompt):
        print(word, end=" ", flush=True)
    print()


async def main():
    async with trio.open_nursery() as nursery:
        for prompt in "abcdefgh":
            nursery.start_soon(show, prompt)


trio.run(main)
