"""A divergence unwinds a task whose worker thread has not had its first turn. [edit echo(5) -> echo(6)]"""

import kit
import trio


async def main():
    async with trio.open_nursery() as nursery:
        nursery.start_soon(trio.to_thread.run_sync, kit.pay, 1)
        for _ in range(9):
            await trio.sleep(0)
        print(await kit.echo(5))


trio.run(main)
