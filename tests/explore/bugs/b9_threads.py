"""A reader gets between the two locked stages of the first of a hundred writers."""

import contextlib
import threading

from lag import FIXED

first, second = threading.Lock(), threading.Lock()
whole = threading.Lock() if FIXED else contextlib.nullcontext()
data, seen = [0, 0], []


def writer():
    with whole:
        with first:
            data[0] = 1
        with second:
            data[1] = data[0] + 1


def reader():
    with whole:
        with first:
            one = data[0]
        with second:
            seen.append((one, data[1]))


threads = [threading.Thread(target=each) for each in [*[writer] * 100, reader]]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
assert seen != [(1, 0)]
