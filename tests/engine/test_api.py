"""The Python API within one process."""

import asyncio
import concurrent.futures
import contextlib
import functools
import inspect
import os
import random
import time

import pytest
import structlog
import trio

import redrive

bodies = []


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("REDRIVE_STORE", "REDRIVE_DISABLE"):
        monkeypatch.delenv(name, raising=False)
    bodies.clear()


@redrive.tool
async def pay(order, cents=5):
    bodies.append(order)
    await trio.sleep(random.random() / 1000)
    if cents < 0:
        raise ValueError("negative")
    return order, random.random()


async def agent(order, cents=5):
    redrive.tag("order", order)
    receipts = []

    async def settle():
        receipts.append(await pay(order, cents))

    async with trio.open_nursery() as nursery:
        nursery.start_soon(settle)
        nursery.start_soon(settle)
    return receipts


def test_record_load_and_replay():
    run = redrive.record(agent, "A", id="mine", tags={"team": 7})
    loaded = redrive.load("last")
    assert (loaded.id, loaded.outcome, loaded.tags) == ("mine", "ok", {"team": "7", "order": "A"})
    assert loaded.result == run.result == redrive.replay("mi").result
    assert bodies == ["A", "A"]
    assert {call.result for call in run.calls("pay")} == set(run.result)
    assert [(call.args, call.status) for call in run.calls()] == [({"order": "A", "cents": 5}, "ok")] * 2
    events = run.events()
    assert (events[0].kind, events[-1].kind, events[-1].value) == ("start", "end", run.result)
    assert [event.seq for event in events] == list(range(len(events)))


def test_result_raises_what_the_agent_raised():
    run = redrive.record(pay, "A", -1)
    for each in (run, redrive.load(run.id), redrive.replay(run)):
        with pytest.raises(ValueError, match="negative"):
            _ = each.result
    assert run.outcome == "failed"


def test_diverged_gets_past_an_agent_that_swallows_everything():
    async def stubborn(order):
        with contextlib.suppress(BaseException):
            await pay(order, 500)

    run = redrive.record(pay, "A")
    with pytest.raises(redrive.Diverged, match="cents: recorded 5, now 500") as caught:
        redrive.replay(run.id, agent=stubborn)
    assert (caught.value.run, caught.value.seq, caught.value.task) == (run.id, 1, "main")


class Desk:
    async def handle(self, order):
        return await agent(order)

    __call__ = handle


@pytest.mark.parametrize(
    "form", [Desk().handle, Desk(), lambda order: agent(order), functools.partial(agent, cents=9)]
)
def test_any_callable_is_an_agent(form):
    run = redrive.record(form, "A")
    assert redrive.replay(run).result == redrive.replay(run, agent=form).result == run.result


def test_a_partial_given_to_replay_replaces_the_recorded_ones_arguments():
    run = redrive.record(functools.partial(agent, "A"), 9)
    assert redrive.replay(run, agent=functools.partial(agent, "A")).result == run.result
    with pytest.raises(redrive.Diverged, match='order: recorded "A", now "B"'):
        redrive.replay(run, agent=functools.partial(agent, "B"))


def test_areplay_from_trio_and_asyncio():
    run = redrive.record(agent, "A")
    assert trio.run(redrive.areplay, run.id).result == run.result
    assert asyncio.run(redrive.areplay(run.id)).result == run.result
    other = functools.partial(agent, cents=1)
    with pytest.raises(redrive.Diverged):
        asyncio.run(redrive.areplay(run.id, agent=other))
    with pytest.raises(redrive.Diverged):
        trio.run(functools.partial(redrive.areplay, run.id, agent=other))


def test_what_is_no_agent_is_refused():
    def generator():
        yield

    for wrong in ("agent", generator):
        with pytest.raises(TypeError):
            redrive.record(wrong)
    assert os.listdir() == []


def test_record_inside_a_running_loop_says_what_to_do():
    async def host():
        with pytest.raises(redrive.RedriveError, match=r"await redrive\.arecord"):
            redrive.record(agent, "A")
        return await trio.to_thread.run_sync(redrive.record, agent, "A")

    assert trio.run(host).outcome == "ok"


def test_disabled(monkeypatch):
    monkeypatch.setenv("REDRIVE_DISABLE", "1")
    assert redrive.record(pay, "A").result[0] == "A"
    assert os.listdir() == []


def test_a_registered_type_comes_back():
    class Money:
        __slots__ = ("cents",)

        def __init__(self, cents):
            self.cents = cents

    redrive.register(Money, lambda money: money.cents, Money)
    run = redrive.record(lambda: redrive.tool(lambda: Money(random.randrange(10**9)))())
    assert redrive.replay(run).result.cents == run.result.cents


@pytest.mark.parametrize(
    "decorator", [redrive.tool, redrive.tool(effect="read"), redrive.model("m"), redrive.step]
)
def test_outside_a_run_decorators_change_nothing(decorator):
    token = object()

    def plain(a: int, *, b: str = "b") -> object:
        """Its words."""
        return token

    def generator():
        yield token

    async def coroutine():
        return token

    async def async_generator():
        yield token

    async def results():
        return [await decorator(coroutine)(), *[each async for each in decorator(async_generator)()]]

    assert [decorator(plain)(1), *decorator(generator)(), *asyncio.run(results())] == [token] * 4
    kinds = (inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction)
    for function in (plain, generator, coroutine, async_generator):
        for look in (*kinds, inspect.signature, inspect.getdoc):
            assert look(decorator(function)) == look(function)
    assert redrive.value("flag", lambda: token) is token
    assert os.listdir() == []


def test_structlog_lines_carry_the_run_and_repeat_on_replay(capsys):
    stamp = structlog.processors.TimeStamper()
    processors = [redrive.add_run_context, stamp, structlog.processors.KeyValueRenderer()]
    log = structlog.wrap_logger(structlog.PrintLogger(), processors=processors)

    def logging_agent():
        redrive.tool(lambda: log.info("in the body"))()
        log.info("after")

    run = redrive.record(logging_agent)
    body, after = lines = capsys.readouterr().out.splitlines()
    result = next(event for event in run.events() if event.kind == "result")
    assert f"run='{run.id}' task='main' seq={result.call} " in body
    assert f"run='{run.id}' task='main' seq={result.seq} " in after
    redrive.replay(run)
    assert capsys.readouterr().out.splitlines() == lines
    assert redrive.add_run_context(None, "info", {}) == {}


def test_runs_at_once_on_threads_leave_the_process_as_it_was():
    def round_trip(order):
        run = redrive.record(agent, order)
        return run.result, redrive.replay(run).result

    before = dict(os.environ), time.tzname
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        for order, (recorded, replayed) in enumerate(pool.map(round_trip, range(32))):
            assert recorded == replayed and recorded[0][0] == order
    assert len(bodies) == 64
    assert (dict(os.environ), time.tzname) == before


def test_200_runs_leave_no_descriptor_or_thread(project):
    """In a process of its own: here each run would keep every test module as its sources."""
    project.write(
        "runs.py",
        """
        import gc, os, random, threading, redrive, trio

        @redrive.tool
        async def pay(order):
            await trio.sleep(random.random() / 1000)
            return order, random.random()

        async def agent(order):
            async with trio.open_nursery() as nursery:
                nursery.start_soon(pay, order)
                nursery.start_soon(pay, order)

        def held():
            return len(os.listdir("/dev/fd")), set(threading.enumerate())

        redrive.replay(redrive.record(agent, "warm"))
        gc.collect()
        descriptors, threads = held()
        runs = [redrive.replay(redrive.record(agent, number)) for number in range(200)]
        print(held()[0] <= descriptors, held()[1] <= threads, len({run.id for run in runs}))
        """,
    )
    assert project.python("runs.py").stdout == "True True 200\n"


def test_a_variable_may_go_while_a_run_begins(monkeypatch):
    """As when a replay on another thread puts the host's environment back."""
    monkeypatch.setenv("FLEETING", "1")
    decode = os.environ.decodekey

    def vanishing(name):
        os.environb.pop(b"FLEETING", None)
        return decode(name)

    monkeypatch.setattr(os.environ, "decodekey", vanishing)
    assert redrive.record(int).result == 0
