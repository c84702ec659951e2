"""Three buyers share a cart. The one that totals it makes no call, so no event is its own."""

import asyncio
import random

import redrive


class Cart:
    def __init__(self):
        self.items, self.total = [], 0


@redrive.tool(effect="read")
async def price(item):
    await asyncio.sleep(random.random() / 100)
    return random.randrange(1, 1000)


@redrive.tool
def pay(cents):
    with open("ledger.txt", "a") as ledger:
        print(cents, file=ledger)
    return "paid"


async def buy(cart, item, prices):
    cents = await price(item)
    cart.items.append(item)
    await prices.put(cents)


async def add_up(cart, prices):
    for _ in range(3):
        cents = await prices.get()
        cart.total += cents


async def main():
    cart = Cart()
    prices = asyncio.Queue()
    async with asyncio.TaskGroup() as group:
        group.create_task(add_up(cart, prices))
        for item in ("tea", "jam", "figs"):
            group.create_task(buy(cart, item, prices))
    print(pay(cart.total), cart.items)


asyncio.run(main())
