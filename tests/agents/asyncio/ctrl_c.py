"""Ctrl-C cancels the main task, at the same point again."""

import asyncio
import os
import signal
import threading

import kit

import redrive


@redrive.tool
def press_ctrl_c_soon():
    kit.touch()
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()


async def main():
    press_ctrl_c_soon()
    try:
        await kit.echo("never", 3600)
    finally:
        print("cleaning up")


loop = asyncio.new_event_loop()
for run in (lambda: asyncio.run(main()), lambda: (press_ctrl_c_soon(), loop.run_forever())):
    try:
        run()
    except KeyboardInterrupt:
        print("interrupted")
