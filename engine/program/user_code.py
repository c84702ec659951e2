"""Imports the modules and functions that the user names on the command line, such as fakes and checks."""

import importlib
import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from redrive.engine.run import isolation
from redrive.engine.run.divergence import Stopped
from redrive.engine.values.object_state import attribute_at
from redrive.store.errors import RedriveError


def module(name: str, role: str) -> ModuleType:
    """Imports a module by its name or its file's path. `role` is what an error calls it."""
    folder, base = os.path.split(name.removesuffix(".py")) if name.endswith(".py") else ("", name)
    script = getattr(sys.modules["__main__"], "__file__", None)
    if script and os.path.realpath(script) == os.path.realpath(os.path.join(folder, f"{base}.py")):
        return sys.modules["__main__"]
    if (folder := os.path.abspath(folder)) not in sys.path:
        sys.path.insert(0, folder)
    try:
        with isolation.while_loading():
            return importlib.import_module(base)
    except (Exception, SystemExit, Stopped) as error:
        raise RedriveError(f"The {role} {name} cannot be imported: {type(error).__name__}: {error}") from None


def function(spec: str, role: str) -> Callable[..., Any]:
    home, _, name = spec.rpartition(":")
    if not (home and name):
        raise RedriveError(f"The {role} {spec!r} is not MODULE:FUNCTION.")
    found = attribute_at(module(home, role), name.split("."))
    if not callable(found):
        raise RedriveError(f"The {role} {spec} is not there: {home} has no function {name}.")
    return found  # type: ignore[no-any-return]
