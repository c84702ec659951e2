"""A failing tool cancels its group. [racy]"""

import asyncio

import kit

import redrive


@redrive.tool
async def flaky(number):
    await kit.fetch("x")
    raise ValueError(number)


async def main():
    for _ in range(4):
        try:
            async with asyncio.TaskGroup() as group:
                for number in range(8):
                    group.create_task(flaky(number))
        except* ValueError as errors:
            print(errors.exceptions)
    print(await asyncio.gather(*map(flaky, range(3)), return_exceptions=True))


asyncio.run(main())
