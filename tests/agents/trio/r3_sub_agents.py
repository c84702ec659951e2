"""R3: no answer goes to the wrong sub-agent. [racy]"""

import kit
import trio

import redrive


@redrive.step
async def research(topic):
    for turn in range(3):
        answer = await kit.fetch(topic)
        assert answer.startswith(topic)
        print(topic, turn, answer)


async def main():
    async with trio.open_nursery() as nursery:
        for topic in "abcde":
            nursery.start_soon(research, topic)


trio.run(main)
