"""Hints for whoever gives `record` a shell command where a script belongs."""

import os
import re
import shlex
import shutil
import sysconfig
from collections.abc import Sequence

from redrive.store.errors import RedriveError

_PYTHON = re.compile(r"python[\d.]*")


def refuse_command(script: str, args: Sequence[str]) -> None:
    if _PYTHON.fullmatch(os.path.basename(script)) and (shutil.which(script) or not os.path.exists(script)):
        rest = shlex.join(args) if args and (args[0] == "-m" or not args[0].startswith("-")) else "SCRIPT"
        raise RedriveError(f"redrive takes the place of {script}, so leave that out: redrive record {rest}")
    folders = os.pathsep.join([*os.get_exec_path(), sysconfig.get_path("scripts")])
    if os.path.exists(script) or not (file := shutil.which(script, path=folders)):
        return
    if _is_python_script(file):
        words = shlex.join([file, *args])
        raise RedriveError(f"{script} is a command, so give the path of its script: redrive record {words}")
    raise RedriveError(f"{script} is a command, and no Python script: give record a script, or -m MODULE.")


def _is_python_script(file: str) -> bool:
    """Where the interpreter's path is long or has spaces, pip names it on the second line."""
    if not os.access(file, os.R_OK):
        return False
    with open(file, "rb") as opened:
        return bool(re.match(rb"#!(.*\n'''exec')?.*python", opened.read(4096)))
