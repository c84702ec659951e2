"""`redrive debug` with `--ex` or a pipe, and `breakpoint()` under `replay`."""

import pytest

from support.example_runs import QUIET


def piped(project, text):
    return {"stdin": project.write("typed.txt", text).open()}


def test_short_forms_counts_and_the_empty_line(shop):
    typed = (
        "b price\nc\n\np item\nrc\np item\nn 2\nrn\nu\nw\nd\nl\n\nll\ndisplay item\ns\nrs\ni b\nevents 1\n"
    )
    with (options := piped(shop, f"{typed}show\nitem.upper()\nhelp\nh watch\nq\np 'after'\n"))["stdin"]:
        said = shop.debug("on_trio", **options)
    assert said.index("'jam'") < said.index("'tea'\n")
    assert "Event 7 in main/buy#3" in said and "  29 ->     cents = await price(item)" in said
    assert "  35    " in said and "item = 'jam'" in said and "'JAM'" in said
    assert '"name": "price"' in said and "reverse-step" in said
    assert "'after'" not in said


def test_mistakes_are_named_and_the_session_goes_on(shop):
    mistakes = {
        "nxet": "There is no command 'nxet': did you mean next?",
        "goto 999": "has no event 999: its last is",
        "goto -2": "has no event -2",
        "goto": "The event is missing.",
        "next 0": "A count must be at least 1",
        "break prize": "did you mean price",
        "break on_trio.py:2": "on_trio.py has no code at line 2.",
        "break other.py:2": "no file of its own named other.py",
        "break if 1 +": "SyntaxError",
        "watch": "Usage: watch EXPR",
        "task buy": "could be main/buy#1, main/buy#2 or main/buy#3.",
        "task add_up": "Task main/add_up#1 is not alive here",
        "frame 9": "There is no frame 9",
        "delete 4": "There is no breakpoint or watch 4.",
        "print nothing": "NameError: name 'nothing' is not defined",
        "back": "There is no earlier event.",
    }
    lines = shop.debug("on_trio", *mistakes, "print 6 * 7", expect=2).splitlines()
    for line, expected in zip(lines, [*mistakes.values(), "42"], strict=True):
        assert expected in line
    assert "nosuch" in shop.redrive("debug", "nosuch", expect=2).stderr


def test_recorded_text_is_shown_and_never_obeyed(project):
    text = r"""
    import redrive

    class Sly:
        def __repr__(self):
            return redrive_said

    redrive_said = redrive.tool(lambda: "[bold]\x1b[2J\x07:smile:" + "x" * 5000, name="ask")()
    sly = Sly()
    print(redrive_said)
    """
    project.record("agent", text)
    said = project.debug(
        "agent", "watch sly", "goto end", "reverse", "locals", "events", "output", "print sly"
    )
    assert "\x1b" not in said and "\x07" not in said
    assert said.endswith("[bold]\\x1b[2J\\x07:smile:" + "x" * 5000 + "\n")


def test_a_call_from_a_librarys_own_task_has_the_users_frame(project, server):
    text = """
    import asyncio
    from pydantic_ai import Agent

    agent = Agent("openai:gpt-4o-mini")

    async def answer(question):
        return await agent.run(question)

    print(asyncio.run(answer("Why?")).output)
    """
    project.record("agent", text, env=server.env | QUIET)
    said = project.debug("agent", "next model", "print question", "where", env=QUIET)
    assert "agent.py:8, in answer" in said and "'Why?'" in said
    assert "frames in pydantic_ai" in said


@pytest.mark.parametrize("runtime", ["trio", "threads"])
def test_a_breakpoint_does_not_disturb_a_replay(shop, project, runtime):
    project.write(f"on_{runtime}.py", (shop.folder / f"on_{runtime}.py").read_text())
    project.edit(f"on_{runtime}.py", "    cents = ", "    item == 'jam' and breakpoint()\n    cents = ")
    project.edit(f"on_{runtime}.py", "        item == 'jam' and breakpoint()\n    cents", "        cents")
    command = "replay", f"on_{runtime}", "--store", shop.store, "--strict"
    typed = "p item\np pay(1)\np random.random() < 1\nl\nn\nn\np 'cents' in locals(), item\nc\n"
    with (options := piped(project, typed))["stdin"]:
        done = project.redrive(*command, **options)
    assert "replayed faithfully" in done.stderr and "Not in the recording" not in done.stderr
    assert "never reaches the world" in done.stdout and "(True, 'jam')" in done.stdout
    assert not (project.folder / "ledger.txt").exists()
    if runtime == "trio":
        assert "replayed faithfully" in project.redrive(*command).stderr
        assert "diverged" not in project.debug("on_trio", "continue", flags=["--store", shop.store])


def test_a_breakpoint_leaves_no_trace_in_a_recording(project):
    with (options := piped(project, "p answer\nc\n"))["stdin"]:
        assert "42" in project.record("agent", "answer = 42\nimport pdb; pdb.set_trace()\n", **options).stdout
    assert [event["kind"] for event in project.events()] == ["start", "end"]
