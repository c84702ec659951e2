"""Queue, Lock, Semaphore, Event and Condition. [racy]"""

import asyncio

import kit


async def main():
    jobs, lock, semaphore, go = asyncio.Queue(2), asyncio.Lock(), asyncio.Semaphore(3), asyncio.Event()

    async def work(name):
        await go.wait()
        while True:
            job = await jobs.get()
            async with semaphore:
                await kit.fetch(job)
            async with lock:
                print(name, await kit.fetch(job))
            jobs.task_done()

    workers = [asyncio.create_task(work(name)) for name in "abcde"]
    go.set()
    for job in range(12):
        await jobs.put(job)
    await jobs.join()
    print(len(workers), len(asyncio.all_tasks()))


asyncio.run(main())
