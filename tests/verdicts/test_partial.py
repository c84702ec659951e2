"""What `record` and `replay` say of a run that the log holds only in part."""

import asyncio
import concurrent.futures
import contextlib
import os
import re
import resource
import signal
import threading
import time

import httpx
import pytest
import trio

import redrive

WRITES = """
import os, redrive
refund = redrive.tool(lambda cents, note="": None, name="refund")
refund(5)
"""


def test_a_run_with_a_gap_passes_nowhere(project):
    project.hurried().write("agent.py", WRITES + "refund(6, os.urandom(400_000))\nrefund(7)")
    full = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))}
    assert "not fully replayable" in project.redrive("record", "--id=run", "agent.py", **full).stderr
    said = project.redrive("replay", "run", expect=1).stderr
    assert "has a gap" in said and "faithfully" not in said
    with pytest.raises(redrive.Diverged, match="has a gap"):
        redrive.replay("run", store=project.store)
    assert not redrive.compare("run", "run", store=project.store)
    with pytest.raises(redrive.RedriveError, match="has a gap"):
        redrive.explore("run", store=project.store)
    with redrive.debug("run", store=project.store) as session:
        assert "has a gap" in " ".join(session.stop.notes)
    project.redrive("export", "run", "-o", "run.redrive")
    project.write("test_it.py", "def test_it(redrive_replay): redrive_replay('run.redrive', folder='.')")
    assert "has a gap" in project.python("-m", "pytest", "-q", expect=1).stdout


def test_a_killed_run_vouches_only_for_what_its_log_has(project):
    kill = "redrive.tool(lambda: os.kill(os.getpid(), 9), effect='read', name='die')()\n"
    project.hurried().write("agent.py", WRITES + kill + "refund(6)")
    project.redrive("record", "agent.py", expect=-9)
    said = project.redrive("replay", "last").stderr
    assert "as far as it goes" in said and "faithfully" not in said
    # A call from a task that the log lacks looks like its end, but the logged write is still to come.
    thread = "import threading; t = threading.Thread(target=refund, args=[5000]); t.start(); t.join()"
    project.edit("agent.py", "refund(5)", thread)
    project.redrive("replay", "last", expect=1)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (
            "v = [contextvars.ContextVar('v')]\n"
            "redrive.tool(lambda: v[0].set(5) and None, name='t')(); v[0].get()",
            "the tool t set the ContextVar v",
        ),
        (
            "v = threading.local()\n@redrive.tool\ndef t(): v.x = 5\nt(); v.x",
            "the tool t changed v",
        ),
        (
            "t = redrive.tool(lambda go: go and greenlet.greenlet(t).switch(False), name='t'); t(True)",
            "t(...) was called by a greenlet",
        ),
    ],
    ids=["context", "local", "greenlet"],
)
def test_record_warns_of_what_a_replay_will_not_do(project, source, words):
    project.hurried().write("agent.py", f"import contextvars, greenlet, threading, redrive\n{source}")
    warning = project.redrive("record", "agent.py").stderr.splitlines()[0]
    assert "not fully replayable" in warning and words in warning
    said = project.redrive("replay", "last", expect=1).stderr
    assert words in said and "usual causes" not in said


def test_record_warns_of_ctrl_c_in_a_computation_but_not_of_the_agents_own(project):
    project.hurried().write("agent.py", "print(flush=True)\nwhile True: pass")
    with project.start("-P", "-m", "redrive", "record", "agent.py") as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert "not fully replayable: Ctrl-C came" in process.communicate()[1]
    project.write("agent.py", "raise KeyboardInterrupt")
    assert "saw no trouble" in project.redrive("record", "agent.py", expect=-signal.SIGINT).stderr


def test_a_stream_whose_end_was_left_out_does_not_pass(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", key := os.urandom(16).hex())

    @redrive.tool(effect="read")
    def words():
        yield f"it is {key[:-2]}"
        raise ConnectionError

    def agent():
        with contextlib.suppress(ConnectionError):
            list(words())

    run = redrive.record(agent, store=tmp_path)
    with pytest.raises(
        redrive.Diverged, match=r"Not checked: what words\(...\) yielded ends as a credential"
    ):
        redrive.replay(run, agent=agent, in_process=True)


def test_a_run_that_record_warned_of_is_not_called_faithful(project):
    project.hurried().write("agent.py", "import redrive\nredrive.tool(lambda: iter([1]), name='rows')()")
    assert "not fully replayable" in project.redrive("record", "agent.py").stderr
    said = project.redrive("replay", "last").stderr
    assert "as far as its log goes" in said and "only part of what rows(...) returned" in said


class Outliving:
    """Agents that leave behind something which writes once `go` is set."""

    def __init__(self):
        self.go, self.sent = threading.Event(), threading.Event()
        self.email = redrive.tool(lambda: self.sent.set(), name="email")
        self.wait = redrive.tool(lambda: self.go.wait(), effect="read", name="wait")

    def later(self):
        self.wait()
        self.email()

    def on_a_thread(self):
        threading.Thread(target=self.later).start()

    def in_a_pool(self):
        self.pool = concurrent.futures.ThreadPoolExecutor(1)
        self.pool.submit(self.later)

    async def later_on_a_loop(self, sleep):
        while not self.go.is_set():
            await sleep(0.01)
        self.email()

    async def as_a_task(self):
        self.task = asyncio.create_task(self.later_on_a_loop(asyncio.sleep))

    async def as_a_trio_task(self):
        self.nursery.start_soon(self.later_on_a_loop, trio.sleep)


@pytest.mark.parametrize("how", ["on_a_thread", "in_a_pool", "as_a_task", "as_a_trio_task"])
def test_a_write_after_the_runs_end_happens_and_is_reported(tmp_path, caplog, how):
    shop = Outliving()

    async def serve(sleep):
        run = await redrive.arecord(getattr(shop, how), store=tmp_path)
        shop.go.set()
        while not shop.sent.is_set():
            await sleep(0.01)
        return run

    async def serve_on_trio():
        async with trio.open_nursery() as shop.nursery:
            return await serve(trio.sleep)

    run = trio.run(serve_on_trio) if "trio" in how else asyncio.run(serve(asyncio.sleep))
    assert "the write email(...) (" in caplog.text and "came after the run's end" in run.notes[-1]
    [note] = redrive.load(run).notes
    assert re.match(r"the agent left main/\S*later\w*#1 running", note)
    if "trio" not in how:
        again = redrive.replay(run, agent=getattr(Outliving(), how), in_process=True)
        assert f"Not checked: {note}" in again.notes


@pytest.mark.parametrize(
    ("schedule", "name"),
    [
        (lambda loop, sent: loop.call_later(0.01, lambda: sent.append(1)), "<lambda>"),
        (lambda loop, sent: loop.call_at(loop.time() + 0.01, sent.append, 1), "append"),
        (lambda loop, sent: loop.call_soon(lambda: sent.append(1)), "<lambda>"),
    ],
)
def test_a_callback_that_outlives_its_run_is_called_and_noted(tmp_path, schedule, name):
    async def agent():
        schedule(asyncio.get_running_loop(), sent)

    async def serve():
        run = await redrive.arecord(agent, store=tmp_path)
        while not sent:
            await asyncio.sleep(0.01)
        return run

    sent = []
    run = asyncio.run(serve())
    [note] = redrive.load(run).notes
    assert note.startswith(f"the agent left {name} scheduled")
    assert f"Not checked: {note}" in redrive.replay(run, agent=agent, in_process=True).notes


def test_a_request_after_the_runs_end_is_reported(tmp_path, server):
    async def agent():
        async def later():
            await go.wait()
            async with httpx.AsyncClient() as client:
                await client.post(f"{server.url}/orders")

        tasks.append(asyncio.create_task(later()))

    async def serve():
        run = await redrive.arecord(agent, store=tmp_path)
        go.set()
        await tasks[0]
        return run

    go, tasks = asyncio.Event(), []
    assert "a POST request" in asyncio.run(serve()).notes[-1]


def test_idle_workers_and_cancelled_tasks_are_not_spoken_of(tmp_path):
    async def agent():
        await asyncio.to_thread(time.sleep, 0)
        beat = asyncio.create_task(asyncio.sleep(9))
        await asyncio.sleep(0)
        beat.cancel()
        loop = asyncio.get_running_loop()
        loop.call_later(9, print).cancel()
        loop.call_later(9, beat.cancel)

    assert asyncio.run(redrive.arecord(agent, store=tmp_path)).notes == []
