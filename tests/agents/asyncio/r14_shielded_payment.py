"""R14: a timeout hits a payment that shields itself. The agent gets the receipt, and pays once."""

import asyncio

import anyio
import kit

import redrive


@redrive.tool
async def charge():
    with anyio.CancelScope(shield=True):
        await anyio.sleep(0.1)
        kit.touch("paid")
    return "receipt"


@redrive.tool
async def charge_natively():
    payment = asyncio.create_task(asyncio.sleep(0.1))
    try:
        await asyncio.shield(payment)
    except asyncio.CancelledError:
        await payment
    kit.touch("paid")
    return "receipt"


async def main():
    with anyio.move_on_after(0.02) as scope:
        print(await charge())
        await anyio.sleep(3600)
    async with asyncio.timeout(0.02):
        print(await charge_natively())
    await asyncio.sleep(0.01)
    print(scope.cancelled_caught, kit.payments())


asyncio.run(main())
