"""Threads and loops that are still going when the script ends. [varies]"""

import threading
import time

import kit
import trio


def beat():
    while True:
        kit.lookup("beat")
        time.sleep(0.005)


async def abeat():
    while True:
        await kit.fetch("beat")
        await trio.sleep(0.005)


threading.Thread(target=beat, daemon=True).start()
threading.Thread(target=trio.run, args=(abeat,), daemon=True).start()
threading.Thread(target=threading.Event().wait, daemon=True).start()
time.sleep(0.1)
print("done")
