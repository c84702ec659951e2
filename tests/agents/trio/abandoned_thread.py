"""A timeout abandons a worker, which outlives the loop and the run."""

import time

import kit
import trio

import redrive


@redrive.tool(effect="read")
def stall():
    kit.touch()
    time.sleep(3600)


async def main():
    with trio.move_on_after(0.05):
        await trio.to_thread.run_sync(stall, abandon_on_cancel=True)
    print("gave up")


trio.run(main)
