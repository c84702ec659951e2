"""Seeded random concurrent programs, and the interpreter that runs them as an agent.

`python programs.py record|replay|cut FIRST LAST trio|asyncio|threads` does that for those seeds, and prints
a trace of each.
"""

import asyncio
import itertools
import json
import random
import sys
import threading
import time

import trio
from other_programs import OnAsyncio, OnThreads
from world import WORLD_IS_ON, blocking, call, jitter, stream

import redrive
from redrive._hooks import hooks
from redrive.engine import recorder
from redrive.engine.logs.recording import Lookahead
from redrive.engine.program import entry
from redrive.store.runs import Store

LEAVES = ["call", "call", "call", "quick", "blocking", "fail", "stream", "sleep", "yield", "draw", "bump"]
LEAVES += ["send", "receive", "wait", "set", "shielded", "cancel"]
BLOCKS = ["spawn", "spawn", "timeout", "lock", "shield", "thread"]
IN_THREADS = ["blocking", "sleep", "yield", "draw", "bump", "locked", "back"]


def generate(dice, depth=0):
    steps = []
    for _ in range(dice.randint(1, 4)):
        kind = "spawn" if depth == 0 else dice.choice(BLOCKS if dice.random() < 0.6 / depth else LEAVES)
        if kind == "spawn":
            steps.append([kind, [generate(dice, depth + 1) for _ in range(dice.randint(2, 3))]])
        elif kind == "thread":
            steps.append([kind, dice.choices(IN_THREADS, k=3)])
        else:
            steps.append([kind, generate(dice, depth + 1) if kind in BLOCKS else None])
    return steps


class Machine:
    """Every call is told how long the trace is, so a change of order is a change of arguments."""

    def __init__(self):
        self.trace, self.total = [], 0
        self.lock, self.event, self.thread_lock = trio.Lock(), trio.Event(), threading.Lock()
        self.sender, self.receiver = trio.open_memory_channel(1)

    async def run(self, name, steps, scope):
        for kind, inside in steps:
            try:
                value = await (self.block if kind in BLOCKS else self.leaf)(name, kind, inside, scope)
            except (LookupError, trio.Cancelled) as error:
                self.trace.append([name, kind, type(error).__name__])
                if isinstance(error, trio.Cancelled):
                    raise
            else:
                self.trace.append([name, kind, value])

    async def block(self, name, kind, inside, scope):
        if kind == "spawn":
            async with trio.open_nursery() as nursery:
                for number, steps in enumerate(inside):
                    nursery.start_soon(self.run, f"{name}.{number}", steps, nursery.cancel_scope)
        elif kind == "thread":
            await trio.to_thread.run_sync(self.in_thread, name, inside)
        else:
            with trio.move_on_after(jitter() * 3, shield=kind == "shield") as inner:
                if kind == "lock" and self.lock.statistics().owner is not trio.lowlevel.current_task():
                    async with self.lock:
                        await self.run(name, inside, inner)
                else:
                    await self.run(name, inside, inner)
            return inner.cancelled_caught

    async def leaf(self, name, kind, _, scope):
        match kind:
            case "call" | "quick" | "fail" | "shielded":
                return await call(len(self.trace), kind)
            case "blocking":
                return blocking(len(self.trace))
            case "stream":
                return [[chunk, len(self.trace)] async for chunk in stream(len(self.trace))]
            case "sleep" | "yield":
                return await trio.sleep(jitter() if kind == "sleep" else 0)
            case "draw":
                return [random.random(), time.time()]
            case "bump":
                seen = self.total
                await trio.sleep(0)
                self.total = seen + 1
                return self.total
            case "set":
                return self.event.set()
            case "cancel":
                return scope.cancel()
        with trio.move_on_after(jitter()):
            if kind == "send":
                return await self.sender.send(name)
            return await (self.receiver.receive() if kind == "receive" else self.event.wait())

    def in_thread(self, name, kinds):
        for kind in kinds:
            if kind == "locked":
                with self.thread_lock:
                    value = blocking(len(self.trace))
            elif kind == "back":
                value = trio.from_thread.run(call, len(self.trace), "call")
            elif kind in ("sleep", "yield"):
                value = time.sleep(jitter() if kind == "sleep" else 0)
            else:
                self.total += 1
                value = blocking(self.total) if kind == "blocking" else random.random()
            self.trace.append([name, kind, value])


def agent(seed, runtime):
    if runtime == "trio":
        trio.run((machine := Machine()).run, "main", PROGRAMS[seed], trio.CancelScope())
    elif runtime == "asyncio":
        asyncio.run((machine := OnAsyncio()).run("main", PROGRAMS[seed], bool))
    else:
        (machine := OnThreads([])).run("main", PROGRAMS[seed])
    return machine.trace


class AtRandom:
    def pick(self, runnable):
        return random.randrange(len(runnable))


def record(seed, runtime):
    if seed % 3:
        return redrive.record(agent, seed, runtime, id=f"seed{seed}").result
    # Every third program under another policy, whose choices the replay must follow.
    options = recorder.Options(Store(".redrive"), f"seed{seed}", policy=AtRandom())
    arguments = {"args": [seed, runtime], "kwargs": {}}
    with hooks():
        run = recorder.begin_recording(entry.describe(agent, "trio", options.seed), arguments, options)
        return run.drive(lambda: agent(seed, runtime)).unwrap()


def replay(seed):
    # So that even these short windows are read in pieces.
    Lookahead.ahead = (1, 3, 1000, 1000)[seed % 4]
    if sys.argv[1] == "replay":
        return redrive.replay(f"seed{seed}", in_process=True).result
    # The log as a process would have left it that was killed at a random event.
    with Store(".redrive").open(f"seed{seed}") as log:
        writer = Store(".redrive").create(f"cut{seed}", print)
        for event in itertools.islice(log.events(), random.Random(seed).randrange(1, len(log))):
            writer.append(event.kind, event.task, event.time, dict(event.data))
        writer.close()
    return redrive.replay(f"cut{seed}", in_process=True).outcome


if __name__ == "__main__":
    PROGRAMS = {seed: generate(random.Random(seed)) for seed in range(int(sys.argv[2]), int(sys.argv[3]))}
    for seed in PROGRAMS:
        print(f"seed {seed}", file=sys.stderr)
        print(json.dumps(record(seed, sys.argv[4]) if WORLD_IS_ON else replay(seed)))
