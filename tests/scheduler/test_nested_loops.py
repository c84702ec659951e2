"""nest_asyncio, and other ways of taking a loop over."""

import shutil
import sys
from pathlib import Path

import pytest

needs_nesting = pytest.mark.skipif(sys.version_info >= (3, 14), reason="needs Python 3.13 or earlier")


@needs_nesting
@pytest.mark.parametrize(
    "agents",
    ["late inside on_a_thread", "late served", "first outside served in_a_notebook", "before outside inside"],
)
def test_a_nested_loop_does_what_it_does_unrecorded_and_replays(project, agents):
    shutil.copy(Path(__file__).with_name("nesting.py"), project.folder)
    modes = "plain", "record", "replay"
    plain, recorded, replayed = (project.python("nesting.py", mode, *agents.split()) for mode in modes)
    assert "FIRST" in plain.stdout
    assert plain.stdout == recorded.stdout == replayed.stdout


TAKEN_OVER = """
    import asyncio, redrive

    @redrive.tool(effect="read")
    async def look_up():
        return await asyncio.sleep(0.001, "found")

    async def main():
        await asyncio.sleep(0.001)
        return await look_up()

    def run_until_complete(loop, coroutine):
        task = loop.create_task(coroutine)
        asyncio._set_running_loop(loop)
        while not task.done():
            asyncio.BaseEventLoop._run_once(loop)
        return task.result()

    loop = asyncio.new_event_loop()
    {change}
    print(loop.run_until_complete(main()))
"""


def test_a_loop_with_another_round_still_replays(project):
    project.write(
        "agent.py", TAKEN_OVER.format(change="type(loop)._run_once = asyncio.BaseEventLoop._run_once")
    )
    assert project.redrive("record", "agent.py").stdout == "found\n"
    assert project.redrive("replay", "last").stdout == "found\n"


def test_a_loop_that_is_run_by_other_means_works_and_is_a_leak(project):
    project.write("agent.py", TAKEN_OVER.format(change="type(loop).run_until_complete = run_until_complete"))
    recorded = project.redrive("record", "agent.py")
    assert recorded.stdout == "found\n"
    assert "running an event loop by other means" in recorded.stderr
    assert "Refused: running an event loop" in project.redrive("replay", "last", expect=1).stderr
