"""Worker threads call back into the loop. [racy]"""

import kit
import trio


def job(number, send, token):
    answer = trio.from_thread.run(kit.fetch, number)
    trio.from_thread.run_sync(print, answer)
    trio.from_thread.run(send.send, number, trio_token=token)


async def main():
    send, receive = trio.open_memory_channel(0)
    async with trio.open_nursery() as nursery:
        for number in range(8):
            nursery.start_soon(trio.to_thread.run_sync, job, number, send, trio.lowlevel.current_trio_token())
        print([await receive.receive() for _ in range(8)])


trio.run(main)
