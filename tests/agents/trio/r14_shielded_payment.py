"""R14: a timeout hits a shielded payment. The agent gets the receipt, and pays once."""

import kit
import trio

import redrive


@redrive.tool
async def charge(cents):
    with trio.CancelScope(shield=True):
        await trio.sleep(0.1)
        kit.touch(f"paid {cents}")
    return "receipt"


async def main():
    receipt = None
    while receipt is None:
        with trio.move_on_after(0.02) as scope:
            receipt = await charge(5)
            await trio.sleep(0)
            print("the cancellation was lost")
    print(receipt, scope.cancelled_caught, kit.payments())


trio.run(main)
