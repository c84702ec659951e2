"""Loops one after another, and at once in threads. [racy]"""

import random
import threading

import kit
import trio


async def ask(name):
    for _ in range(3):
        await trio.sleep(random.uniform(0, 0.005))
        print(name, await kit.fetch("x"))


trio.run(ask, "first")
threads = [threading.Thread(target=trio.run, args=(ask, name)) for name in "abcd"]
for thread in threads:
    thread.start()
trio.run(ask, "second")
for thread in threads:
    thread.join()
