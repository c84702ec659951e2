"""Interpreters for the same random programs, on asyncio and on plain threads."""

import asyncio
import contextlib
import queue
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor, as_completed

import anyio
from world import blocking, call, jitter, stream


class OnAsyncio:
    def __init__(self):
        self.trace = []
        self.lock, self.event, self.queue = asyncio.Lock(), asyncio.Event(), asyncio.Queue(1)

    async def run(self, name, steps, cancel):
        for kind, inside in steps:
            try:
                value = await (
                    self.leaf(name, kind, cancel) if inside is None else self.block(name, kind, inside)
                )
            except (LookupError, TimeoutError) as error:
                value = type(error).__name__
            except asyncio.CancelledError:
                self.trace.append([name, kind, "Cancelled"])
                raise
            self.trace.append([name, kind, value])

    async def block(self, name, kind, inside):
        if kind == "spawn" and len(inside) == 2:
            async with anyio.create_task_group() as group:
                for number, steps in enumerate(inside):
                    group.start_soon(self.run, f"{name}.{number}", steps, group.cancel_scope.cancel)
        elif kind == "spawn":
            tasks = []
            for number, steps in enumerate(inside):
                tasks.append(
                    asyncio.create_task(self.run(f"{name}.{number}", steps, lambda: tasks[-1].cancel()))
                )
            try:
                done, _ = await asyncio.wait(tasks)
            finally:
                for task in tasks:
                    task.cancel()
            return [tasks.index(task) for task in done]
        elif kind == "thread":
            return await asyncio.to_thread(OnThreads(self.trace).run, name, [[each, None] for each in inside])
        elif kind == "shield":
            with anyio.move_on_after(jitter() * 3, shield=True) as scope:
                await self.run(name, inside, scope.cancel)
            return scope.cancelled_caught
        else:
            async with (
                asyncio.timeout(jitter() * 3),
                self.lock if kind == "lock" else contextlib.nullcontext(),
            ):
                await self.run(name, inside, bool)

    async def leaf(self, name, kind, cancel):
        match kind:
            case "call" | "quick" | "fail" | "shielded":
                return await call(len(self.trace), kind)
            case "stream":
                async with contextlib.aclosing(stream(len(self.trace))) as chunks:
                    return [[chunk, len(self.trace)] async for chunk in chunks]
            case "sleep" | "yield" | "bump":
                return await asyncio.sleep(jitter() if kind == "sleep" else 0)
            case "set":
                return self.event.set()
            case "cancel":
                return bool(cancel())
            case "send" | "receive" | "wait":
                wait = (
                    self.queue.put(name)
                    if kind == "send"
                    else self.queue.get()
                    if kind == "receive"
                    else self.event.wait()
                )
                return await asyncio.wait_for(wait, jitter())
        return blocking(len(self.trace)) if kind == "blocking" else [random.random(), time.time()]


class OnThreads:
    def __init__(self, trace):
        self.trace = trace
        self.lock, self.event, self.queue = threading.RLock(), threading.Event(), queue.Queue(1)

    def run(self, name, steps):
        for kind, inside in steps:
            try:
                value = self.step(name, kind, inside)
            except (queue.Empty, queue.Full) as error:
                value = type(error).__name__
            self.trace.append([name, kind, value])

    def step(self, name, kind, inside):
        match kind:
            case "spawn":
                with ThreadPoolExecutor(2) as pool:
                    jobs = [
                        pool.submit(self.run, f"{name}.{number}", steps)
                        for number, steps in enumerate(inside)
                    ]
                    return [(job.result(), jobs.index(job)) for job in as_completed(jobs)]
            case "thread" | "timeout" | "shield":
                steps = [[each, None] for each in inside] if kind == "thread" else inside
                thread = threading.Thread(target=self.run, args=(f"{name}.t", steps))
                thread.start()
                thread.join(jitter())
                was_alive = thread.is_alive()
                thread.join()
                return was_alive
            case "lock" | "locked":
                if got := self.lock.acquire(timeout=jitter()):
                    self.run(name, inside or [["blocking", None]])
                    self.lock.release()
                return got
            case "sleep" | "yield" | "bump":
                return time.sleep(jitter() if kind == "sleep" else 0)
            case "send":
                return self.queue.put(name, timeout=jitter())
            case "receive":
                return self.queue.get(timeout=jitter())
            case "wait":
                return self.event.wait(jitter())
            case "set":
                return self.event.set()
            case "draw" | "cancel":
                return [random.random(), time.time()]
            case "stream":
                return asyncio.run(call(len(self.trace), "call"))
        return blocking(len(self.trace))
