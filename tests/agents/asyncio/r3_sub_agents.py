"""R3: no answer goes to the wrong sub-agent. [racy]"""

import asyncio

import kit


async def research(topic):
    for turn in range(3):
        print(topic, turn, await kit.fetch(topic))


async def main():
    async with asyncio.TaskGroup() as group:
        for topic in "abcde":
            group.create_task(research(topic))


asyncio.run(main())
