"""An agent that is itself installed. Its packages are the user's code, wherever they lie."""

import os
import re
from collections.abc import Mapping
from typing import Any

from redrive.engine.project import source_text
from redrive.scheduler.modules import file_of, owners_in
from redrive.scheduler.stacks import installed_as, realpath

# What installers write into the script of a command.
_COMMAND = re.compile(r"^\s*from ([\w.]+) import (\w+)$.*^\s*sys\.exit\(\2[\w.]*\(\)\)\s*\Z", re.M | re.S)


def packages_of(entry: Mapping[str, Any]) -> set[str]:
    """The installed package that a run begins in, and the others of its distribution."""
    file = _file_of(entry)
    if not file or not (inner := installed_as(file)):
        return set()
    root, parts = realpath(file).removesuffix(inner), inner.split("/")
    # A folder with no __init__.py, such as `google`, is shared by many.
    depth = next((n for n in range(1, len(parts)) if _is_package(root, *parts[:n])), len(parts))
    found = {".".join(parts[:depth]).removesuffix(".py")}
    owners = owners_in(root)
    if depth == 1 and (own := owners.get(parts[0])):
        others = (name for name, theirs in owners.items() if theirs == own)
        found |= {
            each.removesuffix(".py") for each in others if each.endswith(".py") or _is_package(root, each)
        }
    return found


def _is_package(*folder: str) -> bool:
    return os.path.isfile(os.path.join(*folder, "__init__.py"))


def _file_of(entry: Mapping[str, Any]) -> str | None:
    if entry["kind"] == "module":
        return file_of(entry["module"]) or file_of(f"{entry['module']}.__main__")
    if entry["kind"] == "function":
        # A method of a framework's object has no name to be imported by.
        return os.path.abspath(entry["path"]) if entry["importable"] and entry["path"] else None
    file = os.path.abspath(entry["path"])
    is_command = os.path.basename(os.path.dirname(realpath(file))) == "bin"
    command = _COMMAND.search(source_text(file) or "") if is_command else None
    return file_of(command[1]) if command else file
