"""What the agent does to shared state while an answer waits is not undone by that answer. [erratic]"""

import asyncio
import types

import kit

import redrive
from redrive.engine.tools.dispatch import offering
from redrive.engine.tools.mutations import ContextChanges

state = types.SimpleNamespace(log=[], table={"gone": 0})


@redrive.tool
async def note(name, gate):
    kit.touch()
    await gate.wait()
    state.log.append(name)
    state.table[name] = state.table.pop("gone", 1)


async def use(name, gate):
    with offering(ContextChanges("note", state=state)):
        await note(name, gate)
    state.log.append(f"after {name}")


@redrive.tool
async def release(gate):
    gate.set()


async def main():
    gate = asyncio.Event()
    await asyncio.gather(use("a", gate), use("b", gate), release(gate))
    print(state)


asyncio.run(main())
