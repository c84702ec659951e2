"""A support agent with a race: now and then its two sub-agents both refund the same order.

The model and the payment service are stand-ins with random delays, so it needs no key.
"""

import random

import trio

import redrive

ORDER, CENTS = "A-1017", 4200


class DoubleRefund(Exception):
    pass


class Ticket:
    def __init__(self, text: str) -> None:
        self.text = text
        self.refunded = False
        self.receipts: list[str] = []


@redrive.model("stand-in-1")
async def complete(prompt: str, temperature: float) -> str:
    await trio.sleep(random.uniform(0.01, 0.15))
    return random.choice(["The parcel is lost: refund it.", "They have waited long enough: refund it."])


@redrive.tool(effect="read")
async def track(order: str) -> str:
    await trio.sleep(random.uniform(0.01, 0.05))
    return f"last seen {random.randint(9, 20)} days ago"


@redrive.tool
async def refund(order: str, cents: int) -> str:
    await trio.sleep(random.uniform(0.03, 0.06))
    return f"receipt-{random.randrange(10_000):04}"


async def settle(role: str, ticket: Ticket) -> None:
    parcel = await track(ORDER)
    advice = await complete(f"You work in {role}. Ticket: {ticket.text} Parcel: {parcel}", temperature=1.0)
    print(f"{role}: {advice}")
    if ticket.refunded:
        print(f"{role}: already refunded")
        return
    # The bug: the other sub-agent may pass the check above while this one waits here.
    ticket.receipts.append(await refund(ORDER, CENTS))
    ticket.refunded = True
    print(f"{role}: refunded {CENTS} cents, {ticket.receipts[-1]}")


@redrive.step
async def billing(ticket: Ticket) -> None:
    await settle("billing", ticket)


@redrive.step
async def shipping(ticket: Ticket) -> None:
    await settle("shipping", ticket)


async def main() -> None:
    ticket = Ticket(f"Order {ORDER} never came.")
    async with trio.open_nursery() as nursery:
        nursery.start_soon(billing, ticket)
        nursery.start_soon(shipping, ticket)
    if len(ticket.receipts) > 1:
        raise DoubleRefund(f"order {ORDER} was refunded twice: {', '.join(ticket.receipts)}")
    print("Ticket closed.")


if __name__ == "__main__":
    trio.run(main)
