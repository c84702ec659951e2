"""Inside a body, nurseries, timeouts and other tools are the world's. [racy]"""

import kit
import trio

import redrive


@redrive.tool
async def gather(topic):
    found = []

    async def one(number):
        found.append(await kit.fetch(number))

    with trio.move_on_after(0.012):
        async with trio.open_nursery() as nursery:
            for number in range(5):
                nursery.start_soon(one, number)
    # On a busy machine every timeout wins, so the order must come from elsewhere.
    await trio.sleep(kit.latency() * 10)
    return topic, found


async def ask(topic):
    print(*await gather(topic))


async def main():
    async with trio.open_nursery() as nursery:
        for topic in "abcdefgh":
            nursery.start_soon(ask, topic)


trio.run(main)
