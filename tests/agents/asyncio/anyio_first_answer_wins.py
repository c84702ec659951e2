"""A task group's scope cancels calls whose bodies clean up behind a shield. [racy]"""

import anyio
import kit

import redrive


@redrive.tool(effect="read")
async def careful():
    try:
        return await kit.fetch("x")
    finally:
        with anyio.CancelScope(shield=True):
            await anyio.sleep(kit.latency() / 4)


async def race(number, group):
    try:
        print("won", number, await careful())
        group.cancel_scope.cancel()
        await anyio.sleep(3600)
    finally:
        print("left", number)


async def main():
    for _ in range(4):
        async with anyio.create_task_group() as group:
            for number in range(6):
                group.start_soon(race, number, group)


anyio.run(main)
