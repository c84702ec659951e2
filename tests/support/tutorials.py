"""Follows a page of the manual step by step, as its reader would."""

import os
import re
import subprocess
import sys

from support.commands import ROOT

# Such a block is saved under that name, not run.
NAMED_FILE = re.compile(r"# (\w+\.py)\n")


def _side(diff, sign):
    return "\n".join(line[1:] for line in diff.splitlines() if line[0] == sign)


def follow(page, project, env=None):
    """Gives what each command printed. Of sample output, the first and last lines must be right."""
    path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    env, printed = {"PATH": path, "LANG": "C.UTF-8", **(env or {})}, []
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        if language == "python":
            project.write(NAMED_FILE.match(block)[1], block)
        elif language == "diff":
            project.edit("agent.py", _side(block, "-"), _side(block, "+"))
        elif language == "sh":
            for line in block.splitlines():
                done = subprocess.run(
                    line, shell=True, cwd=project.folder, env=env, capture_output=True, text=True
                )
                assert done.returncode == line.endswith("# exits 1"), line + done.stdout + done.stderr
                printed.append(done.stdout)
        else:
            headline, *_, last = block.splitlines()
            assert printed[-1].startswith(headline) and last in printed[-1]
    return printed
