"""Ctrl-C while the agent waits comes again at the same point."""

import os
import signal
import threading
import time

import kit
import trio

import redrive


@redrive.tool
def press_ctrl_c_soon():
    kit.touch()
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()


async def main():
    press_ctrl_c_soon()
    async with trio.open_nursery() as nursery:
        nursery.start_soon(kit.echo, "never", 3600)
        nursery.start_soon(trio.sleep, 3600)


try:
    trio.run(main)
except* KeyboardInterrupt:
    print("interrupted in a nursery")

for wait in (lambda: time.sleep(3600), lambda: trio.run(kit.echo, "never", 3600)):
    try:
        press_ctrl_c_soon()
        wait()
    except KeyboardInterrupt:
        print("interrupted")
print(trio.run(kit.echo, "and on"))
