"""Whatever is wrong with a run or a bundle, a command says it in one line and exits 2."""

import contextlib
import re
import shutil

import pytest

import redrive
from redrive.cli.commands import redrive as command_line
from redrive.store import codec
from redrive.store.events import REQUIRED
from redrive.store.runs import LogFailed, Store
from support.commands import Project

AGENT = """\
import time, trio, redrive

@redrive.model("m")
def complete(prompt):
    print("thinking")
    yield "a"
    raise ValueError(prompt)

@redrive.step
async def main():
    redrive.tag("key", "value")
    await trio.sleep(0.001)
    try:
        list(complete("p"))
    except ValueError:
        print(time.time())
        import helper

trio.run(main)
"""


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("sound")).hurried()
    project.write("agent.py", AGENT)
    project.write("helper.py", "import redrive; redrive.tool(lambda: 1)()")
    project.redrive("record", "--id", "run", "agent.py")
    project.redrive("export", "run", "-o", "run.redrive")
    return project


@pytest.fixture
def here(project, sound, monkeypatch, capfd):
    """Runs a command on a copy of the sound run, in this process, since there are hundreds of them."""
    shutil.copytree(sound.folder, project.folder, dirs_exist_ok=True)
    monkeypatch.chdir(project.folder)
    monkeypatch.delenv("REDRIVE_STORE", raising=False)

    def run(*args):
        monkeypatch.setattr("sys.argv", ["redrive", *args])
        with pytest.raises(SystemExit) as exit:
            command_line.run()
        return exit.value.code, *capfd.readouterr()

    return run


def refused(here, ref):
    """The cause, which must be the same from every command."""
    commands = [("show", ref), ("show", ref, "--json"), ("export", ref, "-o", "copy.redrive")]
    if ref.endswith(".redrive"):
        commands.append(("import", ref, "--id", "copy"))
    with pytest.raises(redrive.RedriveError) as error:
        redrive.load(ref)
    with pytest.raises(redrive.RedriveError):
        redrive.replay(ref)
    for command in commands:
        assert here(*command) == (2, "", f"redrive: {error.value}\n")
    return str(error.value)


def flip(data):
    return bytes(byte ^ (at % 97 == 96) for at, byte in enumerate(data))


DAMAGE = {
    "missing": None,
    "empty": lambda data: b"",
    "cut": lambda data: data[: len(data) // 2],
    "corrupted": flip,
    "newer": lambda data: data.replace(b" 1\n", b" 2\n", 1),
}


@pytest.mark.parametrize(
    ("file", "damage"),
    [
        (file, damage)
        for file in ("run.redrive", ".redrive/runs/run/data.mdb", ".redrive/runs/run/state")
        for damage in DAMAGE
        if (file[-3:], damage) != ("mdb", "newer")
    ],
)
def test_damaged_files(project, here, file, damage):
    path = project.folder / file
    if DAMAGE[damage]:
        path.write_bytes(DAMAGE[damage](path.read_bytes()))
    else:
        path.unlink()
    ref = file if file == "run.redrive" else "last"
    cause = refused(here, ref)
    assert ("upgrade" in cause.lower()) == (damage == "newer")
    assert project.redrive("replay", ref, expect=2).stderr == f"redrive: {cause}\n"
    if ref == "last":
        assert "unreadable" in here("ls")[1]
        assert here("rm", "run")[0] == 0


def test_no_such_run(here):
    assert "There is no run 'other'" in refused(here, "other")
    assert here("rm", "other")[0] == 2


def rewritten(id, seq, change):
    """Stores the sound run with one event's fields changed, and valid hashes."""
    store = Store(".redrive")
    with store.open("run") as log, contextlib.closing(store.create(id, print)) as writer:
        for event in log.events():
            data = change(dict(event.data)) if event.seq == seq else dict(event.data)
            writer.append(event.kind, event.task, event.time, data)


def test_newer_scheduling_rules(project, here):
    rewritten("newer", 0, lambda data: data | {"rules": 99})
    cause = refused(here, "newer")
    assert "scheduling rules 99" in cause
    assert project.redrive("replay", "newer", expect=2).stderr == f"redrive: {cause}\n"


def test_a_missing_field_is_named(project, here):
    rewritten("bad", 0, lambda data: data | {"entry": {"kind": "script"}})
    assert refused(here, "bad") == "Run bad is damaged: event 0 (start) has no valid 'entry'."
    assert len(project.redrive("replay", "bad", expect=2).stderr.splitlines()) == 1


@pytest.mark.parametrize("wrong", [..., None, -1, "x", [1], {"x": 1}, codec.encode([[1]])], ids=repr)
def test_no_field_missing_or_of_the_wrong_type_causes_a_traceback(here, wrong):
    with Store(".redrive").open("run") as log:
        fields = [(event, field) for event in log.events() for field in event.data]
    refusals = 0
    for event, field in fields:
        id = f"{event.seq}-{event.kind}-{field}"
        try:
            rewritten(id, event.seq, lambda data: without(data, field) | replaced(field, wrong))  # noqa: B023
        except LogFailed:
            # The store's own reader refuses these too.
            assert field in REQUIRED[event.kind]
            continue
        code, _, stderr = here("show", id, "--all")
        assert (code, len(stderr.splitlines())) in ((0, 0), (2, 1)), id
        refusals += code == 2
        try:
            redrive.replay(id)
        except redrive.Diverged as diverged:
            # The agent's own values may be anything, and it may stumble on them.
            assert field == "value" or not re.search("(Key|Type|Attribute)Error", str(diverged)), id
        except redrive.RedriveError as error:
            assert "\n" not in str(error)
        here("rm", id)
    assert refusals > 10


def without(data, field):
    return {name: value for name, value in data.items() if name != field}


def replaced(field, value):
    return {} if value is ... else {field: value}
