"""Each recorder behind one interface, set up as its own manual says. Each imports only its own library."""

import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from works import Agent, Job

Tool = Callable[..., Any]


class Bare:
    """No recorder. With `synced`, a call must be on disk before the agent goes on."""

    sees_tools = sees_http = True
    # Set by one whose replay also waits for something else.
    replay_seconds: float | None = None

    def __init__(self, store: Path, *, synced: bool) -> None:
        self.store, self.synced = store, synced

    def tool(self, function: Tool) -> Tool:
        return function

    def span(self, name: str) -> contextlib.AbstractContextManager[object]:
        """Around each of the tasks that run at once."""
        return contextlib.nullcontext()

    def record(self, agent: Agent, job: Job) -> Any:
        return job.run(agent)


class BareHttp(Bare):
    sees_tools = False


class Lmdb(Bare):
    """The floor under a write: two synced commits, with no agent."""

    def record(self, agent: Agent, job: Job) -> None:
        import lmdb

        with lmdb.open(str(self.store / job.id), sync=True) as database:
            for number in range(2 * job.size):
                with database.begin(write=True) as transaction:
                    transaction.put(number.to_bytes(8), bytes(100))


class Redrive(Bare):
    def tool(self, function: Tool) -> Tool:
        import redrive

        return redrive.tool(function, effect="write" if self.synced else "read")

    def record(self, agent: Agent, job: Job) -> Any:
        import redrive

        backend = None if job.runtime == "threads" else job.runtime
        run = redrive.record(agent, store=self.store, id=job.id, backend=backend)
        assert not run.notes, run.notes
        return run.result

    def replay(self, agent: Agent, job: Job) -> Any:
        import redrive

        return redrive.replay(job.id, store=self.store, agent=agent).result


class Reeltime(Bare):
    def tool(self, function: Tool) -> Tool:
        import reeltime

        return reeltime.tool(function)

    def span(self, name: str) -> contextlib.AbstractContextManager[object]:
        import reeltime

        return reeltime.span(name)

    def record(self, agent: Agent, job: Job) -> Any:
        import reeltime

        with reeltime.session(run_id=job.id.upper(), tape_dir=self.store):
            return job.run(agent)

    def replay(self, agent: Agent, job: Job) -> Any:
        import reeltime

        with reeltime.session("replay", replay=job.id.upper(), tape_dir=self.store):
            return job.run(agent)


class Vcrpy(BareHttp):
    def cassette(self, job: Job, mode: str) -> contextlib.AbstractContextManager[object]:
        import vcr

        return vcr.use_cassette(str(self.store / f"{job.id}.yaml"), record_mode=mode)

    def record(self, agent: Agent, job: Job) -> Any:
        with self.cassette(job, "once"):
            return job.run(agent)

    def replay(self, agent: Agent, job: Job) -> Any:
        with self.cassette(job, "none"):
            return job.run(agent)


class Cassetter(Vcrpy):
    def cassette(self, job: Job, mode: str) -> contextlib.AbstractContextManager[object]:
        import cassetter

        return cassetter.use_cassette(str(self.store / f"{job.id}.yaml"), record_mode=mode)


class Retrace(Bare):
    """It records whole processes, so the job runs in this file as a script."""

    def record(self, agent: Agent, job: Job) -> Any:
        recording = f"{job.id}.retrace"
        return json.loads(self._run("retracepython", "--recording", recording, __file__, json.dumps(job)))

    def replay(self, agent: Agent, job: Job) -> Any:
        self._run("replay", "--recording", f"{job.id}.retrace", "--extract")
        [process] = (self.store / f"{job.id}.d").glob("*.bin")
        return json.loads(self._run("replay", str(process)))

    def _run(self, program: str, *args: str) -> bytes:
        command = [Path(sys.executable).with_name(program), *args]
        # Unlike Python, it does not put a script's folder on the path.
        variables = os.environ | {"PYTHONPATH": os.path.dirname(__file__)}
        return subprocess.check_output(command, env=variables, stdin=subprocess.DEVNULL, timeout=20)


if __name__ == "__main__":
    _job = Job(*json.loads(sys.argv[1]))
    print(json.dumps(_job.run(_job.agent(Bare(Path(), synced=False)))))
