"""Agents that call tools. Each is written once, and every recorder is given the same."""

import asyncio
import contextlib
import contextvars
import os
import pkgutil
import random
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import httpx
import trio

if TYPE_CHECKING:
    from recorders import Bare

Agent = Callable[[], Any]
# Loading certificates takes as long as thirty calls, and the server has no TLS.
CLIENT = {"base_url": os.environ["COSTS_URL"], "verify": False}
SLEEP = {"trio": trio.sleep, "asyncio": asyncio.sleep}
_dice = random.SystemRandom()


class Job(NamedTuple):
    work: str
    runtime: str
    size: int
    id: str

    def agent(self, recorder: "Bare") -> Agent:
        agent, on_a_loop = pkgutil.resolve_name(self.work)(self, recorder)
        return agent if self.runtime == "threads" else on_a_loop

    def run(self, agent: Agent) -> Any:
        if self.runtime == "trio":
            return trio.run(agent)
        return asyncio.run(agent()) if self.runtime == "asyncio" else agent()


class Orders:
    """The one tool, which is a request to the server for a recorder that sees only HTTP."""

    def __init__(self, job: Job, recorder: "Bare", *, is_slow: bool = False) -> None:
        def lookup(number: int) -> dict[str, Any]:
            if is_slow:
                time.sleep(_dice.uniform(0, 0.02))
            return {"number": number, "status": "shipped", "token": time.time_ns() % 10**9}

        async def alookup(number: int) -> dict[str, Any]:
            await sleep(_dice.uniform(0, 0.02) if is_slow else 0)
            return {"number": number, "status": "shipped", "token": time.time_ns() % 10**9}

        sleep, self._path = SLEEP.get(job.runtime), "/slow" if is_slow else "/orders"
        self._tool = recorder.sees_tools and recorder.tool(alookup if sleep else lookup)

    @contextlib.contextmanager
    def blocking(self) -> Iterator[Callable[[int], Any]]:
        if self._tool:
            yield self._tool
            return
        with httpx.Client(**CLIENT) as client:
            yield lambda number: client.get(f"{self._path}/{number}").json()

    @contextlib.asynccontextmanager
    async def waiting(self) -> AsyncIterator[Callable[[int], Any]]:
        async def get(number: int) -> Any:
            return (await client.get(f"{self._path}/{number}")).json()

        if self._tool:
            yield self._tool
            return
        async with httpx.AsyncClient(**CLIENT) as client:
            yield get


def calls(job: Job, recorder: "Bare") -> tuple[Agent, Agent]:
    orders = Orders(job, recorder)

    def agent() -> int:
        with orders.blocking() as tool:
            return sum(tool(number)["token"] for number in range(job.size))

    async def on_a_loop() -> int:
        total = 0
        async with orders.waiting() as tool:
            for number in range(job.size):
                total += (await tool(number))["token"]
        return total

    return agent, on_a_loop


def unbroken(job: Job, recorder: "Bare") -> tuple[Agent, Agent]:
    """Two events a turn, as in `calls`, with nothing to wait for: clocks, or a tool that returns at once."""

    def agent() -> int:
        return sum(time.time_ns() % 1000 for _ in range(2 * job.size))

    async def lookup(number: int) -> int:
        return time.time_ns() % 1000

    async def on_a_loop() -> int:
        total = 0
        for number in range(job.size):
            total += await tool(number)
        return total

    tool = recorder.tool(lookup)
    return agent, on_a_loop


def tasks(job: Job, recorder: "Bare", *, is_slow: bool = False) -> tuple[Agent, Agent]:
    """All start at once and make two calls. The result is the order in which they heard the answers."""
    orders = Orders(job, recorder, is_slow=is_slow)

    def agent() -> list[int]:
        def task(number: int) -> None:
            with recorder.span(str(number)):
                for call in (2 * number, 2 * number + 1):
                    token = tool(call)["token"]
                    heard.extend((call, token))

        heard: list[int] = []
        with orders.blocking() as tool:
            _in_threads(task, range(job.size))
        return heard

    async def on_a_loop() -> list[int]:
        async def task(number: int) -> None:
            with recorder.span(str(number)):
                for call in (2 * number, 2 * number + 1):
                    token = (await tool(call))["token"]
                    heard.extend((call, token))

        heard: list[int] = []
        async with orders.waiting() as tool:
            if job.runtime == "asyncio":
                await asyncio.gather(*map(task, range(job.size)))
            else:
                async with trio.open_nursery() as nursery:
                    for number in range(job.size):
                        nursery.start_soon(task, number)
        return heard

    return agent, on_a_loop


def race(job: Job, recorder: "Bare") -> tuple[Agent, Agent]:
    return tasks(job, recorder, is_slow=True)


def _in_threads(task: Callable[[int], None], numbers: Iterable[int]) -> None:
    # The peers keep their place in context variables.
    threads = [threading.Thread(target=contextvars.copy_context().run, args=(task, n)) for n in numbers]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
