"""A timeout holds, and answers come, while a task is slow and never idle. [varies]"""

import time

import kit
import trio

import redrive


@redrive.tool
async def send():
    kit.touch()
    time.sleep(0.1)


async def main():
    for work in (send, lambda: trio.sleep(sum(range(200_000)) * 0)):
        sent = 0
        with trio.move_on_after(0.25):
            while True:
                await work()
                sent += 1
                await trio.sleep(0)
        assert sent <= 3 or work is not send
        print(sent)

    async def answer():
        print(await kit.fetch("x"))
        nursery.cancel_scope.cancel()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(answer)
        for _ in range(100):
            await send()
            await trio.sleep(0)
        raise AssertionError("the answer was starved")


trio.run(main)
