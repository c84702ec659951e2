"""Three buyers share a cart. The one that totals it makes no call, so no event is its own."""

import random

import trio

import redrive


class Cart:
    def __init__(self):
        self.items, self.total = [], 0


@redrive.tool(effect="read")
async def price(item):
    await trio.sleep(random.random() / 100)
    return random.randrange(1, 1000)


@redrive.tool
def pay(cents):
    with open("ledger.txt", "a") as ledger:
        print(cents, file=ledger)
    return "paid"


async def buy(cart, item, prices):
    cents = await price(item)
    cart.items.append(item)
    await prices.send(cents)


async def add_up(cart, prices):
    for _ in range(3):
        cents = await prices.receive()
        cart.total += cents


async def main():
    cart = Cart()
    sender, receiver = trio.open_memory_channel(3)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(add_up, cart, receiver)
        for item in ("tea", "jam", "figs"):
            nursery.start_soon(buy, cart, item, sender)
    print(pay(cart.total), cart.items)


trio.run(main)
