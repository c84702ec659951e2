"""DBOS on SQLite: an agent is a workflow, and a tool a step."""

import asyncio
import time
from pathlib import Path
from typing import Any

import sqlalchemy
from dbos import DBOS, SetWorkflowID
from recorders import Bare, Tool
from works import Agent, Job


class Dbos(Bare):
    sees_http = False

    def __init__(self, store: Path, *, synced: bool) -> None:
        super().__init__(store, synced=synced)

        @sqlalchemy.event.listens_for(sqlalchemy.Engine, "connect")
        def set_durability(connection: Any, record: object) -> None:
            connection.execute("PRAGMA journal_mode=WAL")
            connection.execute(f"PRAGMA synchronous={'FULL' if synced else 'NORMAL'}")

        @DBOS.workflow()
        def blocking(job: Job) -> tuple[Any, float]:
            agent, began = job.agent(self), time.perf_counter()
            return agent(), time.perf_counter() - began

        @DBOS.workflow()
        async def waiting(job: Job) -> tuple[Any, float]:
            agent, began = job.agent(self), time.perf_counter()
            return await agent(), time.perf_counter() - began

        self._blocking, self._waiting = blocking, waiting
        # One loop for good: DBOS gives it its own pool, which closing the loop would shut down.
        self._runner = asyncio.Runner()
        url = f"sqlite:///{store}/dbos.sqlite"
        DBOS(config={"name": "costs", "system_database_url": url, "enable_otlp": False, "log_level": "ERROR"})
        DBOS.launch()

    def tool(self, function: Tool) -> Tool:
        return DBOS.step()(function)

    def record(self, agent: Agent, job: Job) -> Any:
        async def on_a_loop() -> Any:
            with SetWorkflowID(job.id):
                return await self._waiting(job)

        if job.runtime == "asyncio":
            return self._runner.run(on_a_loop())[0]
        with SetWorkflowID(job.id):
            return self._blocking(job)[0]

    def replay(self, agent: Agent, job: Job) -> Any:
        """A fork from past the last step. Its copying, and its wait in a queue, are not counted."""
        result, self.replay_seconds = DBOS.fork_workflow(job.id, 10**6).get_result(polling_interval_sec=0.05)
        return result
