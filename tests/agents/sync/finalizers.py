"""The collector may strike anywhere."""

import gc
import random
import time

import kit


class Cycle:
    def __init__(self):
        self.me = self

    def __del__(self):
        time.time()
        random.random()


gc.set_threshold(50)
for number in range(300):
    Cycle()
    if number % 100 == 0:
        print(kit.pay(number))
