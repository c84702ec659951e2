"""A replay serves a file as it was, and says if today's differs."""

import pytest

NOTE = "Changed since the recording, and replayed as recorded: "
LONG = "".join(f"line {n}\n" for n in range(30_000))
KEY = "SHOP_API_KEY=madeUpKey1234567890\n"
TOOL = "@redrive.tool\ndef add(): open('p.env', 'a').write('x')\n"


def test_an_edited_prompt_is_a_note_and_a_warning(project):
    project.write("agent.py", "print(open('prompt.txt').read())")
    project.write("prompt.txt", "refund half")
    project.redrive("record", "--id", "p", "agent.py")
    project.redrive("pin", "p", "tests")
    assert "warning" not in project.python("-m", "pytest", "tests", cold=True).stdout
    project.write("prompt.txt", "refund all")
    done = project.redrive("replay", "p", "--strict")
    assert done.stdout == "refund half\n" and f"{NOTE}prompt.txt." in done.stderr
    assert f"{NOTE}prompt.txt." in project.redrive("explore", "p").stdout
    assert f"{NOTE}prompt.txt." in project.redrive("debug", "p", "--ex", "c").stdout
    assert f"UserWarning: {NOTE}prompt.txt." in project.python("-m", "pytest", "tests").stdout
    (project.folder / "prompt.txt").unlink()
    assert NOTE not in project.redrive("replay", "p").stderr


@pytest.mark.parametrize(
    ("code", "then", "now", "is_noted"),
    [
        ("open(p).read()", "a", "ab", True),
        ("open(p).read()", "", "a", True),
        ("list(open(p))", LONG, f"{LONG}more", True),
        ("f = open(p, 'rb'); f.seek(2); f.read()", "abc", "abd", True),
        ("open(p).read()", f"{KEY}MODEL=a\n", f"{KEY}MODEL=b\n", True),
        ("open(p).read()", f"{KEY}MODEL=a\n", f"{KEY.replace('Key', 'LongerKey')}MODEL=a\n", False),
        ("open(p).readline()", LONG, f"{LONG}more", False),
        ("list(zip(open(p), open(p)))", LONG, LONG, False),
        ("open(p).read(); open(p, 'w').write('b')", "a", "c", False),
        ("open(p).read(); open('t', 'w').write('b'); os.replace('t', p)", "a", "c", False),
        (f"{TOOL}open(p).read(); add()", "a", None, False),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_counts_as_an_edit(project, code, then, now, is_noted):
    project.write("agent.py", f"import os, redrive\np = 'p.env'\n{code}")
    project.write("p.env", then)
    project.redrive("record", "agent.py")
    if now is not None:
        assert NOTE not in project.redrive("replay", "last").stderr
        project.write("p.env", now)
    assert (NOTE in project.redrive("replay", "last").stderr) == is_noted
