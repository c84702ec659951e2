"""A finding's report calls tasks and calls by the names that the user knows."""

import asyncio
import concurrent.futures

import pytest

import redrive


@redrive.tool(effect="read")
async def fetch(what, verbose=False): ...


@redrive.tool(effect="read")
def look_up(what): ...


@pytest.fixture
def swapped(tmp_path):
    """Gives the finding in which an agent's list of results comes out unsorted."""

    def explore(agent):
        fakes = {"fetch": lambda what: what, "look_up": lambda what: what}
        options = {"store": tmp_path, "backend": "asyncio", "seed": 0, "first": True, "jobs": 1}
        is_sorted = lambda run: run.result == sorted(run.result)  # noqa: E731
        [finding] = redrive.explore(agent, fakes=fakes, check=is_sorted, **options).failures
        return finding

    return explore


def without_lines(finding):
    [departure] = finding.departures
    return [line.partition(" (")[0] for line in departure.splitlines()]


async def gathered(job, *inputs):
    done = []
    await asyncio.gather(*(job(done, each) for each in inputs))
    return done


async def worker(done, what):
    done.append(await fetch(what))


def test_tasks_of_one_function_have_numbers_and_their_calls_the_arguments_that_differ(swapped):
    async def agent():
        return await gathered(worker, "milk", "tea")

    finding = swapped(agent)
    assert without_lines(finding) == [
        "worker#2 got the answer to fetch('tea')",
        "before worker#1 got the answer to fetch('milk')",
    ]
    assert ("worker#1 ← fetch('milk')", "worker#2 ← fetch('tea')") in finding.orders


def test_a_long_argument_is_shown_where_it_differs(swapped):
    async def agent():
        return await gathered(worker, *(f"{'Be brief. ' * 9}{{{each}}}\n{'Thanks. ' * 9}" for each in "ab"))

    assert (
        without_lines(swapped(agent))[0] == r"worker#2 got the answer to fetch('…brief. {b}\nThanks. Thank…')"
    )


def test_a_step_is_named_with_what_it_belongs_to(swapped):
    search = redrive.step(worker, name="search")

    async def agent():
        done = []
        desks = {"billing": "a", "shipping": "b"}
        await asyncio.gather(*(redrive.step(search, name=desk)(done, what) for desk, what in desks.items()))
        return done

    assert without_lines(swapped(agent)) == [
        "shipping/search got the answer to fetch('b')",
        "before billing/search got the answer to fetch('a')",
    ]


def test_a_job_in_a_pool_goes_by_its_function(swapped):
    def agent():
        done = []

        def billing():
            done.append(look_up("a"))

        with concurrent.futures.ThreadPoolExecutor(2) as pool:
            pool.submit(billing)
            pool.submit(lambda: shipping(done))
        return done

    def shipping(done):
        done.append(look_up("b"))

    finding = swapped(agent)
    named = {cell.split()[0] for row in finding.orders for cell in row if cell}
    assert named - {"…"} == {"billing", "shipping"}
