"""A process pool's jobs are calls. [racy]"""

import asyncio
import os
import time
from concurrent.futures import ProcessPoolExecutor, as_completed

import kit


def crunch(number):
    kit.touch()
    time.sleep(kit.latency())
    return 1 / number, os.getpid()


async def from_asyncio(pool):
    print(await asyncio.get_running_loop().run_in_executor(pool, crunch, 4))


if __name__ == "__main__":
    with ProcessPoolExecutor(3) as pool:
        for future in as_completed([pool.submit(crunch, number) for number in range(10)]):
            print(future.exception() or future.result())
        print(list(pool.map(crunch, [1, 2, 4], chunksize=2)))
        asyncio.run(from_asyncio(pool))
