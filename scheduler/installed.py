"""Whether a module that has a library's name is that library, and which version."""

import os
import platform
from typing import Any

from redrive.scheduler.modules import installed_versions, is_checkout_of, owners_in, versions_in
from redrive.scheduler.stacks import Origin, installed_as, origin_of

PYTHON = "Python"


def version_of(library: str, name: str, module: Any) -> str | None:
    """None if the module is something else, such as a mock or the user's `agents.py`. "" if unknown."""
    if library == PYTHON:
        is_real = _names(module).get("__spec__") and not _is_users(module)
        return platform.python_version() if is_real else None
    wanted = library.replace("-", "_")
    places = _places(module)
    if not places or (_is_users(module) and not is_checkout_of(wanted, places[0])):
        return None
    # The folder that it was imported from may have another version than the first on the path.
    root, top = places[0], ""
    for _ in range(name.count(".") + 1):
        root, top = os.path.split(root)
    if version := versions_in(root).get(wanted):
        return version
    if owners := owners_in(root).get(top):
        # Another build of it, or a new way to package it, has much the same name: psycopg2-binary.
        kin = (each for each in sorted(owners) if wanted in each or wanted.startswith(each))
        return next((versions_in(root)[each] for each in kin), None)
    return installed_versions().get(wanted, "")


def _names(module: Any) -> dict[str, Any]:
    return dict(getattr(module, "__dict__", {}))


def _places(module: Any) -> list[str]:
    """A package's folders, or a module's file."""
    names = _names(module)
    places = [*names["__path__"]] if "__path__" in names else []
    return [each for each in places or [names.get("__file__")] if isinstance(each, str)]


def _is_users(module: Any) -> bool:
    """A folder with no `__init__.py` is a package too, and many projects have one called `mcp`."""
    files = [os.path.join(each, "__init__.py") if os.path.isdir(each) else each for each in _places(module)]
    return bool(files) and all(origin_of(file) is Origin.PROJECT and not installed_as(file) for file in files)
