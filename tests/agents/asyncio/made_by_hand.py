"""Tasks and futures that no loop made hash stably, and an eager task may begin with a call. [racy]"""

import asyncio
import queue
import random
import sys

import kit
import trio

EAGER = {"eager_start": True} if sys.version_info >= (3, 12) else {}


async def main():
    loop = asyncio.get_running_loop()
    tasks = [asyncio.Task(kit.fetch(number), loop=loop, **EAGER) for number in range(6)]
    print(random.random())
    loop.set_task_factory(getattr(asyncio, "eager_task_factory", None))
    tasks += [asyncio.create_task(kit.fetch(number)) for number in range(6)]
    tasks.append(asyncio.create_task(asyncio.Lock().acquire()))
    futures = [asyncio.Future() for _ in range(6)]
    for number, future in enumerate(futures):
        future.set_result(number)
    done, _ = await asyncio.wait([*tasks, *futures])
    print([each.result() for each in done])
    for make in (asyncio.Queue, asyncio.Event, queue.Queue, lambda: trio.open_memory_channel(0)[0]):
        subscribers = {make(): number for number in range(20)}
        print([subscribers[each] for each in set(subscribers)])
    assert all(
        isinstance(each, asyncio.Future) for each in (*done, asyncio.gather(), asyncio.futures.Future())
    )


asyncio.run(main())
