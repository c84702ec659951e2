"""Every tiny agent in agents/ is recorded in one process, and replayed in another with no world.

It also runs under plain Python, and must end with the same code, output and files as when it is recorded.
Words in square brackets in an agent's docstring change what is expected of it:

    [varies]       prints other numbers and tokens each time, so only the rest of its output is compared
    [erratic]      varies in more than that, so only its exit code and the names of its files are compared
    [racy]         is erratic, and its recordings must differ in the order of their admissions
    [warns]        is not fully replayable, though not so that it shows
    [exit N]       ends with that code
    [since V]      uses what Python has only from that version
    [edit A -> B]  must diverge once A is replaced by B in its last line that has it
"""

import ast
import re
import shutil
import sys
from pathlib import Path

import pytest

from redrive.store.events import Encoded
from redrive.store.runs import Store
from support import outcomes
from support.commands import checked_events
from support.provider import MockProvider

AGENTS = Path(__file__).parent / "agents"
# Only the recording has these.
SETTINGS = {"REGION": "eu-west", "TZ": "<+0545>-5:45", "LC_ALL": "C.UTF-8"}
# Each racy agent has thousands of likely orders, so three recordings never all agree by chance.
MOST_RECORDINGS = 3
# These run in new interpreters: one agent for each runtime, and those about how a process starts or ends.
COLD = {
    "asyncio/r3_sub_agents",
    "threads/pool",
    "trio/r3_sub_agents",
    "http/r8_keys",
    "world/r13_memory_file",
}
COLD |= {f"sync/{name}" for name in ("finalizers", "own_streams", "set_of_strings", "time_zone_and_locale")}


def admissions(events):
    return [(each.kind, each.task) for each in events if each.kind in ("chunk", "result", "timer")]


def everything_in(events):
    fields = [value for event in events for value in event.data.values()]
    return b"".join(value if isinstance(value, Encoded) else ascii(value).encode() for value in fields)


def comparable(done, project, words):
    found = outcomes.outcome(done, project.folder)
    if "ledger.txt" in found["files"]:
        # Bodies that run at once write to it in any order.
        found["files"]["ledger.txt"] = sorted(found["files"]["ledger.txt"][1].splitlines())
    if words.keys() & {"varies", "erratic", "racy"}:
        found["files"] = list(map(outcomes.without_numbers, found["files"]))
    for stream in ("stdout", "stderr"):
        if words.keys() & {"erratic", "racy"}:
            del found[stream]
        elif "varies" in words:
            found[stream] = outcomes.without_numbers(found[stream])
    return found


@pytest.mark.parametrize(
    "path", sorted(AGENTS.glob("*/*.py")), ids=lambda path: f"{path.parent.name}/{path.stem}"
)
def test_agent(path, project):
    source = path.read_text(encoding="utf-8")
    words = dict(re.findall(r"\[(\w+) ?(.*?)\]", ast.get_docstring(ast.parse(source))))
    assert words.keys() <= {"varies", "erratic", "racy", "exit", "edit", "warns", "since"}
    if sys.version_info < tuple(map(int, words.get("since", "3").split("."))):
        pytest.skip(f"needs Python {words['since']}")
    if f"{path.parent.name}/{path.stem}" not in COLD:
        project.hurried(to_exit=path.parent.name == "http")
    shutil.copy(AGENTS / "kit.py", project.folder)
    project.write("agent.py", source)
    ledger, code = project.folder / "ledger.txt", int(words.get("exit", 0))

    printed, orders = {}, []
    with MockProvider() as server:
        env = {**server.env, **SETTINGS}
        plain = comparable(project.python("agent.py", env=env, expect=code), project, words)
        for id in "abc"[: MOST_RECORDINGS if "racy" in words else 1]:
            outcomes.clear(project.folder, keep=("agent.py", "kit.py"))
            recording = project.redrive("record", "--id", id, "agent.py", env=env, expect=code)
            assert ("not fully replayable" in recording.stderr) == ("warns" in words), recording.stderr
            assert comparable(recording, project, words) == plain
            printed[id] = recording.stdout
            ledger.unlink(missing_ok=True)
            with Store(project.store).open(id) as log:
                events = checked_events(log)
            for secret in (server.env["OPENAI_API_KEY"], server.env["ANTHROPIC_API_KEY"], *server.issued):
                assert secret.encode() not in everything_in(events)
            orders.append(admissions(events))
            if orders[-1] != orders[0]:
                break
    assert "racy" not in words or orders[-1] != orders[0]

    for id, stdout in printed.items():
        replay = project.redrive("replay", id)
        assert replay.stdout == stdout != ""
        assert "Not in the recording" not in replay.stderr
    if "edit" in words:
        old, new = words["edit"].split(" -> ")
        project.write("agent.py", new.join(source.rsplit(old, 1)))
        report = project.redrive("replay", "a", expect=1).stderr
        assert "diverged at event" in report
        assert "Exception in worker" not in report
    assert not ledger.exists()
