"""Nothing is found in the fixes that people really make, and each stays answerable."""

import asyncio
import contextlib
import datetime
import functools
import threading
import time
import uuid

import pytest

import redrive

LEDGER = []


@redrive.tool
async def pay(cents, key=None):
    await asyncio.sleep(0.001)
    LEDGER.append(cents)


@redrive.tool
async def add(key):
    await asyncio.sleep(0.001)


@redrive.tool(effect="read")
async def is_paid():
    await asyncio.sleep(0.001)
    return bool(LEDGER)


@redrive.tool(effect="read")
async def ask(what, seconds=0.001, note=""):
    await asyncio.sleep(seconds)
    return what


@pytest.fixture
def explore(tmp_path):
    def explore(agent, *args, **options):
        LEDGER.clear()
        run = redrive.record(agent, *args, store=tmp_path, backend="asyncio")
        assert run.outcome == "ok"
        return redrive.explore(run, store=tmp_path, **{"seed": 0, "runs": 20, "jobs": 1, **options})

    return explore


async def retries(how):
    await ask("plan")
    for _ in range(2):
        if how.startswith("checks") and await is_paid():
            break
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(
                add(key="a") if how == "adds" else pay(5, "k" if how == "keyed" else None), 5
            )
            break
    if how == "checks twice":
        await is_paid()


@pytest.mark.parametrize("how", ["keyed", "checks", "checks twice"])
def test_a_safe_retry_may_pass_on_other_faults(explore, how):
    report = explore(retries, how, faults=True)
    assert report.failures == [] and "fails only with --strict" in report.notes[0]
    assert (report.unanswered > 0) == (how == "checks")


def test_a_key_in_first_place_makes_no_retry_safe(explore):
    report = explore(retries, "adds", faults=True, strict=True)
    assert [each.kind for each in report.failures] == ["repeated write", "unhandled fault"]


async def stamps(is_echoed):
    began, jobs = time.perf_counter(), ["a", "b", "c"]

    async def work():
        while jobs:
            id, job = uuid.uuid4(), jobs.pop()
            note = f"{id} at {datetime.datetime.now()}, {time.time()}"
            await ask(f"{job} {id}" if is_echoed else job, 0.02 if job == "b" else 0.001, note)

    await asyncio.gather(work(), work())
    return f"took {time.perf_counter() - began:.6f} s"


def test_times_and_ids_that_the_agent_drew_make_no_other_question_or_result(explore):
    report = explore(stamps, False, same_outcome=True)
    assert (report.failures, report.unanswered) == ([], 0) and report.explored > 2
    assert explore(stamps, True).assumed > 0


async def guarded(cancels):
    async def act():
        await ask("plan", 0.1)
        if not guard.done():
            await pay(5)

    guard, acting = asyncio.create_task(ask("is it safe")), asyncio.create_task(act())
    await guard
    if cancels:
        acting.cancel()
    await asyncio.wait([acting])


def test_a_check_may_object_to_a_new_write_but_not_to_half_a_run(explore, tmp_path):
    [finding] = explore(guarded, False, check=lambda run: not run.calls("pay")).failures
    assert "objects to pay(...)" in finding.details[0] and finding.unconfirmed is None
    assert [each.status for each in redrive.load(finding.run, store=tmp_path).calls("pay")] == ["attempted"]
    [finding] = explore(guarded, False, check=lambda run: run.result is None).failures
    assert finding.kind == "new write"


def test_a_call_that_was_cancelled_when_recorded_gets_another_answer_of_its_tool(explore):
    [finding] = explore(guarded, True).failures
    assert finding.kind == "new write" and "ask(...) is answered as with other" in finding.assumed[0]


async def gives_up():
    checking = asyncio.create_task(is_paid())
    await asyncio.sleep(0)
    checking.cancel()
    await asyncio.gather(checking, ask("anything"), return_exceptions=True)


def test_a_cancelled_call_whose_tool_never_answered_leaves_the_search_open(explore):
    report = explore(gives_up)
    assert report.verdict == "not_found" and "is_paid(...)" in report.notes[0]


def counts(rounds):
    total = [0]

    def count():
        mine = 0
        for _ in range(rounds):
            mine += len(total)
        total[0] += mine

    threads = [threading.Thread(target=count) for _ in range(2)]
    for each in threads:
        each.start()
    for each in threads:
        each.join()
    assert total[0] == 2 * rounds


def test_a_race_after_a_long_loop_is_still_found(tmp_path):
    agent = functools.partial(counts, 60)
    report = redrive.explore(agent, store=tmp_path, preempt=True, policy="exhaustive", first=True, jobs=1)
    assert [each.unconfirmed for each in report.failures] == [None]
