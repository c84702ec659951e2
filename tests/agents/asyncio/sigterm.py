"""A handler on the loop runs at the same point again."""

import asyncio
import os
import signal
import threading

import kit

import redrive


@redrive.tool
def stop_us_soon():
    kit.touch()
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGTERM)).start()


async def main():
    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    stop_us_soon()
    await stop.wait()
    print("stopping", await kit.echo("gracefully"))


asyncio.run(main())
