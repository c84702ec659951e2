"""The search spends its schedules where tasks conflict, and shrinking is bounded."""

import asyncio
import functools
import random

import pytest

import redrive
from redrive.engine.explore import shrinking
from redrive.engine.explore.failures import Failure
from redrive.engine.explore.job import Outcome, Survey
from redrive.engine.explore.strategies import Branch, Frontier, Node
from redrive.engine.sources.reorder import recorded_calls
from redrive.engine.sources.reorder.choices import Departure, Label, Moment
from support import bugs


@redrive.tool(effect="read")
async def get(key):
    raise AssertionError("A body ran.")


@redrive.tool(effect="write")
async def put(key):
    raise AssertionError("A body ran.")


@pytest.fixture
def explore(tmp_path):
    fakes = {"get": lambda key: 0, "put": lambda key: None}
    return functools.partial(redrive.explore, store=tmp_path, fakes=fakes, backend="asyncio", first=True)


async def two_of_forty_share_a_key():
    written = []

    async def work(number):
        await put("shared" if number in (17, 31) else f"key-{number}")
        written.append(number)

    await asyncio.gather(*map(work, range(40)))
    assert written.index(17) < written.index(31)


def test_tasks_that_conflict_are_swapped_first(explore):
    [finding] = explore(two_of_forty_share_a_key, policy="exhaustive", runs=5, jobs=1).failures
    assert finding.found_after == 2


async def a_race_on_memory_beside_a_conflict():
    order = []

    async def work(name, call):
        await call
        order.append(name)

    await asyncio.gather(work("a", put("k")), work("b", put("k")), work("c", get("x")), work("d", get("y")))
    assert order.index("c") < order.index("d")


def test_tasks_that_do_not_conflict_are_still_swapped(explore):
    assert explore(a_race_on_memory_beside_a_conflict, policy="exhaustive", runs=30, jobs=1).failures


def test_a_wide_search_is_the_same_on_any_number_of_processes(explore):
    def outcome(jobs):
        report = explore(two_of_forty_share_a_key, seed=3, runs=16, first=False, jobs=jobs)
        return report.distinct, [
            (each.found_after, each.schedules, each.departures) for each in report.failures
        ]

    assert outcome(1) == outcome(2)


@pytest.mark.parametrize("bug", ["b9_trio", "b9_threads"])
def test_a_race_among_a_hundred_tasks_is_found_soon_and_shrunk(bug, project):
    run = bugs.record_passing(project, bug)
    [finding] = bugs.explore(project, bug, run, "--first", "--seed", 0)["failures"]
    assert finding["found_after"] <= 100 and len(finding["departures"]) <= 3


def departure(number):
    return Departure(Label("main/a", "turn", number), Label("main/b", "turn", number))


def test_the_frontier_claims_no_cost_that_it_has_not_handed_out():
    rng, frontier = random.Random(0), Frontier()
    found = [Branch(rng.randint(1, 2), rng.randint(1, 9), Moment.TURN, departure(n)) for n in range(30)]
    frontier.add(Node(), found, 20)
    left = {each.departure: each.cost for each in found}
    while frontier:
        del left[frontier.pop(likeliest=rng.random() < 0.5).departures[0]]
        assert frontier.covered() < min(left.values(), default=float("inf"))


class FailsWith:
    """A runner whose schedules fail if they have all of some departures. Each has many branches."""

    def __init__(self, needed):
        self.needed, self.schedules = set(needed), 0

    def outcome(self, departures):
        failure = Failure("exception", "", "") if self.needed <= set(departures) else None
        branches = [Branch(1, 1, Moment.TURN, departure(-number)) for number in range(1, 50)]
        return Outcome(failure=failure, departures=departures, branches=branches)

    def run(self, plans):
        self.schedules += len(plans)
        return [self.outcome(plan.departures) for plan in plans]


@pytest.mark.parametrize("needed", [[7], [3, 90, 150], range(200)], ids=["one", "three", "all"])
def test_shrinking_keeps_what_is_needed_within_its_budget(needed):
    runner = FailsWith(map(departure, needed))
    shrunk = shrinking.shrink(runner, Survey(), runner.outcome(tuple(map(departure, range(200)))))
    assert set(shrunk.departures) == runner.needed
    assert runner.schedules <= shrinking.BUDGET


STAMPED = """\
import asyncio, time, redrive

@redrive.tool(effect="write")
async def note(text):
    await asyncio.sleep(0.001)

async def work(name):
    for _ in range(20):
        await note(f"{name} at {time.time()}")

async def main():
    await asyncio.gather(work("a"), work("b"))

asyncio.run(main())
"""


def test_a_call_with_a_timestamp_is_found_without_comparing_it_with_every_other(project, monkeypatch):
    (project.folder / "agent.py").write_text(STAMPED)
    project.redrive("record", "--id", "stamped", "agent.py")
    monkeypatch.chdir(project.folder)
    monkeypatch.setattr(recorded_calls, "changed_fields", lambda *_: 1 / 0)
    report = redrive.explore("stamped", store=project.store, policy="random", seed=0, runs=4, jobs=1)
    assert report.distinct > 1 and not report.failures and not report.unanswered
