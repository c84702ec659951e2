"""Two threads take two locks in opposite orders."""

import threading
import time

from lag import FIXED, lag

import redrive

orders, stock = threading.Lock(), threading.Lock()
moves = []


@redrive.tool(effect="read")
def plan(milliseconds):
    time.sleep(lag(milliseconds))


def move(first, second, milliseconds):
    plan(milliseconds)
    with first, second:
        moves.append(milliseconds)


threads = [
    threading.Thread(target=move, args=(orders, stock, 5)),
    threading.Thread(target=move, args=(orders, stock, 10) if FIXED else (stock, orders, 10)),
]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
