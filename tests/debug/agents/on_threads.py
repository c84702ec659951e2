"""Three buyers share a cart. The one that totals it makes no call, so no event is its own."""

import queue
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import redrive


class Cart:
    def __init__(self):
        self.items, self.total = [], 0


@redrive.tool(effect="read")
def price(item):
    time.sleep(random.random() / 100)
    return random.randrange(1, 1000)


@redrive.tool
def pay(cents):
    with open("ledger.txt", "a") as ledger:
        print(cents, file=ledger)
    return "paid"


def buy(cart, item, prices):
    cents = price(item)
    cart.items.append(item)
    prices.put(cents)


def add_up(cart, prices):
    for _ in range(3):
        cents = prices.get()
        cart.total += cents


def main():
    cart = Cart()
    prices = queue.Queue()
    adder = threading.Thread(target=add_up, args=(cart, prices))
    adder.start()
    with ThreadPoolExecutor(3) as pool:
        for item in ("tea", "jam", "figs"):
            pool.submit(buy, cart, item, prices)
    adder.join()
    print(pay(cart.total), cart.items)


main()
