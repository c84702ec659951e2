"""`nursery.start`, and nurseries within nurseries. [racy]"""

import kit
import trio


async def serve(name, task_status):
    task_status.started(await kit.fetch(name))
    async with trio.open_nursery() as nursery:
        for number in range(4):
            nursery.start_soon(handle, name, number)


async def handle(name, number):
    print(name, number, await kit.fetch("x"))


async def main():
    async with trio.open_nursery() as nursery:
        for name in "abc":
            print(await nursery.start(serve, name))


trio.run(main)
