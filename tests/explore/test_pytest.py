"""The pytest plugin, and the tests that `redrive pin` writes."""

import re
import shutil

import pytest

from support import bugs
from support.commands import Project

# Other plugins take seconds to load.
ONLY_OURS = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": "redrive.pytest_plugin"}
MARKED = """
import asyncio
import pytest
import redrive

@redrive.tool(effect="read")
async def price(item):
    raise AssertionError("A body ran.")

@pytest.fixture
def basket():
    return {"total": 0}

explored = pytest.mark.redrive_explore(runs=20, fakes={"price": lambda item: len(item)})

@explored
async def test_sum(basket):
    basket["total"] += sum(await asyncio.gather(price("tea"), price("milk")))
    assert basket["total"] == 7

@explored
async def test_first():
    tasks = [asyncio.create_task(price(item)) for item in ("tea", "milk")]
    first = await next(asyncio.as_completed(tasks))
    assert first == 3

@pytest.mark.redrive_explore
async def test_without_fakes():
    await price("tea")
"""


def run_pytest(project, *args, **options):
    return project.python(
        "-m", "pytest", "-q", "-p", "no:cacheprovider", *args, env=ONLY_OURS, **options
    ).stdout


def test_a_marked_function_is_explored_and_its_seed_printed(project):
    project.write("test_shop.py", MARKED)
    said = project.python("-m", "pytest", "-q", "--redrive-seed", 7, expect=1).stdout
    assert "2 failed, 1 passed" in said
    assert re.search(r"test_sum: Exhausted.* with seed 7", said)
    assert "assert 4 == 3" in said and "pytest --redrive-seed 7" in said
    assert "test_without_fakes cannot be explored: no fake gives price(...)" in said


@pytest.mark.parametrize("bug", ["b4_asyncio", "b7_threads", "b11_threads"])
def test_a_pinned_finding_fails_until_the_fix_in_another_checkout(bug, project, tmp_path):
    run = bugs.record_passing(project, bug)
    [finding] = bugs.explore(project, bug, run, "--first", "--seed", 0)["failures"]
    project.redrive("pin", finding["run"], "tests")
    shutil.rmtree(project.store)
    clone = Project(shutil.move(project.folder, tmp_path / "clone")).hurried()
    said = run_pytest(clone, "--redrive-runs", 1, expect=1, cwd=clone.folder / "tests")
    assert finding["error"].partition(" (")[0] in said
    clone.edit("lag.py", '"fixed" in sys.argv', "True")
    assert "1 passed" in run_pytest(clone, "--redrive-runs", 20)


def test_a_pinned_run_that_failed_fails_until_the_fix(project):
    project.write("agent.py", 'import random\nassert random.random() > 1, \'too \\x1b\\n low """\'')
    project.redrive("record", "--id", "1.bad", "agent.py", expect=1)
    project.redrive("pin", "1.bad", "my tests")
    assert "AssertionError: too" in run_pytest(project, expect=1)
    project.edit("agent.py", "> 1", "< 1")
    assert "1 passed" in run_pytest(project)


def test_a_pinned_run_that_passed_must_still_replay(project):
    project.write("agent.py", "import redrive\nredrive.tool(lambda cents: None)(5)")
    project.redrive("record", "--id", "good", "agent.py")
    project.redrive("pin", "good", "tests")
    assert "1 passed" in run_pytest(project)
    project.edit("agent.py", "(5)", "(500)")
    assert "cents: recorded 5, now 500" in run_pytest(project, expect=1)


def test_pin_replaces_no_file_that_differs(project):
    project.write("agent.py", "")
    project.redrive("record", "--id", "good", "agent.py")
    test = project.write("tests/test_good.py", "mine")
    assert (
        "test_good.py exists, with other content" in project.redrive("pin", "good", "tests", expect=2).stderr
    )
    assert [each.read_text() for each in test.parent.iterdir()] == ["mine"]
    assert "cannot be written" in project.redrive("pin", "good", "agent.py", expect=2).stderr
