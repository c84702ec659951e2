"""The debugger at a real terminal: the manual's tutorial, and the keys."""

import os
import re
import sys

import pexpect
import pytest

from support.commands import ROOT

# And a line of progress, which is erased.
_ESCAPES = re.compile(r"\r\x1b\[K.*\r\x1b\[K|\x1b\[[0-9;?]*[A-Za-z]|\r")
# prompt_toolkit turns bracketed paste on when it is ready for keys, and off when it has its line.
_READY, _TAKEN = re.escape("\x1b[?2004h"), re.escape("\x1b[?2004l")


class Terminal:
    def __init__(self, project, *args):
        env = {"PATH": os.environ["PATH"], "HOME": str(project.folder), "TERM": "xterm", "LANG": "C.UTF-8"}
        self.child = pexpect.spawn(
            *(sys.executable, ["-P", "-m", "redrive", *args]),
            cwd=project.folder,
            encoding="utf-8",
            dimensions=(50, 200),
            timeout=60,
            env={**env, "PROMPT_TOOLKIT_NO_CPR": "1"},
        )
        self.child.delaybeforesend = None
        self.greeting = self.answer()

    def answer(self):
        self.child.expect(_READY)
        return _ESCAPES.sub("", self.child.before).strip("\n")

    def type(self, keys):
        self.child.send(f"{keys}\r")
        self.child.expect(_TAKEN)
        return self.answer()

    def leave(self, keys):
        self.child.send(keys)
        self.child.expect(pexpect.EOF)
        self.child.close()
        return self.child.exitstatus


@pytest.fixture
def terminal(project):
    opened = []
    yield lambda *args: opened.append(Terminal(project, *args)) or opened[-1]
    for each in opened:
        each.child.close(force=True)


def steady(text):
    """Without what differs between two recordings of the demo."""
    text = re.sub(r"\S*/support_agent.py", "support_agent.py", text)
    text = re.sub(r"(?i)(receipt-|event |redrive |^ +)\d+", r"\1N", text, flags=re.MULTILINE)
    text = re.sub(r"\d+ events", "N events", text)
    return sorted(
        " ".join(line.split()) for line in re.sub("billing|shipping", "ROLE", text).strip().split("\n")
    )


def test_the_tutorial(project, terminal):
    page = (ROOT / "docs" / "debug.md").read_text(encoding="utf-8")
    session = "".join(re.findall(r"^```console\n(.*?)^```", page, re.DOTALL | re.MULTILINE))
    opening, *steps = re.split(r"^\(redrive \d+\) ", session, flags=re.MULTILINE)
    demo, debug, *greeting = opening.split("\n")
    project.redrive(*demo.split()[2:])
    screen = terminal(*debug.split()[2:])
    assert steady(screen.greeting) == steady("\n".join(greeting))
    said = []
    for step in steps:
        command, _, expected = step.partition("\n")
        said.append(screen.type(command))
        assert steady(said[-1]) == steady(expected)
    assert screen.leave("quit\r") == 0

    # The third command ends at the second refund.
    events = project.events()
    refunds = [event["seq"] for event in events if event.get("name") == "refund"]
    second = [event for event in events if event.get("call") in refunds][-1]
    assert f"was changed by {second['task']}\n" in said[2]
    assert f"After event {second['seq']} in" in said[2]
    assert said[2].endswith("ticket.receipts.append(await refund(ORDER, CENTS))")


def test_completion_history_progress_and_ctrl_c(project, terminal):
    text = """
    import redrive

    basket = {"apples": 3}
    for number in range(3):
        redrive.tool(lambda x: x, name="weigh")(number)
    pass
    """
    project.record("agent", text)
    project.edit("agent.py", "pass", "while True: pass")
    screen = terminal("debug", "agent", "--spares", "0")
    assert "weigh(x=0)" in screen.type("next wei\t")
    assert "weigh(x=1)" in screen.type("")
    assert screen.type("pri\t bas\t.val\t()") == "dict_values([3])"
    assert "Event 2" in screen.type("back")
    for keys, then in (("continue\r", "Re-driving: event 6 of 7"), ("print any(iter(int, 1))\r", _TAKEN)):
        screen.child.send(keys)
        screen.child.expect(then)
        screen.child.expect([pexpect.TIMEOUT], timeout=0.3)
        screen.child.sendintr()
        assert "Interrupted. The session stands at event 2." in screen.answer()
    assert screen.type("print number") == "0"
    assert screen.leave("\x04") == 0
    assert "print number" in (project.folder / ".local/state/redrive/history").read_text()
