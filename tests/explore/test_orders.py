"""Explored orders are all that the real runtime could take, and only those."""

import asyncio
import contextlib
import functools
import threading
import time

import anyio
import pytest
import trio

import redrive

BACKENDS = ["trio", "asyncio"]


@redrive.tool(effect="read")
async def fetch(name):
    raise AssertionError("A body ran.")


@redrive.tool(effect="read")
async def words(name):
    yield "A body ran."


FAKES = {"fetch": lambda name: name, "words": lambda name: (f"{name}{number}" for number in range(3))}


@pytest.fixture
def explore(tmp_path):
    return functools.partial(redrive.explore, store=tmp_path, fakes=FAKES, seed=0, runs=300, first=True)


async def together(*jobs):
    async with anyio.create_task_group() as group:
        for job in jobs:
            group.start_soon(*job)


async def finishing_order():
    order = []

    async def one(name):
        order.append(await fetch(name))

    await together(*[(one, name) for name in "abc"])
    return "".join(order)


@pytest.mark.parametrize("policy", ["random", "pct", "exhaustive"])
def test_each_policy_reaches_the_reverse_order(explore, policy):
    report = explore(finishing_order, policy=policy, check=lambda run: run.result != "cba")
    [finding] = report.failures
    assert len(finding.departures) == 2


def test_a_seed_gives_the_same_schedules_on_any_number_of_processes(explore):
    def outcome(**options):
        report = explore(finishing_order, runs=20, first=False, policy="random", **options)
        return report.distinct, [(each.found_after, each.schedules) for each in report.failures]

    check = {"check": lambda run: run.result[0] == "a"}
    assert outcome(jobs=1, **check) == outcome(jobs=3, **check) != outcome(seed=1, **check)


async def starting_order():
    order = []

    async def one(name):
        order.append(name)

    await together(*[(one, name) for name in "abc"])
    assert order == list("abc")


def test_asyncio_keeps_its_ready_queue_in_order_and_trio_does_not(explore):
    assert explore(starting_order, backend="asyncio").verdict == "exhausted"
    assert explore(starting_order, backend="trio").verdict == "failed"


async def two_streams():
    heard = []

    async def listen(name):
        async for word in words(name):
            heard.append(word)

    await together((listen, "a"), (listen, "b"))
    assert sorted(heard, key=lambda word: word[0]) == ["a0", "a1", "a2", "b0", "b1", "b2"]
    return " ".join(heard)


def test_streams_interleave_and_each_keeps_its_order(explore):
    assert explore(two_streams, backend="asyncio", runs=40).failures == []
    assert explore(two_streams, check=lambda run: "b0 b1 a0" not in run.result).verdict == "failed"


async def sleepers():
    order = []

    async def sleep(seconds):
        await anyio.sleep(seconds)
        order.append(seconds)

    await together((sleep, 3600), (sleep, 60), (fetch, "a"))
    assert order == [60, 3600]


@pytest.mark.parametrize("backend", BACKENDS)
def test_timers_fire_in_deadline_order(explore, backend):
    assert explore(sleepers, backend=backend).verdict == "exhausted"


async def hurried():
    with anyio.fail_after(5), contextlib.suppress(ConnectionError):
        await fetch("a")


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_timeout_that_did_not_fire_fires_only_with_faults(explore, backend):
    assert explore(hurried, backend=backend).verdict == "exhausted"
    [finding] = explore(hurried, backend=backend, faults=True).failures
    assert finding.error.startswith("TimeoutError") and "timed out" in finding.departures[0]


def set_up_too_late():
    ready, box = threading.Event(), []
    thread = threading.Thread(target=lambda: ready.wait() and box[0])
    thread.start()
    time.sleep(0.01)
    ready.set()
    box.append("value")
    thread.join()


def started_too_soon():
    box = []
    thread = threading.Thread(target=lambda: box[0])
    thread.start()
    box.append("value")
    thread.join()


@pytest.mark.parametrize("agent", [set_up_too_late, started_too_soon])
def test_a_thread_may_run_as_soon_as_it_is_started_or_woken(explore, agent):
    [finding] = explore(agent).failures
    assert finding.error.startswith("IndexError") and finding.unconfirmed is None


async def forgotten_task(kept):
    box = []

    async def use():
        await fetch("b")
        return box[0]

    async def fill():
        box.append(await fetch("a"))

    kept(tasks := [asyncio.create_task(fill()), asyncio.create_task(use())])
    await asyncio.wait(tasks)


@pytest.mark.parametrize("kept", [len, [].append], ids=["dropped", "still held"])
def test_an_exception_that_nobody_awaits_is_a_failure(explore, kept):
    async def agent():
        await forgotten_task(kept)

    [finding] = explore(agent, backend="asyncio").failures
    assert finding.error.startswith("IndexError")


async def polls_for_a_flag():
    flags = []

    async def first():
        await fetch("a")
        flags.clear()

    async def second():
        flags.append(await fetch("b"))

    await together((first,), (second,))
    while not flags:
        await trio.sleep(0)


def test_polling_for_ever_is_a_failure(explore):
    [finding] = explore(polls_for_a_flag).failures
    assert finding.error.startswith("Livelock")


async def two_bugs():
    order = await finishing_order()
    if order[0] == "b":
        raise KeyError(order)
    if order[0] == "c":
        raise ValueError(order)


def test_each_distinct_failure_is_reported_once_with_one_departure(explore):
    report = explore(two_bugs, backend="asyncio", first=False, runs=40, policy="random", id="bug")
    assert sorted(each.error.partition(":")[0] for each in report.failures) == ["KeyError", "ValueError"]
    assert [each.run for each in report.failures] == ["bug", "bug-2"]
    assert all(len(each.departures) == 1 < each.schedules for each in report.failures)
