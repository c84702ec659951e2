"""R4: each kind of timeout beats a slow tool."""

import asyncio

import anyio
import kit


async def main():
    for _ in range(2):
        try:
            async with asyncio.timeout(0.02):
                await kit.echo("late", 3600)
        except TimeoutError:
            print("timeout", asyncio.current_task().cancelling())
        try:
            await asyncio.wait_for(kit.echo("late", 3600), 0.02)
        except TimeoutError:
            print("wait_for")
        with anyio.move_on_after(0.02) as scope:
            await kit.echo("late", 3600)
        print("anyio", scope.cancelled_caught, asyncio.current_task().cancelling())


asyncio.run(main())
