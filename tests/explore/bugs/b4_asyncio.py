"""A payment times out, is tried again, and is made twice. [explore --faults]"""

import asyncio
import uuid

from lag import FIXED, lag

import redrive


class Bank:
    payments = 0


@redrive.tool
async def pay(cents, idempotency_key):
    Bank.payments += 1
    await asyncio.sleep(lag(10))
    return "receipt"


async def main():
    key = uuid.uuid4().hex if FIXED else None
    for _ in range(3):
        try:
            return await asyncio.wait_for(pay(500, key), 0.025)
        except TimeoutError:
            continue


asyncio.run(main())
assert FIXED or Bank.payments < 2
