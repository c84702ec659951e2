"""Two sub-agents each see that a flag in memory is not set, and both refund."""

import asyncio

from lag import FIXED, lag

import redrive

refunded, receipts = set(), []


@redrive.model("stand-in")
async def advise(role, milliseconds):
    await asyncio.sleep(lag(milliseconds))
    return "refund"


@redrive.tool
async def refund(order):
    await asyncio.sleep(lag(2))
    return "receipt"


async def settle(role, milliseconds):
    if await advise(role, milliseconds) == "refund" and "A-17" not in refunded:
        if FIXED:
            refunded.add("A-17")
        receipts.append(await refund("A-17"))
        refunded.add("A-17")


async def main():
    await asyncio.gather(settle("billing", 5), settle("shipping", 25))
    assert len(receipts) == 1


asyncio.run(main())
