"""A result that came from a worker thread or a channel is the agent's alone, so it may change it."""

import kit
import trio

import redrive


def new():
    kit.touch()
    return {"notes": []}


@redrive.tool(effect="read")
async def load(by_thread):
    if by_thread:
        return await trio.to_thread.run_sync(new)
    send, receive = trio.open_memory_channel(0)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(send.send, new())
        return await receive.receive()


async def main():
    for by_thread in (True, False) * 10:
        result = await load(by_thread)
        result["notes"].append(by_thread)
        print(result)


trio.run(main)
