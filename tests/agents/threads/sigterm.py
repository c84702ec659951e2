"""Handlers that return, that raise, and trio's own. [exit 5]"""

import os
import signal
import sys
import threading
import time

import kit
import trio

import redrive


@redrive.tool
def stop_us_soon():
    kit.touch()
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGTERM)).start()


async def receive():
    with trio.open_signal_receiver(signal.SIGTERM) as signals:
        stop_us_soon()
        print(await anext(signals))


stop = threading.Event()
print(signal.signal(signal.SIGTERM, lambda *_: (print(kit.pay(1)), stop.set())))
stop_us_soon()
print(stop.wait())
trio.run(receive)
signal.signal(signal.SIGTERM, lambda *_: sys.exit(5))
stop_us_soon()
time.sleep(3600)
