"""Edits to a recorded agent: those that a replay puts up with, and the reports on those that it does not."""

import re
import shutil

import pytest

from support.commands import Project

AGENT = """\
import logging
import os
import time

import structlog
import trio

import redrive

@redrive.tool(effect="read")
async def look(order):
    await trio.sleep(0.1)
    return {"order": order, "cents": 5}

@redrive.tool(effect="read")
async def slow():
    await trio.sleep_forever()

@redrive.tool
async def pay(order, cents):
    await trio.sleep(0.01)
    open("ledger", "a").write(f"{cents}\\n")
    return "receipt"

async def settle(order):
    began = time.time()
    with trio.move_on_after(600):
        found = await look(order)
    with trio.move_on_after(0.2):
        await slow()
    receipt = await pay(order, found["cents"])
    print("paid", receipt)
    print("since", began)

async def main():
    async with trio.open_nursery() as nursery:
        nursery.start_soon(settle, "A")
    pass  # the end

trio.run(main)
"""
BEGAN = "began = time.time()"
PAY = 'receipt = await pay(order, found["cents"])'


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("recorded")).hurried()
    project.write("agent.py", AGENT)
    project.redrive("record", "--id", "run", "agent.py")
    return project.folder


@pytest.fixture
def edited(project, recorded):
    """Replays a copy of the recorded project after edits, and checks that no body ran."""

    def replay(edits, *options, expect):
        shutil.copytree(recorded, project.folder, dirs_exist_ok=True)
        for old, new in edits.items():
            project.edit("agent.py", old, new)
        done = project.hurried().redrive("replay", "run", *options, expect=expect)
        assert (project.folder / "ledger").read_text() == "5\n"
        return done

    return replay


def place(project, text, function="settle"):
    lines = (project.folder / "agent.py").read_text().splitlines()
    return f"agent.py:{next(n for n, line in enumerate(lines, 1) if text in line)}, in {function}"


@pytest.mark.parametrize(
    "added",
    [
        'print("here")',
        'print("here", time.time(), time.strftime("%X"), time.monotonic())',
        'structlog.get_logger().info("here", order=order)',
    ],
)
def test_added_output_is_a_note_unless_strict(project, edited, added):
    edits = {BEGAN: f"{added}\n    {BEGAN}"}
    done = edited(edits, expect=0)
    assert "replayed faithfully" in done.stderr
    assert "Changed since the recording: agent.py" in done.stderr
    assert re.search("The printed output differs from event .* a new line, .*here", done.stderr)

    report = edited(edits, "--strict", expect=1).stderr
    assert f"in task main/settle#1 ({place(project, 'here')})." in report
    assert "The agent printed other output:" in report


@pytest.mark.parametrize(
    "new",
    [
        f'logging.basicConfig(format="%(asctime)s %(message)s"); logging.warning("here")\n    {BEGAN}',
        "# A comment.\n\n    began = (\n        time.time( )\n    )",
    ],
)
def test_logging_and_reformatting_hold_even_when_strict(edited, new):
    assert "printed output" not in edited({BEGAN: new}, "--strict", expect=0).stderr


def test_removed_and_changed_lines_of_output_are_told_apart(edited):
    assert (
        'a line is missing, "paid receipt\\n"' in edited({'print("paid", receipt)': "pass"}, expect=0).stderr
    )
    assert 'recorded "paid receipt\\n", now "got receipt\\n"' in edited({'"paid"': '"got"'}, expect=0).stderr


def test_a_changed_argument(project, edited):
    report = edited({'found["cents"]': "500"}, expect=1).stderr
    seq = next(event["seq"] for event in project.events() if event.get("name") == "pay")
    assert report.splitlines() == [
        f"Run run diverged at event {seq}, in task main/settle#1 ({place(project, 'await pay')}).",
        "  pay(...) was called with other arguments:",
        "    cents: recorded 5, now 500",
        "  Changed since the recording: agent.py",
        "  To see the recorded code run: redrive replay run --as-recorded",
        f"  To go on from here with the new code: redrive fork run --at {seq}",
    ]


@pytest.mark.parametrize(
    ("edits", "line", "cause"),
    [
        ({"await look(order)": '{"cents": 5}'}, "await slow", "look(...) is missing"),
        ({PAY: f'await look("B")\n    {PAY}'}, '"B"', "look(...) is an extra call"),
        ({PAY: f'{PAY}\n    await pay("B", 5)'}, '"B"', "pay(...) is an extra call"),
        ({BEGAN: f'redrive.value("flag", bool)\n    {BEGAN}'}, "flag", "flag"),
        ({BEGAN: f'os.environ.get("A_FLAG")\n    {BEGAN}'}, "A_FLAG", "A_FLAG"),
        ({"after(600)": "after(0.001)"}, "await look", "A new or shorter sleep or timeout"),
        ({"after(0.2)": "after(3000)"}, "await slow", "s longer"),
        ({"with trio.move_on_after(0.2)": "if True"}, "await slow", "this task has none now"),
    ],
)
def test_a_report_names_todays_line_and_the_cause(project, edited, edits, line, cause):
    report = edited({"import logging": "\n\nimport logging", **edits}, expect=1).stderr
    first, second = report.splitlines()[:2]
    assert re.fullmatch(
        rf"Run run diverged at event \d+, in task main/settle#1 \({place(project, line)}\)\.", first
    )
    assert cause in second
    assert "Traceback" not in report


def test_a_missing_last_call(edited):
    report = edited({PAY: 'receipt = "receipt"'}, expect=1).stderr
    assert "(recorded at agent.py:31, in settle)" in report
    assert 'pay(...) is missing: the recording calls it here, with {"order": "A", "cents": 5}.' in report


def test_a_renamed_task(edited):
    report = edited({"def settle": "def close", "soon(settle": "soon(close"}, expect=1).stderr
    assert "was it renamed?" in report
    assert "look(...) here, in task main/settle#1" in report


def test_a_new_error_is_placed_where_it_was_raised(project, edited):
    report = edited({"pass  # the end": 'raise ValueError("new")'}, expect=1).stderr
    assert f"in task main ({place(project, 'ValueError', 'main')})." in report
    assert "In the recording the agent ran to its end\n    Now it raised ValueError: new\n" in report

    report = edited({BEGAN: "1 / 0"}, expect=1).stderr
    assert f"raised ZeroDivisionError: division by zero ({place(project, '1 / 0')})" in report


@pytest.mark.parametrize(
    "swallowing",
    [
        "try:\n        await pay(order, 500)\n    except BaseException:\n        receipt = 'receipt'",
        "while True:\n        try:\n            await pay(order, 500)\n        except:\n            pass",
        "while True:\n        try:\n            await pay(order, 500)\n        except: time.sleep(1)",
    ],
)
def test_an_agent_cannot_swallow_its_divergence(edited, swallowing):
    report = edited({PAY: swallowing}, expect=1).stderr
    assert "cents: recorded 5, now 500" in report
    assert "Traceback" not in report


def test_other_output_from_unchanged_sources_diverges(project):
    project.write(
        "agent.py",
        """\
        import redrive
        seen = []
        redrive.tool(lambda: seen.append(1))()
        print("seen", len(seen))
        """,
    )
    project.redrive("record", "agent.py")
    report = project.redrive("replay", "last", expect=1).stderr
    assert "(agent.py:4, in <module>)" in report
    assert 'recorded "seen 1\\n", now "seen 0\\n"' in report
    assert "which a replay will not do again; return the change, or use --open" in report


def test_suspects(project):
    project.write("lib/thing-1.0.dist-info/METADATA", "")
    project.write(
        "agent.py",
        """\
        import redrive, time
        def agent():
            return {"total": 1}
        if __name__ == "__main__":
            redrive.record(agent)
        """,
    )
    lib = project.folder / "lib"
    project.python("agent.py", env={"PYTHONPATH": str(lib)})
    (lib / "thing-1.0.dist-info").rename(lib / "thing-2.0.dist-info")
    project.edit("agent.py", '{"total": 1}', '{"total": 2 if time.time() else 0}')
    report = project.redrive("replay", "last", env={"PYTHONPATH": str(lib)}, expect=1).stderr
    assert "The agent returned another result:\n    total: recorded 1, now 2\n" in report
    assert "Packages changed: thing 1.0 to 2.0" in report
    assert "The hash seed differs" in report
    assert "Not in the recording: time.time (agent.py:3, in agent), made up" in report
