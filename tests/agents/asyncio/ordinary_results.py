"""No warning is given of a new result that the agent changes, nor of a shared one that it only reads."""

import asyncio
import dataclasses
import enum
from concurrent.futures import ThreadPoolExecutor

import anyio
import kit
import pydantic

import redrive


class State(enum.Enum):
    OPEN = object()


@dataclasses.dataclass(eq=False)
class Line:
    notes: list


class Order(pydantic.BaseModel):
    notes: list = []


ORDERS = {1: {"notes": ["fragile"], "state": State.OPEN}}


def new():
    kit.touch()
    return {"notes": [], "line": Line([]), "order": Order(), "sizes": (1, 2), "of": ORDERS[1]}


@redrive.tool(effect="read")
async def load(way):
    if way == "thread":
        return await asyncio.to_thread(new)
    if way == "finished thread":
        with ThreadPoolExecutor(1) as pool:
            job = pool.submit(new)
        return await asyncio.wrap_future(job)
    if way == "anyio":
        return await anyio.to_thread.run_sync(new)
    if way == "gather":
        return (await asyncio.gather(asyncio.to_thread(new), asyncio.sleep(0)))[0]
    if way == "group":
        async with asyncio.TaskGroup() as group:
            task = group.create_task(asyncio.to_thread(new))
        return task.result()
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(new).result()


@redrive.tool(effect="read")
def rows():
    found = [new(), new()]
    yield from found


def use(result):
    result["seen"] = True
    for notes in (result["notes"], result["line"].notes, result["order"].notes):
        notes.append("mine")
    print(result["notes"], result["of"]["notes"])


async def main():
    for way in ("thread", "finished thread", "anyio", "gather", "group", "pool") * 4:
        use(result := await load(way))
        assert result is not None and result["of"]["state"] is State.OPEN and type(result) is dict
    use(redrive.value("new", new))
    for row in rows():
        use(row)


asyncio.run(main())
