"""LangGraph's functional API on its SQLite checkpointer: an agent is an entrypoint, and a tool a task."""

import asyncio
import inspect
from typing import Any

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.func import entrypoint, task
from langgraph.types import Command, interrupt
from recorders import Bare, Tool
from works import Agent, Job


class LangGraph(Bare):
    """A recording ends in an interrupt, so that resuming it runs the agent again on the saved results."""

    sees_http = False

    def tool(self, function: Tool) -> Tool:
        begin = task(function)
        return begin if inspect.iscoroutinefunction(function) else lambda *args: begin(*args).result()

    def record(self, agent: Agent, job: Job) -> Any:
        return self._invoke(agent, job, "start")["__interrupt__"][0].value

    def replay(self, agent: Agent, job: Job) -> Any:
        return self._invoke(agent, job, Command(resume=True))

    def _invoke(self, agent: Agent, job: Job, given: object) -> Any:
        file = str(self.store / "checkpoints.sqlite")
        pragma = f"PRAGMA synchronous={'FULL' if self.synced else 'NORMAL'}"
        options = {
            "config": {"configurable": {"thread_id": job.id}},
            "durability": "sync" if self.synced else "async",
        }

        def blocking(given: object) -> Any:
            interrupt(result := agent())
            return result

        async def waiting(given: object) -> Any:
            interrupt(result := await agent())
            return result

        async def on_a_loop() -> Any:
            async with AsyncSqliteSaver.from_conn_string(file) as saver:
                await saver.conn.execute(pragma)
                return await entrypoint(saver)(waiting).ainvoke(given, **options)

        if job.runtime == "asyncio":
            return asyncio.run(on_a_loop())
        with SqliteSaver.from_conn_string(file) as saver:
            saver.conn.execute(pragma)
            return entrypoint(saver)(blocking).invoke(given, **options)
