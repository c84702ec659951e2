"""Looking into a library that the program may or may not use."""

import contextlib
import functools
import os
import sys
from typing import Any


def imported(name: str) -> Any:
    """The module, or None. A thread that is still importing it has put it in `sys.modules` already."""
    module = sys.modules.get(name)
    return None if getattr(getattr(module, "__spec__", None), "_initializing", False) else module


@functools.cache
def installed_versions() -> dict[str, str]:
    """From the names of their folders: opening each one's metadata takes a hundred times as long."""
    found = {}
    for folder in reversed(sys.path):
        with contextlib.suppress(OSError):
            for entry in sorted(os.listdir(folder or ".")):
                if entry.endswith(".dist-info"):
                    name, _, version = entry.removesuffix(".dist-info").partition("-")
                    found[name.lower()] = version
    return found
