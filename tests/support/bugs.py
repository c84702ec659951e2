"""The agents in tests/explore/bugs. Each docstring has the options that its commands need, in brackets."""

import ast
import json
import re
import shutil

from support.commands import ROOT
from support.example_runs import QUIET
from support.provider import MockProvider

FOLDER = ROOT / "tests" / "explore" / "bugs"
BUGS = sorted(
    (each.stem for each in FOLDER.glob("b*.py") if "fakes" not in each.stem),
    key=lambda name: (int(re.match(r"b(\d+)", name)[1]), name),
)


def options(bug, command):
    text = ast.get_docstring(ast.parse((FOLDER / f"{bug}.py").read_text()))
    return [word for found in re.findall(rf"\[{command} (.*?)\]", text) for word in found.split()]


def record_passing(project, bug, *args):
    """Gives the id of a run in which the bug did not show, as it now and then does."""
    shutil.copytree(FOLDER, project.folder, dirs_exist_ok=True)
    with MockProvider(latency=(0.05, 0.1)) as server:
        for attempt in range(20):
            id = "-".join([bug, *args, str(attempt)])
            command = "record", "--id", id, *options(bug, "record"), f"{bug}.py", *args
            with project.start("-P", "-m", "redrive", *command, env=server.env | QUIET) as process:
                said = next((line for line in process.stderr if line.startswith("redrive: ")), "")
                if "deadlock" in said:
                    process.kill()
                process.communicate()
            if process.returncode == 0:
                assert "saw no trouble" in said, said
                return id
    raise AssertionError(f"{bug} never passes: {said}")


def explore(project, bug, run, *more, timeout=280):
    command = "explore", run, "--json", *options(bug, "explore"), *more
    done = project.redrive(*command, expect=None, env=QUIET, timeout=timeout)
    assert done.returncode < 2, done.stderr
    report = json.loads(done.stdout)
    assert done.returncode == (report["verdict"] == "failed")
    return report
