"""Objects' addresses differ in every process, and are no divergence. Numbers that are data still are."""

import pytest

from redrive.engine.sources.replay.addresses import as_recorded

AGENT = """
    import asyncio, pathlib, sys, threading, weakref
    import redrive, rich.console

    class Cart:
        def total(self): pass

    @redrive.tool(effect="read")
    def ask(prompt): return "fine"

    cart, other = Cart(), Cart()
    print(object(), cart.total, lambda: 0, (n for n in "a"), [].append, weakref.ref(cart))
    print(threading.Lock(), asyncio.Event(), [Cart() for _ in range(3)], sep="\\n", flush=True)
    sys.stdout.buffer.write(f"{cart}\\n".encode())
    rich.console.Console(width=26, force_terminal=True).print(repr(cart), repr(other))
    print(ask(f"What is in {cart}?"), cart, end="")
    pathlib.Path("notes.txt").write_text(f"emptied {cart}")
"""


@pytest.fixture
def recording(project):
    project.write("agent.py", AGENT)
    # Forks of one server would agree on many addresses.
    return project.redrive("record", "agent.py", cold=True)


def test_a_replay_prints_the_recorded_addresses_and_only_an_edited_write_is_in_doubt(project, recording):
    replay = project.redrive("replay", "last", "--strict", cold=True)
    assert replay.stdout == recording.stdout and "faithfully" in replay.stderr
    project.edit("agent.py", "emptied {cart}", "emptied {other}")
    said = project.redrive("replay", "last", expect=1).stderr
    assert "writes an object's address" in said and "faithfully" not in said
    project.edit("agent.py", "What is in {cart}", "What is in {object()}")
    assert "ask(...) was called with other arguments" in project.redrive("replay", "last", expect=1).stderr


@pytest.mark.parametrize("use", ["print", "redrive.tool(len)"])
def test_a_changed_number_that_is_data_diverges(project, use):
    project.write("agent.py", f"import redrive\n{use}(f'{{object()}} <Breakpoint at {{0x401000:#x}}>')")
    project.redrive("record", "agent.py")
    project.edit("agent.py", "0x401000", "0x402000")
    assert "0x402000" in project.redrive("replay", "last", "--strict", expect=1).stderr


@pytest.mark.parametrize(
    ("recorded", "now"),
    [
        ("fault at 0x6e3a5c001230", "fault at 0x6e3a5c001240"),
        ("<Block object at 0x6e3a5c001230>", "<Block object at 0x6e3a5c001240>"),
        ("<Op at 0x401000>", "<Op at 0x402000>"),
        ("key 0x7f3a5c001230", f"key {id(AGENT):#x}"),
        ("<Op at 0x401000>", f"<Op at {id(AGENT):#x}>"),
        ("<Byte at 0x7f3a5c001230>", f"<Byte at {id(AGENT) + 1:#x}>"),
    ],
    ids=["elsewhere", "like a repr", "small", "no repr", "was data", "unaligned"],
)
def test_what_is_not_taken_for_an_address(recorded, now):
    assert as_recorded(recorded, now) == now


def test_the_address_of_a_dead_object_is_one():
    now = repr([object() for _ in range(500_000)][250_000])
    assert as_recorded("<object object at 0x7f3a5c001230>", now) == "<object object at 0x7f3a5c001230>"
