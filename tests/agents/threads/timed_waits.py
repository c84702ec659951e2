"""Waits that may or may not time out. [racy]"""

import random
import threading

import kit


def work(number):
    done = threading.Event()
    threading.Thread(target=lambda: (kit.lookup("x"), done.set())).start()
    print(number, done.wait(0.01))


for number in range(10):
    threading.Timer(random.uniform(0, 0.01), work, (number,)).start()
