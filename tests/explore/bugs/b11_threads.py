"""Two threads add to a total with no lock, and no call in between. [explore --preempt]"""

import contextlib
import threading

from lag import FIXED


def main():
    lock = threading.Lock() if FIXED else contextlib.nullcontext()
    total = 0

    def add():
        nonlocal total
        for _ in range(3):
            with lock:
                total += 1

    threads = [threading.Thread(target=add) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert total == 6, total


main()
