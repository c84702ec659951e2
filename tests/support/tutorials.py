"""Follows a page of the manual step by step, as its reader would."""

import contextlib
import os
import re
import subprocess
import sys

from support import servers
from support.commands import ROOT

# Such a block is saved under that name, not run.
NAMED_FILE = re.compile(r"# ([\w/]+\.py)\n")


def _side(diff, sign):
    return "\n".join(line[1:] for line in diff.splitlines() if line[0] == sign)


def page_text(page, section=None):
    """Returns the whole page, or the part from the heading `## section` up to the next `##` heading."""
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return text if section is None else text.split(f"\n## {section}\n")[1].split("\n## ")[0]


def follow(page, project, env=None, section=None):
    """Returns what each command printed. Of sample output, the first and last lines must be right."""
    path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    env, printed = {"PATH": path, "LANG": "C.UTF-8", **(env or {})}, []
    text, port = page_text(page, section), servers.free_port()
    with contextlib.ExitStack() as running:
        for language, block in re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
            if language == "python":
                project.write(NAMED_FILE.match(block)[1], block)
            elif language == "diff":
                project.edit("agent.py", _side(block, "-"), _side(block, "+"))
            elif language == "sh":
                lines = re.sub(r"(--port |localhost:)8000", rf"\g<1>{port}", block).splitlines()
                printed += (_run(line, running, port, cwd=project.folder, env=env) for line in lines)
            else:
                headline, *_, last = block.splitlines()
                assert printed[-1].startswith(headline) and last in printed[-1]
    return printed


def _run(line, running, port, **options):
    if line.endswith("# keeps running"):
        running.enter_context(servers.running(["sh", "-c", f"exec {line}"], port, **options))
        return ""
    done = subprocess.run(line, shell=True, capture_output=True, text=True, **options)
    assert done.returncode == line.endswith("# exits 1"), line + done.stdout + done.stderr
    return done.stdout
