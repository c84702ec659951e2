"""A system task is cancelled as the loop ends."""

import kit
import trio


async def heartbeat():
    try:
        await trio.sleep_forever()
    finally:
        print("stopped")


async def main():
    trio.lowlevel.spawn_system_task(heartbeat)
    trio.lowlevel.current_trio_token().run_sync_soon(print, "soon")
    print(await kit.echo("hello", 0.02))


trio.run(main)
