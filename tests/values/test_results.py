"""When a replay's copy cannot stand in for a tool's own object, `record` says so, and the replay is loud."""

import asyncio
import resource
import sys

import numpy
import pydantic
import pytest

import redrive
from redrive.engine.sources.replay.verdict_builder import MovedPaths
from redrive.engine.values.as_printed import AsPrinted
from redrive.store import codec
from redrive.store.codec.sizes import headroom
from support import odd_things
from support.odd_things import by_chunk, by_tool, by_value, change, echo, held, inside, new


@pytest.fixture
def record(tmp_path):
    odd_things.kept.clear()
    odd_things.done.clear()
    return lambda agent: redrive.record(agent, store=tmp_path)


class Page(pydantic.BaseModel):
    _client: object = pydantic.PrivateAttr(default_factory=object)


GRID = numpy.zeros(4)


@redrive.tool
def growing():
    so_far = []
    for number in range(2):
        so_far.append(number)
        yield {"all": so_far}


def undone():
    cart = by_tool(held, "list")
    cart.append("tea")
    echo(None)
    cart.pop()


@redrive.tool
async def slowly():
    await asyncio.sleep(0)
    return inside("list")


async def changed_while_it_waits():
    task = asyncio.create_task(slowly())
    await asyncio.sleep(0)
    while "list" not in odd_things.kept:
        await asyncio.sleep(0)
    change(odd_things.kept["list"])
    await task


def compared():
    return by_tool(held, "list") is by_tool(held, "list")


@pytest.mark.parametrize(
    ("agent", "said"),
    [
        (lambda: change(by_tool(held, "list")), "the list from by_tool(...) is held elsewhere too"),
        (lambda: change(by_value(inside, "record")), "the Order from value record is held elsewhere too"),
        (lambda: change(by_tool(new, "twice")), "has since been changed"),
        (lambda: echo(mine := [1]).append(mine[0]), "has since been changed"),
        (lambda: redrive.tool(lambda: GRID[:2])().__iadd__(1), "the ndarray from"),
        (lambda: list(growing()), "the list from growing(...)"),
        (lambda: asyncio.run(changed_while_it_waits()), "the list from slowly(...)"),
        (undone, "has since been changed"),
        (compared, "compared compares with `is`"),
        (lambda: by_tool(inside, "user"), "known by its identity"),
        (lambda: by_tool(new, "zone"), "its time zone, Summer, is logged as a fixed offset"),
        (lambda: by_tool(new, "counts"), "the factory of a defaultdict is not logged"),
        (lambda: redrive.tool(lambda: Page())(), "the object in it is logged by its type alone"),
        (lambda: by_chunk(inside, "lock"), "at value.part cannot be logged"),
        (lambda: by_tool(new, "cycle"), "it contains itself"),
    ],
)
def test_record_says_why_a_copy_cannot_stand_in(record, agent, said):
    run = record(agent)
    assert run.outcome == "ok"
    assert [note for note in run.notes if said in note], run.notes


@pytest.mark.parametrize("kind", ["row", "ticket", "proxy", "page", "generator", "lease"])
def test_logging_a_value_runs_none_of_its_code(record, kind):
    run = record(lambda: [echo(by_tool(held, kind))])
    assert run.result[0] is odd_things.kept[kind]
    assert odd_things.done == [] and getattr(run.result[0], "count", 0) != 1


def test_a_snapshot_makes_no_copy_to_finalize():
    odd_things.done.clear()
    lease = odd_things.Lease([1])
    before, snapshot = codec.encode([lease]), codec.snapshot(lease)
    lease.lines.clear()
    assert codec.encode([snapshot]) == before
    del snapshot
    assert odd_things.done == []


class Settings:
    def __init__(self, password):
        self.password = password

    def __repr__(self):
        return f"Settings({self.password})"


def test_a_credential_in_the_text_of_what_cannot_be_logged_is_hidden(record):
    run = record(lambda: redrive.tool(lambda: Settings("correct-horse-" + "battery"), name="load")())
    assert repr(run.calls()[0].result).startswith("Settings(__secret_password")


USING = """\
import threading, redrive
class Table:
    def __len__(self): return 2
    def __repr__(self): self.printed = True; return "table"
table = redrive.tool(lambda: [Table()], name="connect")()[0]
print(redrive.tool(lambda: "paid", name="pay")())
try:
    {}
except Exception:
    pass
print("went on")
"""


@pytest.mark.parametrize("use", ["table.name", "len(table)", "repr(table)"])
def test_a_replay_goes_on_until_the_agent_uses_what_was_not_logged(project, use):
    project.hurried().write("agent.py", USING.format(use))
    recorded = project.redrive("record", "agent.py")
    assert "the __main__.Table at value[0] cannot be logged" in recorded.stderr
    replayed = project.redrive("replay", "last", expect=1)
    assert replayed.stdout == "paid\n"
    assert "(agent.py:8, in <module>)" in replayed.stderr
    assert "using the __main__.Table that could not be logged" in replayed.stderr


def test_a_resumed_run_stops_there_too(project):
    killed = 'redrive.tool(lambda: os.getenv("AGAIN") or os.kill(os.getpid(), 9), effect="read")()\ntry:'
    project.hurried().write("agent.py", "import os\n" + USING.format("table.name").replace("try:", killed))
    project.redrive("record", "agent.py", expect=-9)
    resumed = project.redrive("resume", "last", env={"AGAIN": "1"}, expect=1)
    assert "went on" not in resumed.stdout
    assert "the run was stopped for using the __main__.Table" in resumed.stderr


def test_what_an_older_run_logged_as_it_prints_still_does():
    stand_in = codec.decode(codec.encode(AsPrinted(["pandas.DataFrame", "text", "form"])), imports=True)
    assert (str(stand_in), repr(stand_in), type(stand_in).__name__) == ("text", "form", "DataFrame")


def test_an_older_runs_traceback_may_have_frames_of_redrive():
    ours = '  File "/lib/redrive/engine/run/calls.py", line 154, in ask\n    answer.unwrap()\n    ^^^\n'
    theirs = '  File "agent.py", line 3, in run\n    int(text)\nValueError\n'
    assert MovedPaths(str.__eq__).alike(ours + theirs, theirs)
    assert not MovedPaths(str.__eq__).alike(ours + theirs, theirs.replace("int", "float"))


LARGE = """\
import sys, redrive
make = {"items": lambda: [b"%1000d" % n for n in range(60_000)], "text": lambda: ("é" * 60_000_000,)}
make["rows"] = lambda: [{"password": None}, *({"n": n} for n in range(400_000))]
get = redrive.tool(lambda: make[sys.argv[1]](), name="get")
count = redrive.tool(lambda value: len(value), name="count")
print(count(make[sys.argv[1]]() if sys.argv[2:] else get()))
"""


def memory_of(mebibytes):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_DATA, (mebibytes << 20,) * 2)}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
@pytest.mark.parametrize("args", [["items"], ["text"], ["rows"], ["items", "as an argument"]])
def test_a_value_that_is_too_large_costs_itself_and_not_the_process(project, args):
    project.hurried().write("agent.py", LARGE)
    recorded = project.redrive("record", "agent.py", *args, **memory_of(190))
    assert recorded.stdout in ("60000\n", "1\n", "400001\n")
    assert "gap" not in recorded.stderr and "too little memory" in recorded.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
@pytest.mark.parametrize("line", ["print(text)", "open('out', 'w').write(text)"])
def test_output_that_is_too_large_costs_itself_and_not_the_process(project, line):
    project.hurried().write("agent.py", f"text = 'x' * 60_000_000\n{line}")
    recorded = project.redrive("record", "agent.py", **memory_of(200))
    assert len(recorded.stdout.strip() or (project.folder / "out").read_text()) == 60_000_000
    assert "gap" not in recorded.stderr and "is not logged" in recorded.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_a_replay_that_runs_out_of_memory_says_so(project):
    project.hurried().write("agent.py", LARGE)
    project.redrive("record", "agent.py", "items")
    for mebibytes in (100, 300):
        said = project.redrive("replay", "last", expect=2, **memory_of(mebibytes)).stderr
        assert said.startswith("redrive: ran out of memory") and said.count("\n") == 1


@pytest.mark.parametrize(
    ("line", "folder", "names"),
    [
        ("0::/pod/agent", "pod", ("memory.max", "memory.current", "inactive_file")),
        (
            "4:memory:/host/id",
            "memory",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
        ),
    ],
)
def test_a_containers_limit_counts_but_not_its_cached_files(tmp_path, line, folder, names):
    group = f"sys/fs/cgroup/{folder}"
    files = {
        "proc/self/cgroup": f"{line}\n",
        "proc/meminfo": "MemAvailable:    9 kB\n",
        "sys/fs/cgroup/pod/agent/memory.max": "max\n",
        f"{group}/{names[0]}": "1000\n",
        f"{group}/{names[1]}": "900\n",
        f"{group}/memory.stat": f"anon 600\n{names[2]} 300\n",
    }
    assert headroom(tmp_path) == float("inf")
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert headroom(tmp_path) == 400
