"""Two sub-agents each ask a tool whether the order is refunded, and both refund. They keep a diary too."""

import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from lag import FIXED, lag

import redrive


class Bank:
    refunds = 0


lock = threading.Lock() if FIXED else contextlib.nullcontext()


@redrive.tool
def note(text, milliseconds):
    time.sleep(lag(milliseconds))


@redrive.tool(effect="read")
def is_refunded(order):
    time.sleep(lag(1))
    return Bank.refunds > 0


@redrive.tool
def refund(order):
    time.sleep(lag(1))
    Bank.refunds += 1


def settle(role, milliseconds):
    note(f"{role} has the ticket", milliseconds)
    with lock:
        if is_refunded("A-17"):
            return 0
        refund("A-17")
    note("paid", 1)
    return 1


with ThreadPoolExecutor() as pool:
    assert sum(pool.map(settle, ["billing", "shipping"], [5, 30])) == 1
