"""docs/races.md, followed step by step."""

import os
import re
import subprocess
import sys

from support.commands import ROOT


def side(diff, sign):
    return "".join(line[1:] for line in diff.splitlines(keepends=True) if line[0] == sign)


def test_the_tutorial(project):
    env = {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}", "LANG": "C.UTF-8"}
    page = (ROOT / "docs" / "races.md").read_text(encoding="utf-8")
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", page, re.DOTALL | re.MULTILINE):
        if language == "diff":
            project.edit("agent.py", side(block, "-"), side(block, "+"))
        elif language == "sh":
            for line in block.splitlines():
                done = subprocess.run(
                    line, shell=True, cwd=project.folder, env=env, capture_output=True, text=True
                )
                assert done.returncode == line.endswith("# exits 1"), done.stdout + done.stderr
        else:
            headline, *_, last = block.splitlines()
            assert done.stdout.startswith(headline) and last in done.stdout
    assert "1 passed" in done.stdout
