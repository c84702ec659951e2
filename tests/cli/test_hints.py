"""What a newcomer is told when a command does not do what they meant."""

import subprocess

import pytest

AGENT = """
import os, httpx, redrive

@redrive.tool(effect="read")
def price(): return 5

price()
httpx.post(os.environ["URL"], json={"order": "A-17", "note": "late"}, headers={"X-Long": "x" * 200})
"""


@pytest.mark.parametrize(
    ("words", "hint"),
    [
        (["ls"], "no Python script"),
        (["gone.py"], "cannot be read"),
    ],
)
def test_a_command_in_a_scripts_place(project, words, hint):
    assert hint in project.redrive("record", *words, expect=2).stderr


def test_globs_that_match_nothing_and_the_field_that_differs(project, server):
    project.write("agent.py", AGENT)
    env = {"URL": f"{server.url}/refunds"}
    said = project.redrive("record", "--open", "pri*", "--open", "cost*", "agent.py", env=env).stderr
    assert "--open 'cost*' matched no tool" in said and "pri*" not in said
    project.redrive("record", "--id", "a", "agent.py", env=env)
    said = project.redrive("rerun", "a", "--live", "pri*", "--live", "cost", "--live-write", "pay").stderr
    assert "--live cost matches no" in said and "--live-write pay matches no" in said and "pri*" not in said
    assert "--live cost matches no" in project.redrive("eval", "a", "--live", "cost").stderr
    project.edit("agent.py", "late", "lost")
    said = project.redrive("rerun", "a", expect=1).stderr
    assert '/refunds and the body {"order": "A-17", "note": "lost"}' in said and "$bytes" not in said
    assert 'body.note: recorded "late", now "lost"' in said


def test_a_new_store_keeps_out_of_git(project):
    project.write("agent.py", "")
    project.redrive("record", "agent.py")
    subprocess.run(["git", "init", "-q"], cwd=project.folder, check=True)
    assert subprocess.check_output(["git", "status", "-s"], cwd=project.folder) == b"?? agent.py\n"
    project.redrive("record", "--store", ".", "agent.py")
    assert not (project.folder / ".gitignore").exists()
