"""A finding beside its recording, with the events that changed places."""

import pytest
from playwright.sync_api import expect

from support.browser import button, viewer
from support.commands import Project

RACES = """\
import asyncio, sys, threading
import redrive

@redrive.tool(effect="read")
async def fetch(seconds):
    await asyncio.sleep(seconds)

@redrive.tool
async def refund():
    await asyncio.sleep(0.001)

async def answers():
    order = []

    async def quick():
        order.append(await fetch(0) or "quick")

    @redrive.step(name="<b>slow</b>")
    async def slow():
        order.append(await fetch(0.2) or "slow")

    await asyncio.gather(quick(), slow())
    assert order == ["quick", "slow"]

async def refunds():
    done = []

    async def desk(seconds):
        await fetch(seconds)
        if not done:
            done.append(await refund())

    await asyncio.gather(desk(0), desk(0.2))

def threads():
    lock, seen = threading.Lock(), []

    def writer():
        for half in range(2):
            with lock:
                seen.append(half)

    def reader():
        with lock:
            seen.append("read")

    both = [threading.Thread(target=each) for each in (writer, reader)]
    [each.start() for each in both]
    [each.join() for each in both]
    assert seen != [0, "read", 1]

threads() if sys.argv[1] == "threads" else asyncio.run(globals()[sys.argv[1]]())
"""


@pytest.fixture(scope="module")
def races(tmp_path_factory):
    """A viewer's address. Each race has a run of its name, and a finding with "-found" added."""
    project = Project(tmp_path_factory.mktemp("findings")).hurried()
    project.write("agent.py", RACES)
    for race in ("answers", "refunds", "threads"):
        project.redrive("record", "--id", race, "agent.py", race)
        project.redrive(*f"explore {race} --id {race}-found --first --seed 0 --jobs 1".split(), expect=1)
    with viewer(project) as url:
        yield url


def expect_marks(page, side, marks):
    """`marks` has the task and the badge of each marked event on one side, from the top."""
    halves = page.locator(f".aligned .row > .half:nth-child({1 + 2 * side}):has(.swap)")
    expect(halves.locator(".task")).to_have_text([task for task, _ in marks])
    expect(halves.locator(".swap")).to_have_text([badge for _, badge in marks])


@pytest.mark.parametrize("recording", [0, 1])
def test_both_answers_are_marked_on_both_sides(races, page, recording):
    page.goto(races + ("&run=answers&with=answers-found", "&run=answers-found&with=answers")[recording])
    marks = [("quick", "overtaken"), ("slow/<b>slow</b>", "ahead")]
    expect_marks(page, recording, marks)
    expect_marks(page, 1 - recording, marks[::-1])
    expect(page.locator(".departures li")).to_have_text(
        ["slow/<b>slow</b>'s answer to fetch went ahead of quick's answer to fetch"]
    )
    button(page, "quick's answer to fetch").click()
    expect(page.locator(".row[aria-selected=true] .swap").first).to_have_text("overtaken")


def test_a_call_is_marked_if_the_finding_ends_before_its_answer(races, page):
    page.goto(f"{races}&run=refunds-found")
    page.get_by_role("link", name="compare", exact=True).click()
    expect_marks(page, 0, [("desk#1", "overtaken"), ("desk#2", "ahead")])
    expect_marks(page, 1, [("desk#1", "left waiting"), ("desk#2", "ahead")])


def test_a_thread_switch_marks_what_each_thread_did_next(races, page):
    page.goto(f"{races}&run=threads&with=threads-found")
    marks = [("writer", "overtaken"), ("reader", "ahead")]
    expect_marks(page, 0, marks)
    expect_marks(page, 1, marks[::-1])


def test_nothing_is_marked_beside_another_run(races, page):
    page.goto(f"{races}&run=refunds&with=answers-found")
    expect(page.locator(".row.is-first")).to_be_visible()
    expect(page.locator(".swap, .departures")).to_have_count(0)
