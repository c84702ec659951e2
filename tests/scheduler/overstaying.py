"""Agents in which a thread cannot go on until another has run. None of them ends if the baton is kept.

python overstaying.py plain|record|replay NAME ...
"""

import _thread
import asyncio
import fcntl
import hashlib
import importlib.abc
import importlib.util
import json
import os
import queue
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import trio

import redrive


def after_beats(action, count=3):
    def beat():
        for number in range(count):
            time.sleep(0.005)
            print("beat", number)
        action()

    (thread := threading.Thread(target=beat)).start()
    return thread


def spin(flag):
    while not flag:
        pass
    return "spun"


def hash_until(flag):
    while not flag:
        hashlib.pbkdf2_hmac("sha256", b"a", b"b", 20_000)
    return "hashed"


def on_a_flag():
    flag = []
    after_beats(lambda: flag.append(1))
    return spin(flag)


def on_a_native_lock():
    lock = _thread.allocate_lock()
    lock.acquire()
    after_beats(lock.release)
    return lock.acquire()


def on_a_file_lock():
    first, second = LOCKS
    fcntl.flock(first, fcntl.LOCK_EX)
    after_beats(lambda: fcntl.flock(first, fcntl.LOCK_UN))
    return fcntl.flock(second, fcntl.LOCK_EX), fcntl.flock(second, fcntl.LOCK_UN)


def on_each_other():
    """Neither can be run to its next sync point alone."""
    near, far = socket.socketpair()
    with near, far, ThreadPoolExecutor() as pool:
        pool.submit(lambda: [far.sendall(far.recv(1).upper()) for _ in range(3)])
        return [(near.sendall(letter), near.recv(1).decode())[1] for letter in (b"a", b"b", b"c")]


def past_a_timeout():
    flag = []
    with ThreadPoolExecutor() as pool:
        job = pool.submit(hash_until, flag)
        try:
            job.result(timeout=0.05)
        except TimeoutError:
            flag.append(1)
        return job.result()


def between_doors():
    """How often it gets round differs each time, and a replay must find the same."""
    stop, lock, rounds, seen = threading.Event(), threading.Lock(), [0], queue.SimpleQueue()

    def look():
        for _ in range(3):
            time.sleep(0.005)
            with lock:
                seen.put(rounds[0])
        stop.set()

    threading.Thread(target=look).start()
    while not stop.is_set():
        with lock:
            rounds[0] += 1
        hashlib.pbkdf2_hmac("sha256", b"a", b"b", 500)
        print("round", rounds[0], time.time())
    print([seen.get() for _ in range(3)])
    return "stopped"


def polled():
    """A data race, but the usual one: the flag is set between the long work and the next sync point."""
    done, polls = [], 0

    def work():
        hashlib.pbkdf2_hmac("sha256", b"a", b"b", 300_000)
        done.append(1)

    threading.Thread(target=work).start()
    while not done:
        time.sleep(0.03)
        polls += 1
    print(polls)
    return "done"


def beside_asyncio():
    async def main():
        flag = []
        job = asyncio.ensure_future(asyncio.to_thread(spin, flag))
        try:
            await asyncio.wait_for(asyncio.Event().wait(), 0.03)
        except TimeoutError:
            flag.append(1)
        return await job

    return asyncio.run(main())


async def served():
    flag = []
    job = asyncio.ensure_future(asyncio.to_thread(hash_until, flag))
    await asyncio.sleep(0.03)
    flag.append(1)
    return await job, await in_a_step()


def beside_trio():
    async def main():
        flag = []
        async with trio.open_nursery() as nursery:
            nursery.start_soon(trio.to_thread.run_sync, hash_until, flag)
            with trio.move_on_after(0.03):
                await trio.sleep_forever()
            flag.append(1)
        after_beats(flag.clear)
        while flag:
            pass
        return await look_up("trio")

    return trio.run(main)


@redrive.tool(effect="read")
async def look_up(word):
    return word.upper()


async def in_a_step():
    flag = []
    after_beats(lambda: flag.append(1))
    return spin(flag), await look_up("loop")


def in_a_loop():
    return asyncio.run(in_a_step())


def in_a_body():
    """An async tool that blocks has the baton, since it never gave its loop a turn."""
    flag = []

    @redrive.tool(effect="read")
    async def blocking():
        return hash_until(flag)

    async def main():
        thread = after_beats(lambda: flag.append(1))
        return await blocking(), thread.join()

    return asyncio.run(main())


def in_a_read():
    flag = []
    thread = after_beats(lambda: flag.append(1))
    return redrive.value("slow", lambda: hash_until(flag)), thread.join()


class SlowPackage(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self):
        self.flag = []

    def find_spec(self, name, path, target=None):
        return importlib.util.spec_from_loader(name, self) if name == "slow_package" else None

    def exec_module(self, module):
        module.said = spin(self.flag)


def in_an_import():
    sys.meta_path.append(package := SlowPackage())
    after_beats(lambda: package.flag.append(1))
    import slow_package

    sys.meta_path.remove(package), sys.modules.pop("slow_package")
    return slow_package.said


def left_behind():
    flag = []
    threading.Thread(target=lambda: (flag.append(1), spin(STOP)), daemon=True).start()
    time.sleep(0.01)
    return flag


STOP = []
# Opened within a run, a file has no descriptor on replay.
LOCKS = [os.open(__file__, os.O_RDONLY) for _ in range(2)]


async def serve(agent):
    return await redrive.arecord(agent, id=agent.__name__)


def result_of(mode, agent):
    if mode == "plain":
        return asyncio.run(agent()) if agent is served else agent()
    if mode == "replay":
        return redrive.replay(agent.__name__).result
    run = asyncio.run(serve(agent)) if agent is served else redrive.record(agent, id=agent.__name__)
    expected = ["the agent left"] if agent is left_behind else []
    assert [note.partition(" main/")[0] for note in run.notes] == expected, run.notes
    return run.result


if __name__ == "__main__":
    for name in sys.argv[2:]:
        print(name, file=sys.stderr)
        print("result", name, json.dumps(result_of(sys.argv[1], globals()[name])))
    STOP.append(1)
