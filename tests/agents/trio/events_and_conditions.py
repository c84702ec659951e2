"""Many tasks woken at once go on in the order they were made. [racy]"""

import kit
import trio

go, condition, done = trio.Event(), trio.Condition(), []


async def wait(number):
    await go.wait()
    await kit.fetch("x")
    async with condition:
        done.append(number)
        condition.notify_all()


async def main():
    async with trio.open_nursery() as nursery:
        for number in range(10):
            nursery.start_soon(wait, number)
        await kit.fetch("start")
        go.set()
        async with condition:
            while len(done) < 10:
                await condition.wait()
    print(*done, sep="\n")


trio.run(main)
