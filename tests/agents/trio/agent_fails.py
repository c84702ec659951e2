"""The agent ends with a tool's error. [exit 1]"""

import kit
import trio

import redrive


@redrive.tool
async def send(address):
    kit.touch()
    await trio.sleep(0.001)
    raise ConnectionResetError(104, "Connection reset by peer")


async def main():
    print("sending")
    async with trio.open_nursery() as nursery:
        nursery.start_soon(send, "a")
        nursery.start_soon(trio.sleep_forever)


trio.run(main)
